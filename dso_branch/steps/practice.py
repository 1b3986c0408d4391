"""Practice: the search goes on, and is rewarded by the time that its formulas take in SCIP on training instances."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from dso_branch import upgrade
from dso_branch.data.pooling import Chosen, load_chosen, spread_of
from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.practice_solves import solve_below_cutoff, solve_whole, tree_costs, tree_seconds, whole_costs
from dso_branch.evaluation.solving import Terms
from dso_branch.runtime import storage
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule import Rule, parse
from dso_branch.steps.collection import samples_of
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.search import Searched
from dso_branch.steps.step import Step
from dso_branch.tuning.changes import SHORTLIST, correcting_pseudocosts, light_limits, with_shortlist
from dso_branch.tuning.history import Batch, History
from dso_branch.tuning.runner import Request
from dso_branch.tuning.schedule import Claim

if TYPE_CHECKING:  # torch is loaded only once it is needed
    from torch.utils.tensorboard import SummaryWriter

    from dso_branch.search.practice import Practice, Trial

CASES, NODES = 40, (40, 30_000)
"""Below a cutoff: the most cases, and the range of a tree's size, within which they fill the time."""
WHOLE_SOLVES = 250
"""With time for so many whole solves, it takes those. Fewer would say less than small trees do."""
_HARD = 3.0
"""A case on which the leader takes so many times the usual is left out."""
FEWEST_CASES, _PROPOSING = 8, 10.0
"""It needs room for so many models, each of which is taken to last a whole solve and so many seconds."""
PAYS = 1.1
"""A practice whose best estimate is below this when it is half over passes the rest of its time on."""
_VOTERS, _SEEDS, _HANDED_ON = 5, 4, 4
_SAMPLES, _CANDIDATES = 500, 100_000
"""At most about so many describe a formula."""
_PATIENCE, _RECENT = 12, 8
CHECKPOINT_SECONDS = 10.0


class Estimate(BaseModel):
    formula: str
    shortlist: int = 1
    estimated_speedup: float
    """Over the best imitator."""


