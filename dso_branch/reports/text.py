"""Results as text."""

import json
import shlex
import textwrap
from collections.abc import Sequence
from typing import Any

from dso_branch.runtime.own_features import flags
from dso_branch.runtime.progress import counted, duration, figure, listed
from dso_branch.runtime.tables import table

Result = dict[str, Any]

_FELL_BACK = {
    "time_limit": "gave SCIP its heuristics back, after a fifth of the time limit",
    "no_solution": "went back to SCIP's defaults, with no solution after a fifth of the time limit",
    "work": "went back to SCIP's defaults, after far more work than the rule usually needs",
}


def generated(result: Result) -> str:
    return f"Wrote {counted(len(result['files']), 'model')} to {result['out']}."


def collected(result: Result) -> str:
    columns = ("folder", "samples", "wanted", "solves", "dropped")
    return table(("split", *columns), [(name, *(of[c] for c in columns)) for name, of in result["splits"].items()], 2)


def accuracies(result: Result) -> str:
    rows = {"formula": result} | result["baselines"]
    if "ensemble" in result:
        rows = {f"vote of {result['ensemble']['formulas']}": result["ensemble"]} | rows
    cells = [(name, f"{row['top1']:.1%}", f"{row['top5']:.1%}") for name, row in rows.items()]
    return table((f"{result['samples']} test samples", "top-1", "top-5"), cells) + "\n" + result["verdict"]


def tested(result: Result) -> str:
    return f"Formula: {result['formula']}\n\n{accuracies(result)}"


def policies(result: Result) -> str:
    from dso_branch.evaluation.table import cells

    header, *rows = cells(result)
    return table(header, [[name if len(name) <= 60 else f"{name[:30]}...{name[-27:]}", *rest] for name, *rest in rows])


def profiled(result: Result) -> str:
    def named(plugins: Result) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in plugins.items() if share >= 0.005)

    dearest = {"heuristics": named(result["dearest_heuristics"]), "separation": named(result["dearest_separators"])}
    shares = sorted(result["shares"].items(), key=lambda item: -item[1])
    lines = [f"{part:<10}  {share:4.0%}  {dearest.get(part, '')}".rstrip() for part, share in shares]
    at_least = "at least " * result["only_bounds"]
    start = f"SCIP takes {at_least}{result['seconds']:.3g} s on each model"
    start += f": the mean of {counted(result['solves'], 'solve')}, of which {result['finished']} finished."
    advice = [f"A branching rule alone could be at most {result['branching_ceiling']:.2f} times as fast."]
    if result["only_bounds"]:
        advice = [
            "Some solves were stopped, so the shares are of their start. Up to there a branching rule alone could be "
            f"{result['branching_ceiling']:.2f} times as fast, and on whole solves perhaps more."
        ]
    advice.append(
        "--tune-scip looks worthwhile: much of the time is in parts that SCIP's parameters steer."
        if result["tune_scip"]
        else "--tune-scip looks less worthwhile: little of the time is in heuristics, cuts and presolving."
    )
    aim = "" if result["finished"] else "Nothing finished, so aim at the gap; give the time limit that you use. "
    advice.append(f"{aim}Training needs about {duration(result['budget'])}.")
    return "\n\n".join([start, "\n".join(lines), "\n".join(advice), f"Next: {result['command']}{flags()}"])


def evaluated(result: Result) -> str:
    parameters = listed(result["scip"]) or "its default parameters"
    parts = [f"{result['name']}, in SCIP {result['versions']['scip']} with {parameters}:", policies(result)]
    parts += [f"{each['name']}: {each['verdict']}" for each in result["policies"] if "verdict" in each]
    return "\n\n".join(parts) + (
        f"\n\nCompiling or loading the rules' code took {result['compile_seconds']:.1f} s "
        f"once, which is not counted.\nEvery solve is in results.csv and results.json, in {result['folder']}."
    )


def tuned(result: Result) -> str:
    from dso_branch.evaluation.verdict import headline
    from dso_branch.reports.preferences import preference
    from dso_branch.solver.rule import HINTS, parse

    lines = [f"Formula: {result['formula'] or 'none, so SCIP branches by itself'}"]
    if result.get("deployment"):
        lines.append(f"{preference(parse(result['formula']))} It decides {result['deployment']}.")
    if (carried := result["rule"].get("parameters", {})) or result.get("baseline") is not None:
        lines.append(f"SCIP's parameters: {listed(carried) or 'no change won'}")
    if hints := result["rule"].get("hints"):
        lines.append(f"From the memory: {'; '.join(HINTS[hint] for hint in hints)}")
    parts = ["\n".join(lines), *([policies(result["check"])] if result["check"] else [])]
    return "\n\n".join([*parts, f"{headline(result)} {result['verdict']}\nNext: {next_step(result)}{flags()}"])


