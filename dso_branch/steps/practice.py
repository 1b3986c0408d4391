"""A run's practice: the search goes on, and is rewarded by the time of its formulas' trees on training instances."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from dso_branch import upgrade
from dso_branch.data.pooling import load_chosen, spread_of
from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.cutoffs import solve_below_cutoff, tree_costs, tree_seconds
from dso_branch.evaluation.solving import Terms
from dso_branch.runtime import storage
from dso_branch.search import checkpoints, practice
from dso_branch.search.finalists import Finalists
from dso_branch.search.loop import Search
from dso_branch.solver.rule import Rule, parse
from dso_branch.steps.contenders import short_formulas
from dso_branch.steps.job import Job
from dso_branch.steps.search import as_a_guest
from dso_branch.tuning.challengers import correcting_pseudocosts
from dso_branch.tuning.history import Batch, History
from dso_branch.tuning.runner import Request
from dso_branch.tuning.schedule import FEWEST_PRACTISED

CASES, NODES = 40, (40, 1000)
"""The most, and the range of a tree's size, within which the cases fill the time."""
PAYS = 1.1
"""A practice whose best estimate is below this when it is half over passes the rest of its time on."""
_VOTERS, _SEEDS, _HANDED_ON = 5, 4, 4
_SAMPLES, _CANDIDATES = 500, 100_000
"""At most about so many describe a formula."""
_PATIENCE, _RECENT = 12, 8


@as_a_guest()
def practise(job: Job) -> dict[str, Any]:
    """From the best imitator. Its solves have a cutoff, so they are kept in a history of their own."""
    run, own, finalists = job.run, job.settings.tune, Finalists.load(job.run.folder)
    imitators = [entry.formula for entry in finalists.ranked[:_VOTERS]]
    start = replace(job.contenders()[0], formula=imitators[0])
    iterations, chosen = (run.summary.search or {})["iterations"], run.summary.chosen_samples
    key = storage.key_of([start.definition | start.own_code, own.size, iterations, own.time_limit])
    folder, cases = run.folder / "practice" / key[:8], case_stream(job.sources, "train", own.size)
    history = History(folder / "history", case_keys(cases))
    for old in () if history.batches else upgrade.batches(folder):
        history.adopt(old)
    state = checkpoints.latest_checkpoint(folder) or checkpoints.latest_checkpoint(run.folder)
    # The workers have the other cores.
    search = Search(*load_chosen(chosen), job.settings.model_copy(update={"jobs": 1}), state=state)
    seeds = short_formulas(finalists)[:_SEEDS]
    if "ps_score" in search.vocabulary.features:  # so that the practice starts level with pscost
        seeds += [parse("ps_score"), *(correcting_pseudocosts(each) for each in seeds[-2:])]
    learner = practice.Practice(search, spread_of(chosen, _CANDIDATES, _SAMPLES), imitators, seeds)
    for stale in folder.glob("events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(folder), flush_secs=10) as board:
        rounds = _Rounds(job, learner, start, history, folder, board)
        replace(job.runner(), history=history, cases=cases).run(rounds.ask, lambda _, batch: rounds.tell(batch))
    speedups = learner.speedups
    best = learner.descriptors.distinct([*speedups], _HANDED_ON) if learner.cases else []
    return {
        "formulas": [{"formula": str(formula), "estimated_speedup": speedups[formula]} for formula in best],
        "curve": rounds.curve,
        "cases": len(learner.cases),
        "solves": sum(len(batch.solves) for batch in history.batches),
    }


class _Rounds:
    def __init__(
        self, job: Job, learner: practice.Practice, start: Rule, history: History, folder: Path, board: SummaryWriter
    ) -> None:
        self.job, self.learner, self.start, self.folder, self.board = job, learner, start, folder, board
        self.batches, self.curve, self._idle_in_a_row = history.batches, list[dict[str, float]](), 0
        self._begun = 1 + max((batch.case for batch in self.batches), default=-1)
        for batch in self.batches:
            self.tell(batch)

    def ask(self, machine: str) -> Request | None:
        job, left, started = self.job, self.job.left, time.monotonic()
        (root, per_node), progress = self._speed(), max(self._begun / CASES, 1 - left / job.allotted)
        in_vain = progress > 0.5 and len(self.curve) >= FEWEST_PRACTISED and self.curve[-1]["estimated_speedup"] < PAYS
        late = root + NODES[0] * practice.FORMULAS * per_node >= left
        if late or in_vain or self._begun >= CASES or self._idle_in_a_row >= _PATIENCE:
            return None
        rules = [replace(self.start, formula=formula) for formula in self.learner.propose(progress)]
        checkpoints.write_checkpoint(self.folder, self.learner.search.state() | {"records": {}}, {})
        for name, value in self.learner.metrics.items():
            self.board.add_scalar(f"practice/{name}", value, self._begun)
        # Small trees favour what pays at once. So the later cases get more time, and their fewer formulas larger trees.
        each = left / math.ceil((CASES - self._begun) / len(job.pool))
        trees = each * (0.75 + 0.25 * progress) - root - (time.monotonic() - started)
        nodes = int(np.clip(trees / (per_node * (len(rules) + 1)) if per_node else 0, *NODES))
        self._begun, job.best = self._begun + 1, rules[0]
        cap, solve = min(job.limit, job.allotted / 4), partial(solve_below_cutoff, nodes=nodes)
        return Request(self._begun - 1, [rules[0], *rules], cap, Terms(), solve=solve)

    def tell(self, batch: Batch) -> None:
        """A batch that the budget has cut short counts as far as it went."""
        costs = tree_costs(batch.solves)
        self._idle_in_a_row = self._idle_in_a_row + 1 if costs is None else 0
        if costs is not None:
            self.learner.record([parse(rule["formula"]) for rule in batch.rules[1 : len(batch.solves)]], costs)
            solves, speedup = sum(len(rows) for rows, _ in self.learner.cases), max(self.learner.speedups.values())
            self.curve.append({"solves": solves, "estimated_speedup": speedup})
            self.board.add_scalar("practice/estimated_speedup", speedup, solves)

    def _speed(self) -> tuple[float, float]:
        """The seconds of a root, and of a tree for each node that is asked for. Both are 0 until they are known."""
        recent = [each.solves for each in self.batches if len(each.solves) > 2 and each.solves[0].root][-_RECENT:]
        roots = [solves[0].root.seconds for solves in recent if solves[0].root]
        trees = sum(tree_seconds(solves).mean() for solves in recent)
        return float(np.mean(roots or 0.0)), float(trees / max(sum(solves[0].outcome.nodes for solves in recent), 1))
