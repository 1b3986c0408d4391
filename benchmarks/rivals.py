"""A finished run's check, beside what its user could pick instead: SCIP's easycip, HiGHS, a warm start, and SMAC3."""

import json
import math
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import highspy
import pyscipopt

from benchmarks.solve_time import COLUMNS, Solve, cell, rule_key
from dso_branch.data.source import Source
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.comparison import Comparison, Row
from dso_branch.evaluation.objective import OBJECTIVES, TIME
from dso_branch.evaluation.outcome import Outcome, outcome_of
from dso_branch.evaluation.roles import DEFAULT, RULE_NAME, Entrant, Role, with_parts
from dso_branch.evaluation.solving import Case, load_native_code, solve_all
from dso_branch.evaluation.statistics import contradictions
from dso_branch.instances import series
from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.instances.sources import FileInstance
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.solver import presets
from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.tuning.switches import Setting, parameters_of
from dso_branch.workers import core_count, open_pool

EASYCIP, HIGHS, SMAC, PREVIOUS = RIVALS = ("easycip", "HiGHS", "SMAC3", "previous solution")
LIMIT = 600.0
"""Of each solve, unless the series has its own."""
_SMAC_SOLVES = 20
"""SMAC3 stops a solve at this part of its time."""


def by_highs(case: Case) -> Outcome:
    """On one thread, and to the gap that SCIP is given."""
    highs, model = highspy.Highs(), case.instance.load()
    options = {"output_flag": False, "threads": 1, "time_limit": case.limit, "random_seed": case.seed}
    for name, value in (options | {"mip_rel_gap": float(case.scip.get("limits/gap", 0))}).items():
        highs.setOptionValue(name, value)
    _pass_model(model, highs)
    started = time.process_time()
    highs.run()
    seconds, info = time.process_time() - started, highs.getInfo()
    status = "optimal" if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal else "timelimit"
    found = {"objective": info.objective_function_value, "bound": info.mip_dual_bound, "gap": info.mip_gap}
    return Outcome(
        status, seconds, nodes=info.mip_node_count, maximising=model.getObjectiveSense() != "minimize", **found
    )


def _pass_model(model: pyscipopt.Model, highs: highspy.Highs) -> None:
    """Not by a file. A variable may stand twice in a row, and HiGHS's MPS reader would drop one of the two."""
    places = {variable.name: at for at, variable in enumerate(model.getVars())}
    for at, variable in enumerate(model.getVars()):
        highs.addCol(variable.getObj(), variable.getLbOriginal(), variable.getUbOriginal(), 0, [], [])
        if variable.vtype() != "CONTINUOUS":
            highs.changeColIntegrality(at, highspy.HighsVarType.kInteger)
    for row in model.getConss():
        terms = Counter[int]()
        for variable, value in zip(model.getConsVars(row), model.getConsVals(row), strict=True):
            terms[places[variable.name]] += value
        highs.addRow(model.getLhs(row), model.getRhs(row), len(terms), [*terms], [*terms.values()])
    highs.changeObjectiveOffset(model.getObjoffset())
    if model.getObjectiveSense() != "minimize":
        highs.changeObjectiveSense(highspy.ObjSense.kMaximize)


def from_solution(case: Case, start: dict[str, float]) -> dict[str, Any]:
    """SCIP's defaults, given a solution as it is, and its integer values to complete. Returns its own solution too."""
    model = case.model()
    variables = model.getVars()
    if known := [variable for variable in variables if variable.name in start]:
        integer = [variable for variable in known if variable.vtype() != "CONTINUOUS"]
        for solution, given in ((model.createOrigSol(), known), (model.createPartialSol(), integer)):
            for variable in given:
                model.setSolVal(solution, variable, start[variable.name])
            model.addSol(solution)
        model.setParam("heuristics/completesol/maxunknownrate", 1.0)
    started = time.process_time()
    model.optimizeNogil()
    outcome = outcome_of(model, time.process_time() - started, None)
    found = {variable.name: model.getVal(variable) for variable in variables} if model.getNSols() else start
    return {"outcome": asdict(outcome), "solution": found}


def _stored(path: Path, find: Callable[[], Any]) -> Any:
    if not path.exists():
        storage.write_text(path, json.dumps(find()))
    return json.loads(path.read_text())


