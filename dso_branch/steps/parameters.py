"""Chooses SCIP's parameters and the memory's hints, with SCIP's own branching: a screening, and then the first race."""

import statistics
from typing import Any

from pydantic import BaseModel

from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.steps.racing import race, solve_cap
from dso_branch.steps.step import Step
from dso_branch.tuning.changes import Scope
from dso_branch.tuning.evidence import FEWEST
from dso_branch.tuning.history import Batch
from dso_branch.tuning.race import Findings
from dso_branch.tuning.runner import Request
from dso_branch.tuning.schedule import Claim
from dso_branch.tuning.screening import Screened, Screening

FOR_RACE = 0.4
"""Of the step's time. The screening finds more in the same time, but only the race knows single plugins."""
_SHARE = 0.18
"""Of the budget, unless that holds too few solves."""
_SOLVES = 30
"""With fewer, further ones gain more in the screening than they would for a formula."""
_CAPPED_SOLVE = 0.65
"""What one costs if it can be capped, in default solves."""


class FirstRace(BaseModel):
    parameter_race: Findings | None = None
    collected_under: dict[str, Any] = {}
    """The parameters that won, without those that select a branching rule."""
    ends_at_root: bool = False
    """Whether most solves do under those, so that samples are not worth collecting."""
    solve_seconds: float | None = None
    """The winner's median."""
    tree_share: float = 0.0
    """Of that, the part after the first branching."""

    @property
    def is_mostly_tree(self) -> bool:
        return self.tree_share > 0.5

    @property
    def winner(self) -> Rule:
        return Rule.from_definition(self.parameter_race.rule) if self.parameter_race else Rule()

    @property
    def for_collecting(self) -> Rule:
        return Rule(parameters=self.collected_under, hints=self.winner.hints)


def screen(job: Job) -> Screened | None:
    """It also takes the race's time, if that is too little for a few challengers."""
    screening = Screening(job.history, job.raced(Rule()), solve_cap(job), job.objective, job.settings.scip)

    def ask(machine: str) -> Request | None:
        times = [solve.outcome.seconds for batch in job.history.batches for solve in batch.solves]
        has_room_for_race = 4 * FEWEST * statistics.median(times or [0]) < job.left * len(job.pool)
        return None if has_room_for_race and job.left <= FOR_RACE * job.allotted else screening.ask()

    def tell(request: Request, batch: Batch) -> None:
        screening.tell(request)
        if best := screening.winner():
            job.best = best.rule

    job.runner().run(ask, tell)
    return screening.winner()


def race_parameters(job: Job) -> FirstRace:
    found = race(job, job.raced(Rule()), Scope(parameters=True), screened=screen(job))
    winner = job.rule(found.rule)
    solves = job.runner().solves(winner).values()
    without_tree = sum(solve.outcome.finished and not solve.root for solve in solves)
    tree_seconds = sum(solve.outcome.seconds - solve.root.seconds for solve in solves if solve.root)
    seconds = sum(solve.outcome.seconds for solve in solves if solve.root or solve.outcome.finished)
    tree_share = tree_seconds / seconds if seconds else 0.0
    return FirstRace(
        parameter_race=found,
        collected_under=dict(stock.with_rule(winner.parameters)),
        ends_at_root=len(solves) >= FEWEST and 2 * without_tree > len(solves) and tree_share < 0.5,
        solve_seconds=statistics.median(solve.outcome.seconds for solve in solves) if solves else None,
        tree_share=tree_share,
    )


def _claim(job: Job) -> Claim:
    solve_seconds = job.schedule.solve_seconds * (_CAPPED_SOLVE if job.settings.objective == "time" else 1)
    return Claim(weight=120, most=max(_SOLVES * solve_seconds / job.workers, _SHARE * job.left_in_all))


STEP = Step(
    name="parameters",
    title="racing SCIP's parameters",
    result=FirstRace,
    run=race_parameters,
    claim=_claim,
    changes_plan=True,
    commands=("train",),
    wanted=lambda job: job.settings.tune.scip,
)
