"""A run's practice: the search goes on, and is rewarded by short proofs on training instances."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from dso_branch.data.pooling import load_chosen, spread_of
from dso_branch.data.source import Source
from dso_branch.evaluation.short_proofs import proof_costs, prove_all, tree_seconds
from dso_branch.evaluation.solving import Case, Terms, load_native_code
from dso_branch.jobs.budget import FEWEST_PRACTISED, Budget
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.runs import Run
from dso_branch.jobs.searching import as_a_guest
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.search import checkpoints
from dso_branch.search.finalists import Finalists
from dso_branch.search.loop import Search
from dso_branch.search.practice import Practice
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.track import Entry, Track
from dso_branch.workers import open_pool

_STAGE, _RESULT_FILE = "practice", "result.json"
_USUAL_SECONDS = 600
_VOTERS, _HANDED_ON = 5, 3
_SAMPLES, _CANDIDATES = 500, 100_000
"""At most about so many describe a formula's habits."""
_NODES = (40, 1000)
_PATIENCE, _RECENT = 12, 8


def practise(run: Run, rule: Rule, sources: Sequence[Source], budget: Budget) -> dict[str, Any] | None:
    """What the practice found, or None if it has no room. `rule` has the best imitator, and the SCIP parameters."""
    settings = budget.settings
    seconds = budget.seconds(_STAGE, settings.practice.seconds or min(settings.tune.seconds, _USUAL_SECONDS))
    if not budget.can_practise(seconds):
        log.info("There is no practice: its time has no room for %d models.", FEWEST_PRACTISED)
        return None
    cases = case_stream(sources, "train", 0.0, settings.tune.size)
    key = storage.key_of(
        [rule.definition | rule.own_code, settings.tune.size, run.get("search")["iterations"], settings.tune.time_limit]
    )
    folder, limits = run.folder / _STAGE / key[:8], [seconds, settings.practice.heats]
    path = folder / _RESULT_FILE
    if not path.is_file() or storage.read_document(path, "practice")["limits"] != limits:
        log.info("Practising in SCIP for about %d s; each finished heat is stored in %s.", seconds, folder)
        found = _practised(run, folder, rule, cases, settings, seconds)
        storage.write_document(path, "practice", found | {"limits": limits})
    return storage.read_document(path, "practice")


def practice_of(run: Run, search: Search) -> Practice:
    imitators = [entry.formula for entry in Finalists.load(run.folder).ranked[:_VOTERS]]
    return Practice(search, spread_of(run.chosen_samples or {}, _CANDIDATES, _SAMPLES), imitators)


@as_a_guest()
def _practised(
    run: Run, folder: Path, start: Rule, cases: Callable[[int], Case], settings: Settings, seconds: float
) -> dict[str, Any]:
    # The workers have the other cores.
    search = Search(*load_chosen(run.chosen_samples or {}), settings.model_copy(update={"jobs": 1}))
    search.begin(checkpoints.latest_checkpoint(folder) or checkpoints.latest_checkpoint(run.folder))
    practice = practice_of(run, search)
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
        self.curve: list[dict[str, float]] = []
        self._begun, self._idle_in_a_row = len(track.stored), 0
        self._next_case = 1 + max((heat.case for heat in track.stored), default=-1)

    def propose(self) -> Entry | None:
        track, own, started = self.track, self.settings.practice, self.track.now
        root, per_node = self._pace()
        late = started + root + _NODES[0] * own.field * per_node > track.budget
        if late or self._begun >= own.heats or self._idle_in_a_row >= _PATIENCE:
            return None
        progress = max(self._begun / own.heats, started / track.budget)
        field = [replace(self.start, formula=formula) for formula in self.practice.field(progress)]
        checkpoints.write_checkpoint(track.folder, self.practice.search.state() | {"records": {}}, {})
        for name, value in self.practice.metrics.items():
            self.board.add_scalar(f"practice/{name}", value, self._begun)
        # Small trees favour what pays at once. So the later heats get more time, and their smaller fields larger trees.
        each = (track.budget - started) / math.ceil((own.heats - self._begun) / len(track.pool))
        trees = each * (0.75 + 0.25 * progress) - root - (track.now - started)
        nodes = own.nodes or int(np.clip(trees / (per_node * (len(field) + 1)) if per_node else 0, *_NODES))
        self._begun, self._next_case = self._begun + 1, self._next_case + 1
        limit, terms = self.settings.tune.time_limit or track.budget / 4, Terms(track.budget - track.now)
        return Entry(self._next_case - 1, [field[0], *field], limit, terms, solve=partial(prove_all, nodes=nodes))

    def take(self, heat: Heat) -> None:
        """A heat that the budget has cut short counts as far as it went."""
        costs = proof_costs(heat.solves)
        self._idle_in_a_row = self._idle_in_a_row + 1 if costs is None else 0
        if costs is not None:
            formulas = [rule.required_formula("practise") for rule in heat.entrants[1 : len(heat.solves)]]
            self.practice.record(formulas, costs)
            solves, speedup = sum(len(rows) for rows, _ in self.practice.heats), max(self.practice.speedups.values())
            self.curve.append({"solves": solves, "estimated_speedup": speedup})
            self.board.add_scalar("practice/estimated_speedup", speedup, solves)

    def _pace(self) -> tuple[float, float]:
        """The seconds of a root, and of a tree for each node that is asked for. Both are 0 until they are known."""
        heats = [heat for heat in self.track.heats if heat.root and len(heat.solves) > 2][-_RECENT:]
        if not heats:
            return 0.0, 0.0
        trees = sum(tree_seconds(heat.solves).mean() for heat in heats)
        roots = np.mean([heat.root.seconds for heat in heats if heat.root])
        return float(roots), float(trees / sum(heat.outcomes[0].nodes for heat in heats))
