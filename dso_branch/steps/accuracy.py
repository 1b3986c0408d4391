"""How often the rule's formula agrees with strong branching on the test samples. It influences no choice."""

from typing import Any

from pydantic import BaseModel

from dso_branch.data import accuracy
from dso_branch.solver.rule import parse
from dso_branch.steps import promotion
from dso_branch.steps.collection import plans_of
from dso_branch.steps.job import Job
from dso_branch.steps.step import Step


class Tested(BaseModel):
    test: dict[str, dict[str, Any]] = {}
    """By family or folder."""


def measure_accuracy(job: Job) -> Tested:
    summary = job.run.summary
    if summary.formula is None:
        return Tested()
    formula = parse(summary.formula)
    found = {}
    for name, plans in zip(summary.instances, plans_of(job), strict=False):
        store = plans["test"].store
        if len(store) and set(formula.features) <= set(store.features):
            found[name] = accuracy.report([formula], store.load(plans["test"].wanted, scored_only=True))
    return Tested(test=found)


STEP = Step(
    name="accuracy",
    title="measuring the formula's accuracy",
    result=Tested,
    run=measure_accuracy,
    commands=("train",),
    reads=promotion.STEP.reads,
)