def add_warm_starts(folder: Path, rows: list[Row], cases: list[Case], files: list[Path]) -> None:
    """Each from the solution of the file before it. Where that has no case, it is solved for the purpose."""
    names, solutions = [path.name for path in files], dict[int, dict[str, float]]()
    for at, row, case in sorted((names.index(row.instance), row, case) for row, case in zip(rows, cases, strict=True)):
        if at - 1 not in solutions:
            cold = partial(from_solution, replace(case, instance=FileInstance(files[at - 1])), {})
            solutions[at - 1] = _stored(folder / "first" / f"{names[at - 1]}.json", cold)["solution"]
        found = _stored(folder / "warm" / f"{names[at]}.json", partial(from_solution, case, solutions[at - 1]))
        row.outcomes[PREVIOUS], solutions[at] = Outcome(**found["outcome"]), found["solution"]


def solved(folder: Path, entrants: list[Entrant], cases: list[Case]) -> list[Row]:
    load_native_code()
    with open_pool(1) as pool:
        (comparison := Comparison(folder, entrants, cases)).run(pool)
    return comparison.rows()


def by_smac(path: Path, source: Source, workers: int) -> Rule:
    """On the models that our job chose by, with its solver time, its parameters and its objective."""
    from benchmarks import smac3

    settings, models = source.settings, source.for_races()
    objective, seconds = OBJECTIVES[settings.objective], workers * settings.budget
    limit = settings.users_time_limit or math.inf
    limit = min(seconds / _SMAC_SOLVES, limit) if objective == TIME else limit

    def cost(setting: Setting, model: int, seed: int) -> float:
        rule = Rule(parameters=parameters_of(setting), safeguard=None)
        outcome = solve_all(Case(models[model], seed, settings.scip, limit), [rule])[0].outcome
        return smac3.penalised(outcome, limit) if objective == TIME else objective.reported(outcome, outcome)

    def tuned() -> Parameters:
        load_native_code()
        end = time.monotonic() + seconds
        return parameters_of(
            next(best for best in smac3.incumbents(cost, models.distinct, 0) if time.monotonic() > end)
        )

    return Rule(parameters=_stored(path, tuned), safeguard=None)


def add_row(folder: Path, rows: list[Row], cases: list[Case], name: str, rule: Rule) -> None:
    for row, own in zip(rows, solved(folder, [Entrant(name, Role.BASELINE, rule)], cases), strict=True):
        assert (row.instance, row.seed) == (own.instance, own.seed)
        row.outcomes.update(own.outcomes)


def add_rivals(folder: Path, rows: list[Row], cases: list[Case], source: Source, objective: str) -> None:
    """Those that need no tuning. HiGHS defines the integral in another way, so it has no figure for that."""
    if source.is_series:
        add_warm_starts(folder, rows, cases, [*series.in_order(source.all_files.files).values()])
    add_row(folder, rows, cases, EASYCIP, Rule(parameters=presets.emphasis(EASYCIP), safeguard=None))
    for row, case in zip(rows, cases, strict=True):
        if objective != "integral":
            path = folder / "highs" / f"{row.sha256}-{row.seed}.json"
            row.outcomes[HIGHS] = Outcome(**_stored(path, lambda case=case: asdict(by_highs(case))))
    if wrong := contradictions(rows):
        raise SystemExit(wrong[0])


def as_solves(name: str, rows: list[Row], rule: Rule, job_seconds: float = 0) -> list[Solve]:
    return [
        {"run": name, "instance": row.instance, "seed": str(row.seed), "policy": policy}
        | {column: cell(column, getattr(outcome, column)) for column in (*COLUMNS[3:], "primal_dual_integral")}
        | {"rule": rule_key(rule) if policy == RULE_NAME else ""}
        | {"job_seconds": f"{job_seconds:.0f}"}
        for row in rows
        for policy, outcome in row.outcomes.items()
    ]


def of_run(name: str, out: Path, instance: str) -> Iterator[list[Solve]]:
    """Each of the run's test models once, with the parts of the gain. Then the same with more and more rivals."""
    run, rule = Run.open(out), load_rule(out)
    source, folder = Source.load(instance, run.config), out / "rivals"
    limit = source.settings.users_time_limit or LIMIT
    stream = case_stream([source], "test")
    cases = [replace(stream(at), time_limit=limit) for at in range(source.split("test").distinct or FEWEST_CASES)]
    shutil.copytree(out / "check" / "solves", folder / "solves", dirs_exist_ok=True)
    rows = solved(folder, [DEFAULT, *with_parts(RULE_NAME, rule)], cases)
    yield as_solves(name, rows, rule, run.seconds)
    add_rivals(folder, rows, cases, source, source.settings.objective)
    yield as_solves(name, rows, rule, run.seconds)
    if source.folder:
        add_row(folder, rows, cases, SMAC, by_smac(folder / "smac.json", source, source.settings.jobs or core_count()))
        yield as_solves(name, rows, rule, run.seconds)
