"""One solve of a user's file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dso_branch.capture import stdout_to_stderr
from dso_branch.evaluation.solving import solve
from dso_branch.instances.files import read_model
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.solver import parameters
from dso_branch.solver.rule import load_rule


def solve_file(path: Path, given: str | None, layers: Sequence[Layer]) -> dict[str, Any]:
    """The rule is deployed as it says itself, unless the layers set its depth limit or its candidates."""
    settings = load_settings(None, *layers)
    rule = None if given is None else load_rule(given)
    if rule and "max_depth" in settings.rule.model_fields_set:
        rule = replace(rule, max_depth=settings.rule.max_depth)
    if rule and "candidates" in settings.collect.model_fields_set:
        rule = replace(rule, candidates=settings.collect.candidates)
    with stdout_to_stderr():
        model = read_model(path)
        parameters.apply(model, settings.scip)
        return {**asdict(solve(model, rule)), "formula": str(rule.formula) if rule else None}
