"""A finished run's check, beside what its user could pick instead: SCIP's emphasis easycip, and HiGHS."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import highspy
import pyscipopt

from benchmarks.solve_time import COLUMNS, Solve, cell, rule_key
from dso_branch.data.source import Source
from dso_branch.evaluation.baselines import DEFAULT, Rules, with_stock_rows
from dso_branch.evaluation.comparison import Comparison, Row
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.evaluation.statistics import FEWEST_CASES, contradictions
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.runs import RULE_NAME, Run
from dso_branch.solver import presets
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.workers import open_pool

EASYCIP, HIGHS = RIVALS = ("easycip", "HiGHS")
LIMIT = 600.0


def by_highs(case: Case) -> Outcome:
    """On one thread, and to a gap of 0, as SCIP's default is."""
    highs, model = highspy.Highs(), case.instance.load()
    options = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "time_limit": case.limit}
    for name, value in (options | {"random_seed": case.seed}).items():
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


def solved(folder: Path, rules: Rules, cases: list[Case]) -> list[Row]:
    load_native_code()
    with open_pool(1) as pool:
        (comparison := Comparison(folder, rules, cases)).run(pool)
    return comparison.rows()


def add_rivals(folder: Path, rows: list[Row], cases: list[Case]) -> None:
    """To the first eight rows."""
    easycip = {EASYCIP: Rule(parameters=presets.emphasis(EASYCIP), safeguard=None)}
    for row, case, own in zip(rows, cases, solved(folder, easycip, cases[:FEWEST_CASES]), strict=False):
        assert (row.instance, row.seed) == (own.instance, own.seed)
        row.outcomes.update(own.outcomes | {HIGHS: by_highs(case)})
    if wrong := contradictions(rows):
        raise SystemExit(wrong[0])


def as_solves(name: str, rows: list[Row], rule: Rule, job_seconds: float = 0, in_verdict: int = 0) -> list[Solve]:
    return [
        {"run": name, "instance": row.instance, "seed": str(row.seed), "policy": policy}
        | {column: cell(column, getattr(outcome, column)) for column in COLUMNS[3:]}
        | {"rule": rule_key(rule) if policy == RULE_NAME else ""}
        | {"in_verdict": str(int(number < in_verdict)), "job_seconds": f"{job_seconds:.0f}"}
        for number, row in enumerate(rows)
        for policy, outcome in row.outcomes.items()
    ]


def of_run(name: str, out: Path, instance: str) -> list[Solve]:
    """The run's check, and after its budget the test files that the check had no time for."""
    run, rule = Run.open(out), load_rule(out)
    check, source, checked = run.result()["check"], Source.load(instance, run.config), dict[tuple[str, int], Row]()
    for solve in check["solves"]:
        row = checked.setdefault(
            (solve["instance"], solve["seed"]), Row(solve["instance"], solve["sha256"], solve["seed"], {})
        )
        row.outcomes[solve["policy"]] = Outcome(**{k: v for k, v in solve.items() if k in Outcome.__annotations__})
    limit = LIMIT if check["objective"] == "time" else check["time_limit"]
    count = max(len(checked), source.split("test").distinct, FEWEST_CASES)
    cases = [replace(case, time_limit=limit) for case in map(case_stream([source], "test"), range(count))]
    policies = with_stock_rows({DEFAULT: Rule(), RULE_NAME: rule})
    rows = [*checked.values(), *solved(out / "rivals", policies, cases[len(checked) :])]
    add_rivals(out / "rivals", rows, cases)
    return as_solves(name, rows, rule, run.seconds, len(checked))
