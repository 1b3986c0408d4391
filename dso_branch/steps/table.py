"""The steps, in the order in which they run."""

from typing import Any

from dso_branch.steps import (
    accuracy,
    check,
    collection,
    memory,
    parameters,
    practice,
    promotion,
    safeguard,
    search,
    teacher,
    tuning,
)
from dso_branch.steps.step import Step

STEPS: list[Step[Any]] = [
    memory.STEP,
    parameters.STEP,
    teacher.STEP,
    collection.STEP,
    search.STEP,
    practice.STEP,
    tuning.STEP,
    safeguard.STEP,
    check.STEP,
    promotion.STEP,
    accuracy.STEP,
]
