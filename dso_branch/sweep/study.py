"""The Optuna study of a sweep, kept in a journal file in its folder."""

import itertools
import json
from contextlib import nullcontext
from pathlib import Path

import optuna
from optuna.distributions import CategoricalDistribution, distribution_to_json
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from dso_branch.errors import UserError
from dso_branch.sweep.space import Space, grid_size

STUDY_FILE = "study.log"
_NAME = "dso-branch"
_FORMAT_VERSION = 1


class _HeldLock(nullcontext[None]):
    """The sweep holds its folder's lock already. Optuna's own would outlive a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Study:
    """Hands out the trials that a stopped sweep left running, and then new ones."""

    def __init__(self, folder: Path, space: Space, trials: int, seed: int, prune: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        path = folder / STUDY_FILE
        if path.exists() and not (data := path.read_bytes()).endswith(b"\n"):
            with path.open("r+b") as file:
                file.truncate(data.rfind(b"\n") + 1)  # the line that a kill cut off
        store = JournalStorage(JournalFileBackend(str(path), _HeldLock()))  # type: ignore[arg-type]
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3) if prune else optuna.pruners.NopPruner()
        self.study = optuna.create_study(
            storage=store, study_name=_NAME, direction="maximize", pruner=pruner, load_if_exists=True
        )
        self.study.sampler = optuna.samplers.TPESampler(
            seed=(seed + len(self.study.trials)) % 2**32, n_startup_trials=6
        )
        self._space, size = space, grid_size(space)
        self._on_grid = size is not None and size <= trials
        self.trials = min(trials, size or trials)

        described = {name: json.loads(distribution_to_json(each)) for name, each in space.items()}
        described = {} if set(space) == {"seed"} else described  # more seeds may be asked for later
        if self.study.trials and self.study.user_attrs.get("space", {}) != described:
            raise UserError(f"The sweep in {folder} has another search space. Choose another --out.")
        self.study.set_user_attr("space", described)
        self.study.set_user_attr("version", _FORMAT_VERSION)
        number = store.get_study_id_from_name(_NAME)
        self._left_running = [
            optuna.Trial(self.study, store.get_trial_id_from_study_id_trial_number(number, trial.number))
            for trial in self.study.get_trials(states=[TrialState.RUNNING])
        ]

    def next_trial(self) -> optuna.Trial | None:
        if self._left_running:
            trial = self._left_running.pop(0)
        elif len(self.study.trials) < self.trials:
            trial = self.study.ask()
        else:
            return None
        if "parameters" not in trial.user_attrs:
            trial.set_user_attr(
                "parameters", self._from_grid(trial.number) if self._on_grid else self._suggested(trial)
            )
        return trial

    def _from_grid(self, number: int) -> dict[str, object]:
        """A space that is no larger than the number of trials is gone through in order."""
        lists = [each.choices for each in self._space.values() if isinstance(each, CategoricalDistribution)]
        return dict(zip(self._space, next(itertools.islice(itertools.product(*lists), number, None)), strict=True))

    def _suggested(self, trial: optuna.Trial) -> dict[str, object]:
        found: dict[str, object] = {}
        for name, each in self._space.items():
            if isinstance(each, CategoricalDistribution):
                found[name] = trial.suggest_categorical(name, each.choices)
            else:
                suggest = (
                    trial.suggest_int if isinstance(each, optuna.distributions.IntDistribution) else trial.suggest_float
                )
                found[name] = suggest(name, each.low, each.high, log=each.log)  # type: ignore[attr-defined]
        return found
