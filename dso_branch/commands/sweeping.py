"""A sweep: one collection, many searches, and their best formulas gathered for `tune`."""

import shutil
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState
from torch.utils.tensorboard import SummaryWriter

from dso_branch.data import pooling
from dso_branch.data.planning import plan_sources, plan_splits
from dso_branch.data.source import Source, load_sources, located, splits_of
from dso_branch.errors import Failure, UserError
from dso_branch.runs.policy import Policy
from dso_branch.runs.run import Result, Run, new_folder
from dso_branch.runs.summary import Summary
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, progress_bar, signs_of_life
from dso_branch.search.checkpoints import State, latest_checkpoint
from dso_branch.search.finalists import Finalists
from dso_branch.search.records import Records
from dso_branch.search.starting import check_start, warm_start
from dso_branch.settings.loading import Layer
from dso_branch.settings.schema import Settings
from dso_branch.steps import contenders, running
from dso_branch.steps.collection import Collected
from dso_branch.steps.search import Best, Searched
from dso_branch.sweep.rungs import Rung, run_rung
from dso_branch.sweep.space import choices, grid_size, layer_of, read_space
from dso_branch.sweep.study import Study
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Job, Pool

_DEFAULT_SEEDS, _DEFAULT_TRIALS = 3, 20


@signs_of_life()
def sweep(
    instances: Sequence[str],
    layers: Sequence[Layer],
    root: Path,
    out: Path | None,
    space_file: Path | None,
    trials: int | None,
) -> Result:
    """Without a space, the trials differ in their seeds alone, and none is pruned. The same `out` goes on."""
    settings, sources = plan_sources(instances, layers, root)
    if settings.tune.scip or settings.budget:
        raise UserError("A sweep only searches. Leave out tune.scip and budget, and give those to `tune` afterwards.")
    check_start(settings, resuming=False)
    seeds = {"seed": choices(list(range(settings.seed, settings.seed + (trials or _DEFAULT_SEEDS))))}
    space = read_space(space_file) if space_file else seeds
    again = out is not None and Run.is_at(out) and Run.open(out).summary.kind == "sweep"
    folder = out if out and again else new_folder(out, "+".join(source.name for source in sources) + "-sweep")
    with storage.exclusive(folder):
        run = Run.open(folder) if again else Run.new(folder, "sweep", instances, samples=str(root.resolve()))
        same_models = run.summary.paths == [located(source.given) for source in sources]
        if again and not (
            same_models and _searched_by(load_sources(instances, run.config)[1]) == _searched_by(sources)
        ):
            raise UserError(f"The sweep in {folder} has other settings. Give those again, or choose another --out.")
        run.save_config(settings, sources)
        run.summary.splits = splits_of(sources)
        run.save()
        count = trials or grid_size(space) or _DEFAULT_TRIALS
        study = Study(folder, space, count, settings.seed, prune=bool(space_file))
        log.info("The sweep is in %s. If it stops, the same command with --out %s goes on.", folder, folder)
        with run.working(time.monotonic()):
            plans = [plan_splits(source, root) for source in sources]
            run.note(run.result_of(Collected).secured(plans, settings))
            run.save()
            shared = [*layers, {"collect.seed": settings.collect.seed}]
            with open_pool(settings.jobs, settings.ray, gpu=settings.device == "cuda") as pool:
                _Trials(run, shared, study).run(pool)
            _gather(run, settings, sources, study)
    return run.result()


def _searched_by(sources: Sequence[Source]) -> list[dict[str, Any]]:
    """The settings that the trials depend on."""
    others = dict.fromkeys(("jobs", "ray", "trial_solves", "practice", "tune", "evaluate"), True)
    return [each.settings.model_dump(exclude={**others, "collect": {"budget_seconds"}}) for each in sources]


def _folder(run: Path, number: int) -> Path:
    return run / "trials" / f"{number:03d}"


