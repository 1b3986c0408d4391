"""The commands that use a rule."""

import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dso_branch.cli import options as o
from dso_branch.cli import output
from dso_branch.reports import text


def test(
    rule: o.Rule,
    instance: o.Instance,
    top: Annotated[int | None, Option(min=1, help="Also score the vote of a run's best N formulas.")] = None,
    samples: o.Samples = o.SAMPLES,
    scip: o.Scip = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Measure how often a rule agrees with strong branching."""
    from dso_branch.commands.testing import score_rule

    layers = o.layers(config, assignments, {"seed": seed, "jobs": jobs, "ray": ray}, scip, instances=[instance])
    output.show(score_rule(rule, instance, layers, samples, top), as_json, text.tested)


def evaluate(
    rules: Annotated[
        list[str],
        Argument(metavar="RULE", help=o.RULE_HELP + " Also a baseline: fullstrong, or root for the ceiling."),
    ],
    instance: o.Instance,
    size: o.Size = None,
    count: Annotated[int | None, Option(help="Instances; 20 if not given.")] = None,
    seeds: Annotated[int | None, Option(help="Solves of each instance, with other permutations.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds for one solve; 3600 if not given.")] = None,
    objective: o.Objective = None,
    out: Annotated[Path | None, Option(help="The folder to write to; one in the run, or under logs/.")] = None,
    scip: o.Scip = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Compare rules with SCIP's own on unseen instances."""
    from dso_branch.commands import evaluating

    flags = {"collect.size": size, "evaluate.count": count, "evaluate.seeds": seeds, "evaluate.time_limit": time_limit}
    flags["objective"] = objective
    layers = o.layers(
        config,
        assignments,
        flags | {"seed": seed, "collect.seed": seed, "jobs": jobs, "ray": ray},
        scip,
        instances=[instance],
    )
    output.show(evaluating.evaluate(rules, instance, layers, out), as_json, text.evaluated)


def solve(
    file: Annotated[Path, Argument(help="An LP or MPS file.")],
    rule: Annotated[str | None, Option(help=o.RULE_HELP + " Without it, SCIP branches by default.")] = None,
    solution: Annotated[Path | None, Option(help="Write the solution to this file, in SCIP's .sol format.")] = None,
    force: Annotated[bool, Option("--force", help="Apply a rule even if its verdict is to keep the default.")] = False,
    safeguard: Annotated[bool, Option(help="Fall back on SCIP's defaults where the rule does badly.")] = True,
    record: Annotated[bool, Option("--record", help="Add the solve to the rule's run, and to its memory.")] = False,
    scip: o.Scip = None,
    seed: Annotated[int | None, Option(min=0, max=2**30, help="Shifts SCIP's random seeds.")] = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Solve one model. It has SCIP's default parameters unless --scip changes them.

    It exits with 3 if it stops at a limit with no solution, and with 1 if SCIP fails.
    """
    from dso_branch.commands.solving import solve_file, stopped_without_solution
    from dso_branch.solver.scip import CRASHED

    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a Python handler would wait for the solve to end
    layers = o.layers(config, assignments, {"scip.randomization/randomseedshift": seed}, scip)
    result = solve_file(file, rule, layers, solution, force, safeguard, record)
    output.show(result, as_json, text.solved)
    if result["status"] == "userinterrupt":
        raise typer.Exit(130)
    if result["status"] == CRASHED:
        raise typer.Exit(1)
    if stopped_without_solution(result):
        raise typer.Exit(3)


def compile_(as_json: o.Json = False) -> None:
    """Compile the native code of every rule. Solves then start at once, on any processor of this architecture."""
    from dso_branch.commands.compiling import compile_all

    output.show(compile_all(), as_json, lambda result: f"The native code is in {' and '.join(result['folders'])}.")


def export(
    rule: o.Rule,
    format_: Annotated[str, Option("--format", help="c, set, python, latex or sympy.", show_default=False)],
    out: Annotated[Path | None, Option(help="The file to write; standard output if not given.")] = None,
    force: Annotated[
        bool, Option("--force", help="Export a rule that lost its check, and let a .set file weaken heuristics.")
    ] = False,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Write a rule as a C plugin, as a settings file with its SCIP parameters, or for NumPy, LaTeX or SymPy."""
    from dso_branch.commands.exporting import export_rule

    written = export_rule(rule, format_, o.layers(config, assignments, {}), out, force)
    result = {"format": format_.lower(), "text": written, "out": str(out) if out else None}
    output.show(result, as_json, lambda result: f"Wrote {out}." if out else written.rstrip("\n"))
