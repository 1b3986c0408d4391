"""A run's practice: the search goes on, and is rewarded by real solves of training instances."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from dso_branch.data.pooling import load_chosen, spread_of
from dso_branch.data.source import Source
from dso_branch.evaluation.objective import OBJECTIVES, TIME
from dso_branch.evaluation.solving import Case, Terms, load_native_code
from dso_branch.jobs.budget import Budget
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.runs import Run
from dso_branch.jobs.searching import as_a_guest
from dso_branch.runtime import storage
from dso_branch.runtime.progress import duration, log
from dso_branch.search import checkpoints
from dso_branch.search.finalists import Finalists
from dso_branch.search.loop import Search
from dso_branch.search.practice import Practice
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.pace import Pace
from dso_branch.tuning.track import Entry, Track
from dso_branch.workers import core_count, open_pool

_STAGE, _RESULT_FILE = "practice", "result.json"
_FEWEST_SOLVES = 30
_VOTERS, _HANDED_ON = 5, 3
_CANDIDATES = 30_000
"""About so many describe a formula's habits."""
_CAP, _PATIENCE = 1.5, 30


def practise(run: Run, rule: Rule, sources: Sequence[Source], budget: Budget) -> dict[str, Any] | None:
    """What the practice found, or None if it has no room. `rule` has the best imitator, and the SCIP parameters."""
    settings = budget.settings
    seconds, race = budget.seconds(_STAGE, settings.practice.seconds), run.get("collected_under")
    each = race["seconds_after"] if race else budget.solve_seconds
    workers = run.get("first_solves")["workers"] if budget.total else settings.jobs or core_count()
    if seconds * workers < _FEWEST_SOLVES * each:
        log.info("There is no practice: %s have no room for %d solves.", duration(seconds), _FEWEST_SOLVES)
        return None
    start, cases = rule.deployed(max_depth=-1), case_stream(sources, "train", 0.0)
    key = storage.key_of([start.definition | start.own_code, run.get("search")["iterations"], settings.tune.time_limit])
    folder, limits = run.folder / _STAGE / key[:8], [seconds, settings.practice.heats]
    path = folder / _RESULT_FILE
    if not path.is_file() or storage.read_document(path, "practice")["limits"] != limits:
        log.info("Practising on real solves for about %d s; each finished heat is stored in %s.", seconds, folder)
        found = _practised(run, folder, start, cases, settings, seconds)
        storage.write_document(path, "practice", 1, found | {"limits": limits})
    return storage.read_document(path, "practice")


@as_a_guest()
def _practised(
    run: Run, folder: Path, start: Rule, cases: Callable[[int], Case], settings: Settings, seconds: float
) -> dict[str, Any]:
    chosen = run.chosen_samples or {}
    # The workers have the other cores.
    own = settings.model_copy(update={"jobs": 1, "reward": settings.reward.model_copy(update={"graded": 1.0})})
    search = Search(*load_chosen(chosen), own)
    search.begin(checkpoints.latest_checkpoint(folder) or checkpoints.latest_checkpoint(run.folder))
    imitators = [entry.formula for entry in Finalists.load(run.folder).ranked[:_VOTERS]]
    practice = Practice(search, spread_of(chosen, _CANDIDATES), imitators)
    load_native_code()
    for stale in folder.glob("events.out.tfevents.*"):
        stale.unlink()
    with open_pool(settings.jobs, settings.ray) as pool, SummaryWriter(str(folder), flush_secs=10) as board:
        stage = _Stage(practice, start, Track(folder, cases, pool, seconds), board)
        stage.track.run(_STAGE, (), stage.propose, stage.take, "Practising")
    speedups = practice.speedups
    best = practice.habits.distinct([*speedups], _HANDED_ON) if practice.heats else []
    return {
        "formulas": [{"formula": str(formula), "estimated_speedup": speedups[formula]} for formula in best],
        "curve": stage.curve,
        "heats": len(practice.heats),
        "solves": sum(len(heat.solves) for heat in stage.track.heats),
        "seconds": stage.track.spent,
    }


class _Stage:
    def __init__(self, practice: Practice, start: Rule, track: Track, board: SummaryWriter) -> None:
        self.practice, self.start, self.track, self.board = practice, start, track, board
        self.settings = practice.search.settings
        self.objective = OBJECTIVES[self.settings.objective]
        self.curve: list[dict[str, float]] = []
        self._begun, self._idle_in_a_row = len(track.stored), 0
        self._next_case = 1 + max((heat.case for heat in track.stored), default=-1)

    def propose(self) -> Entry | None:
        track, own = self.track, self.settings.practice
        pace = Pace(track.heats, track.budget, self.settings.tune.time_limit)
        late = track.now + pace.heat_seconds(own.field) / 2 > track.budget
        if late or self._begun >= own.heats or self._idle_in_a_row >= _PATIENCE:
            return None
        field = [replace(self.start, formula=formula) for formula in self.practice.field()]
        checkpoints.write_checkpoint(track.folder, self.practice.search.state() | {"records": {}}, {})
        for name, value in self.practice.metrics.items():
            self.board.add_scalar(f"practice/{name}", value, self._begun)
        terms = Terms(track.budget - track.now, share_roots=self.objective.shares_roots)
        if self.objective == TIME:
            terms = replace(terms, cap=_CAP, patience=2 if pace.mostly_finish else own.field)
        self._begun, self._next_case = self._begun + 1, self._next_case + 1
        return Entry(self._next_case - 1, field, pace.limit, terms)

    def take(self, heat: Heat) -> None:
        """A heat that the budget has cut short counts as far as it went."""
        heat = replace(heat, entrants=heat.entrants[: len(heat.solves)])
        usable = heat.compares and len(heat.entrants) > 1
        self._idle_in_a_row = 0 if usable else self._idle_in_a_row + 1
        if usable and heat.root:
            formulas = [rule.required_formula("practise") for rule in heat.entrants]
            trees = np.array([outcome.seconds - heat.root.seconds for outcome in heat.outcomes])
            self.practice.record(formulas, self.objective.costs(heat.outcomes, trees))
            solves, speedup = sum(len(rows) for rows, _ in self.practice.heats), max(self.practice.speedups.values())
            self.curve.append({"solves": solves, "estimated_speedup": speedup})
            self.board.add_scalar("practice/estimated_speedup", speedup, solves)