def next_step(run: Result) -> str:
    """The one command to give after a run's verdict."""
    from dso_branch.evaluation.roles import row_named
    from dso_branch.evaluation.verdict import has_acted, models_to_settle
    from dso_branch.instances.folders import enough_for
    from dso_branch.solver.advice import NOT_PROVED

    folder = shlex.quote(run["run"])
    instance = shlex.quote((run.get("last_tune") or run)["instances"][0])
    check = run["check"]
    if run["recommended"]:
        return f"dso-branch solve MODEL --rule {folder}" + " --record" * bool(run["rule"].get("hints"))
    if not check:
        return f"dso-branch evaluate {folder} --instance {instance} --count 100"
    if run["advice"] == NOT_PROVED and has_acted(own := row_named(check, check["row"])):
        models = models_to_settle(check, own)
        again = f"dso-branch tune {folder} --as-is --set trial_solves={models}"
        if run["splits"] and list(run["splits"].values()).count("test") < models:
            return f"{again} --instance FOLDER_OF_{enough_for(models)}_NEW_MODELS"
        return again
    if run.get("baseline") is not None:
        return f"dso-branch report {folder}"
    return f"dso-branch profile --instance {instance}"


def trained(result: Result) -> str:
    if result["status"] == "paused":
        again = f"dso-branch train --resume {shlex.quote(result['run'])}{flags()}"
        return f"Paused at the step {result['stage']}. Go on with: {again}"
    return tuned(result)


def _brief(setting: Any) -> str:
    return f"{setting:.3g}" if isinstance(setting, float) else json.dumps(setting, separators=(",", ":"))


def swept(result: Result) -> str:
    rows = [
        (
            each["trial"],
            each["status"],
            " ".join(f"{name}={_brief(value)}" for name, value in each["varied"].items()),
            figure((each["search"] or {}).get("valid_top1"), ".1%"),
        )
        for each in result["trials"]
    ]
    ending = f"Best formula: {result['formula']}\nChoose on real solves: dso-branch tune {shlex.quote(result['run'])}"
    return f"{table(('trial', 'status', 'settings', 'valid top-1'), rows, 3)}\n\n{ending}{flags()}"


def statuses(result: Result) -> str:
    rows = [
        (
            each["run"],
            each["status"] + (f" ({each['stage']})" if each["stage"] else ""),
            figure(each["iterations"], "d"),
            figure(each["valid_top1"], ".1%"),
            figure(each["speedup"], ".2f"),
            textwrap.shorten(each["error"] or each["formula"] or "", 70),
        )
        for each in result["runs"]
    ]
    header = ("run", "status", "iterations", "valid top-1", "speed-up", "formula or error")
    told = (each for each in result["runs"] if each["records"] or (len(rows) == 1 and each["status"] == "done"))
    if not rows:
        return f"There are no runs under {result['folder']}."
    drifts = [f"{each['run']}: {each['drift']}" for each in told]
    return "\n\n".join([_applied(result["runs"]), table(header, rows, len(header)), *drifts])


def _applied(runs: Sequence[Result]) -> str:
    def line(run: Result) -> str:
        if run["applied"]:
            return f"The rule of {run['run']} is applied. Its verdict is: {run['advice']}."
        return f"The rule of {run['run']} is not applied: {run['why_not_applied']}"

    if len(runs) == 1:
        return line(runs[0])
    set_aside = [line(run) for run in runs if not run["applied"] and run["advice"]]
    return "\n".join(
        [f"Of {len(runs)} runs, {sum(run['applied'] for run in runs)} have a rule that is applied.", *set_aside]
    )


def restored(result: Result) -> str:
    return f"The earlier rule is back in {result['run']}. {result['verdict']}"


def solved(result: Result) -> str:
    objective = "none found" if result["objective"] is None else f"{result['objective']:.12g}"
    lines = [f"status      {result['status']}", f"objective   {objective}", f"nodes       {result['nodes']}"]
    lines.append(f"seconds     {result['seconds']:.2f}")
    if result["formula"] is not None:
        cost = f"in {result['rule_seconds']:.4f} s" if result["rule_calls"] else "(the rule was never called)"
        lines.append(f"rule calls  {result['rule_calls']} {cost}")
    if result["rule_ties"]:
        lines.append(f"left to SCIP {result['rule_ties']}, where the formula gave every candidate the same score")
    if result["parameters"]:
        lines.append(f"parameters  {listed(result['parameters'])}")
    if result["memory"]:
        from dso_branch.solver.plugins.heuristic import MemoryUse

        lines.append(f"memory      {MemoryUse(**result['memory'])}")
    if result["fell_back"]:
        lines.append(f"safeguard   {_FELL_BACK[result['fell_back']]}")
    return "\n".join(lines)


def features(result: Result) -> str:
    columns = ("index", "name", "group", "cost", "meaning")
    return table(columns, [[feature[column] for column in columns] for feature in result["features"]], len(columns))
