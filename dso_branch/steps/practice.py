"""Practice: the search goes on, and is rewarded by the time of its formulas' trees on training instances."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

from dso_branch import upgrade
from dso_branch.data.pooling import Chosen, load_chosen, spread_of
from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.cutoffs import solve_below_cutoff, tree_costs, tree_seconds
from dso_branch.evaluation.solving import Terms
from dso_branch.runtime import storage
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule import Rule, parse
from dso_branch.steps.collection import samples_of
from dso_branch.steps.job import Job
from dso_branch.steps.search import Searched
from dso_branch.steps.step import Step
from dso_branch.tuning.changes import correcting_pseudocosts
from dso_branch.tuning.history import Batch, History
from dso_branch.tuning.runner import Request
from dso_branch.tuning.schedule import Claim

if TYPE_CHECKING:  # torch is loaded only once it is needed
    from torch.utils.tensorboard import SummaryWriter

    from dso_branch.search.practice import Practice

CASES, NODES = 40, (40, 1000)
"""The most, and the range of a tree's size, within which the cases fill the time."""
FEWEST_CASES, _PROPOSING = 8, 10.0
"""It needs room for so many models, each of which is taken to last a whole solve and so many seconds."""
PAYS = 1.1
"""A practice whose best estimate is below this when it is half over passes the rest of its time on."""
_VOTERS, _SEEDS, _HANDED_ON = 5, 4, 4
_SAMPLES, _CANDIDATES = 500, 100_000
"""At most about so many describe a formula."""
_PATIENCE, _RECENT = 12, 8


class Estimate(BaseModel):
    formula: str
    estimated_speedup: float
    """Over the best imitator."""


class Progress(BaseModel):
    model_config = ConfigDict(extra="allow")

    formulas: list[Estimate] = []
    curve: list[dict[str, float]] = []
    cases: int = 0
    solves: int = 0


class Practised(BaseModel):
    practice: Progress | None = None


def practise(job: Job) -> Practised:
    job.store(Practised())
    samples = samples_of(job)
    if not samples:
        return Practised()
    from dso_branch.search.starting import as_a_guest

    with as_a_guest():
        job.store(Practised(practice=_practised(job, samples)))
    job.run.offer(job.contenders()[0])
    return job.run.result_of(Practised)


