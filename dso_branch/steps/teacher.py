"""Tests on a few models whether strong branching makes smaller trees than pscost. If not, pscost gives the labels."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.practice_solves import TEACHER, beats_pscost, solve_for_teacher
from dso_branch.evaluation.solving import Terms
from dso_branch.runtime.progress import log
from dso_branch.solver import stock
from dso_branch.solver.labels import Teacher
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.step import Step
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Request
from dso_branch.tuning.schedule import Claim

_ENOUGH = 3
"""So many wins, or so many losses, decide."""
_MOST_CASES = 8


class Taught(BaseModel):
    teacher: Teacher = "strong branching"


def choose_teacher(job: Job) -> Taught:
    first_race = job.run.result_of(FirstRace)
    if first_race.ends_at_root:
        return Taught()
    plain = replace(first_race.for_collecting, memory=job.memory, safeguard=None)
    pscost = replace(plain, parameters=stock.with_rule(plain.parameters, stock.PSCOST))
    strong = replace(plain, parameters={**plain.parameters, **TEACHER})
    cases = case_stream(job.sources, "train")
    history = History(None, case_keys(cases))

    def results() -> list[bool | None]:
        return [beats_pscost(batch.solves) for batch in history.batches]

    def requests() -> Iterator[Request]:
        cap = min(job.limit, job.allotted * job.workers / _ENOUGH)
        for case in range(_MOST_CASES):
            if max(results().count(True), results().count(False)) < _ENOUGH:
                yield Request(case, [pscost, pscost, strong], cap, Terms(), solve=solve_for_teacher)

    replace(job.runner(), history=history, cases=cases).run_all(requests())
    wins, losses = results().count(True), results().count(False)
    if losses <= max(wins, 1):
        return Taught()
    log.info(
        "Strong branching made no smaller trees than pscost on %d of %d models, so pscost teaches.",
        losses,
        wins + losses,
    )
    return Taught(teacher="pscost")


STEP = Step(
    name="teacher",
    title="testing strong branching as a teacher",
    result=Taught,
    run=choose_teacher,
    claim=lambda job: Claim(weight=3),
    commands=("train",),
    wanted=lambda job: job.settings.tune.scip and job.settings.collect.source in ("auto", "native"),
)