class _Trials:
    """Each trial is a run folder of its own, written here from what the workers send back."""

    def __init__(self, sweep: Run, layers: Sequence[Layer], study: Study) -> None:
        self.sweep = sweep
        self.folder = sweep.folder
        self.layers = layers
        self.study = study
        self.samples = pooling.load_chosen(sweep.result_of(Collected).chosen_samples)
        self.waiting: list[optuna.Trial] = []

    def run(self, pool: Pool) -> None:
        with progress_bar("Trials", self.study.trials) as update:
            for done in pool.run(self._offer):
                trial, before = done.job.key
                self._take(trial, before, done.result or Rung([], None, 0, "Its worker died at every attempt."))
                update(sum(each.state.is_finished() for each in self.study.study.trials), f"trial {trial.number}")

    def _offer(self, machine: str) -> Job | None:
        while trial := self.waiting.pop() if self.waiting else self.study.next_trial():
            folder = _folder(self.folder, trial.number)
            try:
                settings, sources = self._settings(trial)
                state = latest_checkpoint(folder)
                arguments = (self.samples, settings, state, None if state else warm_start(settings))
            except UserError:
                self._take(trial, None, Rung([], None, 0, traceback.format_exc()))
                continue
            if state is None:
                run = self._run(trial, status="running")
                run.save_config(settings, sources)
                run.save()
            return Job(f"trial {trial.number}", (trial, state), run_rung, arguments)
        return None

    def _take(self, trial: optuna.Trial, before: State | None, rung: Rung) -> None:
        folder = _folder(self.folder, trial.number)
        study = self.study.study
        if rung.state is None:
            cause = (rung.error or "").strip().splitlines()[-1].removeprefix("dso_branch.errors.UserError: ")
            storage.write_text(folder / "traceback.txt", rung.error or "")
            self._run(trial, status="failed", error=cause).save()
            log.warning("Trial %d failed: %s Its traceback is in %s.", trial.number, cause, folder)
            study.tell(trial, state=TrialState.FAIL)
            return
        with storage.exclusive(folder), Records(folder, before) as records:
            for step in rung.steps:
                records.record(step)
            records.checkpoint(rung.state)
        Finalists.from_plain(rung.state["finalists"]).save(folder)
        run = self._run(trial)
        run.note(Searched(search=Best.of(rung.state)))
        run.promote(Policy(contenders.of_training(run, *self._settings(trial))[0]))

        accuracy = rung.state["finalists"]["ranked"][0]["valid_top1"]
        if rung.number not in study.trials[trial.number].intermediate_values:
            trial.report(accuracy, rung.number)
        if rung.state["stop_reason"]:
            run.summary.status = "done"
        else:
            run.summary.status = "pruned" if trial.should_prune() else "running"
        status = run.summary.status
        run.save()
        if status == "running":
            self.waiting.append(trial)
            return
        shown = {name: value if isinstance(value, int | float) else str(value) for name, value in _layer(trial).items()}
        shutil.rmtree(folder / "hparams", ignore_errors=True)
        with SummaryWriter(str(folder / "hparams")) as board:
            board.add_hparams(shown | {"status": status}, {"best_valid_precision": accuracy}, run_name=".")
        if status == "done":
            study.tell(trial, accuracy)
        else:
            study.tell(trial, state=TrialState.PRUNED)

    def _settings(self, trial: optuna.Trial) -> tuple[Settings, list[Source]]:
        return load_sources(self.sweep.summary.paths, *self.layers, _layer(trial))

    def _run(self, trial: optuna.Trial, **entries: Any) -> Run:
        kept = self.sweep.summary.model_dump(
            include={"instances", "paths", "samples", "versions", "chosen_samples", "candidates"}
        )
        of_trial = {"kind": "training", "stage": "search", "trial": trial.number, "varied": _layer(trial)}
        return Run(_folder(self.folder, trial.number), Summary.model_validate(of_trial | kept | entries))


def _layer(trial: optuna.Trial) -> Layer:
    return layer_of(trial.user_attrs["parameters"])


def _gather(run: Run, settings: Settings, sources: list[Source], study: Study) -> None:
    trials = [Run.open(_folder(run.folder, trial.number)) for trial in study.study.trials]
    summary = run.summary
    summary.trials = []
    found = []
    for trial in trials:
        searched = trial.result_of(Searched)
        trial.note(searched)
        summary.trials.append(trial.summary.model_dump(include={"trial", "status", "varied", "search", "error"}))
        if searched.search and trial.summary.status != "failed":
            found.append(Finalists.load(trial.folder))
    if not found:
        raise Failure(f"Every trial failed, the first with: {trials[0].summary.error} See {run.folder / 'trials'}.")
    # Trials may differ in their rewards, so all formulas are ranked anew by the sweep's own.
    reward = settings.reward
    finalists = Finalists(
        replace(entry, valid_reward=reward.of(entry.valid_top1, entry.valid_graded, len(entry.formula), entry.cost))
        for each in found
        for entry in each.entries
    )
    if run.has_checked_rule and Finalists.load(run.folder).ranked == finalists.ranked:
        return  # its rule comes from a later `tune`
    finalists.save(run.folder)
    best = finalists.ranked[0]
    run.note(Searched(search=Best(formula=str(best.formula), valid_top1=best.valid_top1)))
    running.outdate(run, running.steps_of("tune"))
    run.offer(contenders.of_training(run, settings, sources)[0])