class Progress(BaseModel):
    model_config = ConfigDict(extra="allow")

    formulas: list[Estimate] = []
    curve: list[dict[str, float]] = []
    cases: int = 0
    solves: int = 0
    whole_solves: bool = False
    """Whether its rewards came from those, and not from small trees."""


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
    """From the best imitator. Its cases are training models, and the race judges its choice on other cases."""
    from torch.utils.tensorboard import SummaryWriter

    from dso_branch.search import checkpoints
    from dso_branch.search.practice import Practice, Trial
    from dso_branch.search.search import Search

    run, tune = job.run, job.settings.tune
    finalists = Finalists.load(run.folder)
    imitators = [entry.formula for entry in finalists.ranked[:_VOTERS]]
    start = replace(job.contenders()[0], formula=imitators[0])
    searched = run.result_of(Searched)
    assert searched.search
    is_whole = _affords_whole_solves(job, job.allotted)
    described = start.definition | upgrade.ONCE_IN_EVERY_RULE | start.own_code
    key = storage.key_of([described, tune.size, searched.search.iterations, tune.time_limit])
    folder = run.folder / "practice" / (key[:8] + ("-whole" if is_whole else ""))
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
        seeds = [parse("ps_score"), *seeds, *map(correcting_pseudocosts, seeds[-2:])]
    lengths = [start.deployment.shortlist]
    trials = [Trial(formula, lengths[0]) for formula in seeds]
    # Small trees would show only what a shortlist's strong branching costs, and not what it saves later.
    if is_whole and searched.for_shortlist and lengths == [1]:
        lengths.append(SHORTLIST)
        trials.insert(1, Trial(parse(searched.for_shortlist), SHORTLIST))
    learner = Practice(search, spread_of(samples, _CANDIDATES, _SAMPLES), imitators, trials, lengths)
    for stale in folder.glob("events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(folder), flush_secs=10) as board:
        rounds = (_WholeRounds if is_whole else _CutoffRounds)(job, learner, start, history, folder, board)
        replace(job.runner(), history=history, cases=cases).run(rounds.ask, rounds.tell)

    speedups = learner.speedups
    best = learner.distinct(learner.proven, _HANDED_ON) if learner.cases else []
    return Progress(
        formulas=[
            Estimate(formula=str(trial.formula), shortlist=trial.shortlist, estimated_speedup=speedups[trial])
            for trial in best
        ],
        curve=rounds.curve,
        cases=len(learner.cases),
        solves=sum(len(batch.solves) for batch in history.batches),
        whole_solves=is_whole,
    )


class _Rounds(ABC):
    """Each is one case, solved by the formulas that the learner proposes."""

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
        self._checkpointed = -math.inf
        self._begun = 1 + max((batch.case for batch in self.batches), default=-1)
        for batch in self.batches:
            self._record(batch)

    @abstractmethod
    def _progress(self) -> float | None:
        """The share of the practice that is over, or None if no further case fits."""

    @abstractmethod
    def _request(self, rules: list[Rule], progress: float, proposing: float) -> Request: ...

    @abstractmethod
    def _costs(self, batch: Batch) -> tuple[list[dict[str, Any]], np.ndarray | None]:
        """The rules that were timed, and the logarithms of their times."""

    def ask(self, machine: str) -> Request | None:
        from dso_branch.search import checkpoints

        started = time.monotonic()
        progress = self._progress()
        if progress is None or self._idle_in_a_row >= _PATIENCE:
            return None
        if progress > 0.5 and len(self.curve) >= FEWEST_CASES and self.curve[-1]["estimated_speedup"] < PAYS:
            return None
        light = light_limits(self.job.settings.tune.scip, self.job.settings.scip)
        trials = self.learner.propose(progress)
        rules = [with_shortlist(trial.shortlist, light, replace(self.start, formula=trial.formula)) for trial in trials]
        if started - self._checkpointed > CHECKPOINT_SECONDS:
            checkpoints.write_checkpoint(self.folder, self.learner.search.state() | {"records": {}}, {})
            self._checkpointed = started
        for name, value in self.learner.metrics.items():
            self.board.add_scalar(f"practice/{name}", value, self._begun)
        self.job.best = rules[0]
        request = self._request(rules, progress, time.monotonic() - started)
        self._begun += 1
        return request

    def tell(self, request: Request, batch: Batch) -> None:
        if timed := self._record(batch):
            self.learner.reinforce(timed)

    def _record(self, batch: Batch) -> list["Trial"]:
        """A batch that the budget has cut short counts as far as it went."""
        from dso_branch.search.practice import Trial

        rules, costs = self._costs(batch)
        if costs is None:
            self._idle_in_a_row += 1
            return []
        self._idle_in_a_row = 0
        trials = [Trial(parse(rule["formula"]), rule.get("shortlist", 1)) for rule in rules]
        self.learner.record(trials, costs)
        solves = sum(self.learner.timings.values())
        speedup = self.learner.speedups[self.learner.proven[0]]
        self.curve.append({"solves": solves, "estimated_speedup": speedup})
        self.board.add_scalar("practice/estimated_speedup", speedup, solves)
        return trials


class _WholeRounds(_Rounds):
    def _progress(self) -> float | None:
        return 1 - self.job.left / self.job.allotted if self.job.left > 4 * self._usual_seconds() else None

    def _request(self, rules: list[Rule], progress: float, proposing: float) -> Request:
        cap = min(self.job.limit, _HARD * self._usual_seconds() + 0.5)
        return Request(self._begun, rules, cap, Terms(), solve=solve_whole)

    def _costs(self, batch: Batch) -> tuple[list[dict[str, Any]], np.ndarray | None]:
        return batch.rules[: len(batch.solves)], whole_costs(batch.solves)

    def _usual_seconds(self) -> float:
        leaders = [batch.solves[0].outcome.seconds for batch in self.batches if batch.solves]
        return float(np.median([_solve_seconds(self.job), *leaders]))


class _CutoffRounds(_Rounds):
    def _progress(self) -> float | None:
        from dso_branch.search.practice import FORMULAS

        root, per_node = self._speed()
        if self._begun >= CASES or root + NODES[0] * FORMULAS * per_node >= self.job.left:
            return None
        return max(self._begun / CASES, 1 - self.job.left / self.job.allotted)

    def _request(self, rules: list[Rule], progress: float, proposing: float) -> Request:
        """Small trees favour what pays at once. So later cases get more time, and their fewer formulas larger trees."""
        job = self.job
        root, per_node = self._speed()
        per_case = job.left / math.ceil((CASES - self._begun) / len(job.pool))
        for_trees = per_case * (0.75 + 0.25 * progress) - root - proposing
        affordable = for_trees / (per_node * (len(rules) + 1)) if per_node else 0
        # The time for a node was measured on smaller trees, and may not hold for far larger ones.
        largest = max((batch.solves[0].outcome.nodes for batch in self.batches if batch.solves), default=0)
        nodes = int(np.clip(min(affordable, 10 * largest), *NODES))
        cap = min(job.limit, job.allotted / 4)
        return Request(self._begun, [rules[0], *rules], cap, Terms(), solve=partial(solve_below_cutoff, nodes=nodes))

    def _costs(self, batch: Batch) -> tuple[list[dict[str, Any]], np.ndarray | None]:
        return batch.rules[1 : len(batch.solves)], tree_costs(batch.solves)

    def _speed(self) -> tuple[float, float]:
        """The seconds of a root, and of a tree for each node that is asked for. Both are 0 until they are known."""
        recent = [each.solves for each in self.batches if len(each.solves) > 2 and each.solves[0].root][-_RECENT:]
        roots = [solves[0].root.seconds for solves in recent if solves[0].root]
        trees = sum(tree_seconds(solves).mean() for solves in recent)
        nodes = sum(solves[0].outcome.nodes for solves in recent)
        return float(np.mean(roots or 0.0)), float(trees / max(nodes, 1))


def _solve_seconds(job: Job) -> float:
    """Under the parameters that won. Until those are known, they are taken to halve the time."""
    known = job.run.result_of(FirstRace).solve_seconds
    return known or job.schedule.solve_seconds / (2 if job.settings.tune.scip else 1)


def _affords_whole_solves(job: Job, seconds: float) -> bool:
    return job.settings.objective == "time" and 0 < WHOLE_SOLVES * _solve_seconds(job) < seconds * job.workers


def _claim(job: Job) -> Claim:
    """Where the tree takes most of the time and solves are short, it gets most of the budget."""
    settings = job.settings
    is_worth_more = job.run.result_of(FirstRace).is_mostly_tree and _affords_whole_solves(job, job.left_in_all / 2)
    return Claim(
        weight=100 if is_worth_more else 30,
        least=FEWEST_CASES * (_PROPOSING + _solve_seconds(job)) / job.workers,
        own_limit=settings.practice.seconds or min(settings.tune.seconds, 600),
    )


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
