"""One solve of a user's file."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.commands.given import deployed
from dso_branch.errors import Failure, UserError
from dso_branch.evaluation.outcome import FINISHED, outcome_of
from dso_branch.instances.reading.dialects import user_name
from dso_branch.instances.reading.files import read_model
from dso_branch.runs.using import Use
from dso_branch.runtime import storage
from dso_branch.runtime.capture import stdout_to_stderr
from dso_branch.runtime.progress import log
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.solver import parameters, scip
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.plugins.bounds import showing_bounds
from dso_branch.solver.rule import Rule


def solve_file(
    path: Path,
    given: str | None,
    layers: Sequence[Layer],
    solution_file: Path | None,
    force: bool = False,
    safeguard: bool = True,
    record: bool = False,
) -> dict[str, Any]:
    """An earlier solution file is moved aside first, so that however this ends it cannot be taken for this model's."""
    settings = load_settings(None, *layers)
    previous = solution_file and Path(f"{solution_file}.previous")
    for file in (solution_file, previous):
        if file and file.exists() and not _is_solution(file):
            raise UserError(f"{file} exists and is not a solution file. Choose another --solution.")
    if solution_file and previous and solution_file.is_file():
        solution_file.replace(previous)
    if record and given is None:
        raise UserError("Solves are recorded in a run. Give its folder as --rule.")
    use = Use(Rule()) if given is None else Use.of(deployed(given, layers), given, force, safeguard, record)
    rule = use.rule
    with stdout_to_stderr():
        model = read_model(path)
        parameters.apply(model, settings.scip)
        handle = use.attach_rule(model, settings.scip, watched=True) if rule.acts else None
        started = time.process_time()
        crashed = not _solved(model)
        if handle:
            branching_rule.raise_failure(handle)
        outcome = outcome_of(model, time.process_time() - started, handle)
    if crashed:
        outcome = replace(outcome, status=scip.CRASHED)
    solution = None if outcome.objective is None else _nonzeros(model)
    if solution is not None and solution_file and previous:
        lines = [
            f"objective value: {outcome.objective:.15g}",
            *(f"{name} {value:.15g}" for name, value in solution.items()),
        ]
        storage.write_text(solution_file, "\n".join(lines) + "\n")
        previous.unlink(missing_ok=True)
    elif previous and previous.is_file():
        log.warning("There is no solution, and so no %s. The earlier one is now %s.", solution_file, previous)
    if use.recorder:
        use.recorder.add(model, handle, path.name, model.getStatus())
    return {
        **asdict(outcome),
        "applied": rule.acts,
        "formula": str(rule.formula) if rule.formula else None,
        "parameters": rule.parameters,
        "memory": asdict(handle.memory) if handle and handle.memory else None,
        "solution": solution,
    }


def _nonzeros(model: pyscipopt.Model) -> dict[str, float]:
    """Of its best solution."""
    best = model.getBestSol()
    values = {user_name(variable.name): model.getSolVal(best, variable) for variable in model.getVars()}
    return {name: value for name, value in values.items() if not model.isZero(value)}


def _solved(model: pyscipopt.Model) -> bool:
    """False if SCIP gave up in the middle of it. The solutions that it had found by then are sound."""
    with scip.Crash() as crash, showing_bounds(model):
        scip.optimize(model)
    if not crash.error:
        return True
    advice = "Try another --seed, or no --rule."
    if model.getStage() != pyscipopt.SCIP_STAGE.SOLVING:
        raise Failure(f"The solve failed. {crash.error} {advice}") from crash.error
    log.warning("The solve failed, and ends with what it has found. %s %s", crash.error, advice)
    return False


def stopped_without_solution(result: dict[str, Any]) -> bool:
    return result["objective"] is None and result["status"] not in FINISHED


def _is_solution(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) in (b"", b"objective value:")
