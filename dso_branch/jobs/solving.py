"""One solve of a user's file."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.outcome import outcome_of
from dso_branch.instances.dialects import user_name
from dso_branch.instances.files import read_model
from dso_branch.jobs.given import deployed
from dso_branch.runtime import storage
from dso_branch.runtime.capture import stdout_to_stderr
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.solver import parameters, plugin


def solve_file(path: Path, given: str | None, layers: Sequence[Layer], solution_file: Path | None) -> dict[str, Any]:
    settings = load_settings(None, *layers)
    rule = None if given is None else deployed(given, layers)
    if rule:
        rule.warn_if_unproved()
    if solution_file and solution_file.exists() and not _is_solution(solution_file):
        raise UserError(f"{solution_file} exists and is not a solution file. Choose another --solution.")
    with stdout_to_stderr():
        model = read_model(path)
        parameters.apply(model, settings.scip)
        handle = plugin.attach(model, rule, keep=settings.scip) if rule else None
        if rule:
            plugin.warn_of_other_rules(model, rule)
        started = time.process_time()
        model.optimizeNogil()
        if handle:
            plugin.raise_failure(handle)
        outcome = outcome_of(model, time.process_time() - started, handle)
    solution = None
    if outcome.objective is not None:
        values = ((variable.name, model.getSolVal(model.getBestSol(), variable)) for variable in model.getVars())
        solution = {user_name(name): value for name, value in values if not model.isZero(value)}
        if solution_file:
            lines = (f"{name} {value:.15g}\n" for name, value in solution.items())
            storage.write_text(solution_file, f"objective value: {outcome.objective:.15g}\n" + "".join(lines))
    used = {
        "formula": str(rule.formula) if rule and rule.formula else None,
        "parameters": rule.parameters if rule else {},
    }
    return {**asdict(outcome), **used, "solution": solution}


def _is_solution(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) in (b"", b"objective value:")