def _practised(job: Job, samples: Chosen) -> Progress:
    """From the best imitator. Its solves have a cutoff, so they are kept in a history of their own."""
    from torch.utils.tensorboard import SummaryWriter

    from dso_branch.search import checkpoints
    from dso_branch.search.practice import Practice
    from dso_branch.search.search import Search

    run, tune = job.run, job.settings.tune
    finalists = Finalists.load(run.folder)
    imitators = [entry.formula for entry in finalists.ranked[:_VOTERS]]
    start = replace(job.contenders()[0], formula=imitators[0])
    searched = run.result_of(Searched).search
    assert searched
    key = storage.key_of([start.definition | start.own_code, tune.size, searched.iterations, tune.time_limit])
    folder = run.folder / "practice" / key[:8]
    cases = case_stream(job.sources, "train", tune.size)
    history = History(folder / "history", case_keys(cases))
    if not history.batches:
        for batch in upgrade.batches(folder):
            history.adopt(batch)

    state = checkpoints.latest_checkpoint(folder) or checkpoints.latest_checkpoint(run.folder)
    # The workers have the other cores.
    search = Search(*load_chosen(samples), job.settings.model_copy(update={"jobs": 1}), state=state)
    seeds = finalists.readable[:_SEEDS]
    if "ps_score" in search.vocabulary.features:  # so that the practice starts level with pscost
        seeds += [parse("ps_score"), *map(correcting_pseudocosts, seeds[-2:])]
    learner = Practice(search, spread_of(samples, _CANDIDATES, _SAMPLES), imitators, seeds)
    for stale in folder.glob("events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(folder), flush_secs=10) as board:
        rounds = _Rounds(job, learner, start, history, folder, board)
        replace(job.runner(), history=history, cases=cases).run(rounds.ask, lambda _, batch: rounds.tell(batch))

    speedups = learner.speedups
    best = learner.descriptors.distinct(list(speedups), _HANDED_ON) if learner.cases else []
    return Progress(
        formulas=[Estimate(formula=str(formula), estimated_speedup=speedups[formula]) for formula in best],
        curve=rounds.curve,
        cases=len(learner.cases),
        solves=sum(len(batch.solves) for batch in history.batches),
    )


class _Rounds:
    def __init__(
        self, job: Job, learner: "Practice", start: Rule, history: History, folder: Path, board: "SummaryWriter"
    ) -> None:
        self.job = job
        self.learner = learner
        self.start = start
        self.folder = folder
        self.board = board
        self.batches = history.batches
        self.curve: list[dict[str, float]] = []
        self._idle_in_a_row = 0
        self._begun = 1 + max((batch.case for batch in self.batches), default=-1)
        for batch in self.batches:
            self.tell(batch)

    def ask(self, machine: str) -> Request | None:
        from dso_branch.search import checkpoints, practice

        job = self.job
        left = job.left
        started = time.monotonic()
        root, per_node = self._speed()
        progress = max(self._begun / CASES, 1 - left / job.allotted)
        in_vain = progress > 0.5 and len(self.curve) >= FEWEST_CASES and self.curve[-1]["estimated_speedup"] < PAYS
        is_late = root + NODES[0] * practice.FORMULAS * per_node >= left
        if is_late or in_vain or self._begun >= CASES or self._idle_in_a_row >= _PATIENCE:
            return None
        rules = [replace(self.start, formula=formula) for formula in self.learner.propose(progress)]
        checkpoints.write_checkpoint(self.folder, self.learner.search.state() | {"records": {}}, {})
        for name, value in self.learner.metrics.items():
            self.board.add_scalar(f"practice/{name}", value, self._begun)

        # Small trees favour what pays at once. So the later cases get more time, and their fewer formulas larger trees.
        per_case = left / math.ceil((CASES - self._begun) / len(job.pool))
        for_trees = per_case * (0.75 + 0.25 * progress) - root - (time.monotonic() - started)
        nodes = int(np.clip(for_trees / (per_node * (len(rules) + 1)) if per_node else 0, *NODES))
        case = self._begun
        self._begun += 1
        job.best = rules[0]
        cap = min(job.limit, job.allotted / 4)
        return Request(case, [rules[0], *rules], cap, Terms(), solve=partial(solve_below_cutoff, nodes=nodes))

    def tell(self, batch: Batch) -> None:
        """A batch that the budget has cut short counts as far as it went."""
        costs = tree_costs(batch.solves)
        if costs is None:
            self._idle_in_a_row += 1
            return
        self._idle_in_a_row = 0
        self.learner.record([parse(rule["formula"]) for rule in batch.rules[1 : len(batch.solves)]], costs)
        solves = sum(len(rows) for rows, _ in self.learner.cases)
        speedup = max(self.learner.speedups.values())
        self.curve.append({"solves": solves, "estimated_speedup": speedup})
        self.board.add_scalar("practice/estimated_speedup", speedup, solves)

    def _speed(self) -> tuple[float, float]:
        """The seconds of a root, and of a tree for each node that is asked for. Both are 0 until they are known."""
        recent = [each.solves for each in self.batches if len(each.solves) > 2 and each.solves[0].root][-_RECENT:]
        roots = [solves[0].root.seconds for solves in recent if solves[0].root]
        trees = sum(tree_seconds(solves).mean() for solves in recent)
        nodes = sum(solves[0].outcome.nodes for solves in recent)
        return float(np.mean(roots or 0.0)), float(trees / max(nodes, 1))


def _claim(job: Job) -> Claim:
    settings = job.settings
    solve_seconds = job.schedule.solve_seconds / (2 if settings.tune.scip else 1)
    least = FEWEST_CASES * (_PROPOSING + solve_seconds) / job.workers
    return Claim(weight=30, least=least, own_limit=settings.practice.seconds or min(settings.tune.seconds, 600))


STEP = Step(
    name="practice",
    title="practising in SCIP",
    result=Practised,
    run=practise,
    claim=_claim,
    commands=("train",),
    wanted=lambda job: job.settings.practises,
    reads=("budget", "practice."),
)
