"""What the person who must approve a rule sees first, and the two tables that explain its formula."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dso_branch.evaluation.roles import Role, row_of
from dso_branch.evaluation.verdict import amount, at_least, best_stock, deciding, factor_of, timed
from dso_branch.solver import parameters, presets, stock
from dso_branch.solver.rule import Rule, parse

Plain = Mapping[str, Any]

_SHOWN_SHARE = 0.005


class Tile(NamedTuple):
    title: str
    figure: str
    note: str


def tiles(comparison: Plain, own: dict[str, Any]) -> list[Tile]:
    """An earlier release's comparison has fewer figures."""
    summary, aim, cases = dict(comparison), deciding(own), comparison["cases"]
    if not cases or (aim is own and not timed(summary, own)):
        return []
    title = "Speed-up" if aim is own else f"Smaller {comparison['objective']}"
    title += at_least(summary, ", at least")
    found = [_gain(title, aim, f"over SCIP's default, on {comparison['instances']} test models")]
    if "memory" in (parts := aim.get("parts", {})):
        found.append(_gain("The memory's part", parts["memory"], "over the rule's parameters alone"))
    if "formula" in parts:
        found.append(_gain("The formula's part", parts["formula"], f"over {stock.title(best_stock(summary, own))}"))
    if worst := aim.get("worst"):
        ours, theirs = (amount(summary, own, worst[key]) for key in ("value", "default"))
        theirs += " or more" * worst.get("capped", False)
        found.append(Tile("Worst case", ours, f"against the default's {theirs}, on {worst['instance']}"))
    default = row_of(summary, Role.DEFAULT)
    note, lost = f"against the default's {default['solved']}", own.get("lost_solutions")
    note += f", and {default['capped']} that were stopped early" if default["capped"] else ""
    note += f"; unlike it, no solution for {len(lost)}" if lost else ""
    return [*found, Tile("Solved", f"{own['solved']} of {cases}", note)]


def _gain(title: str, figures: dict[str, Any], note: str) -> Tile:
    interval = "; 95% interval {:.2f} to {:.2f}".format(*figures["ci95"]) if figures["ci95"] else ""
    return Tile(title, f"{factor_of(figures) or 1:.2f}\N{MULTIPLICATION SIGN}", note + interval)


def changes(rule: Rule) -> list[tuple[str, object, object]]:
    """Each parameter or preset, with SCIP's default and the rule's value."""
    return [
        (f"{name} (a preset)", "default", value)
        if name in presets.PRESETS
        else (name, parameters.defaults()[name], value)
        for name, value in rule.parameters.items()
    ]


def groups(branched_on: Mapping[str, Mapping[str, float]]) -> list[tuple[str, float | None, float]]:
    """Each group of variables, with its share of the default's branchings and of the rule's."""
    default, own = branched_on.get("default", {}), branched_on.get("rule", {})
    names = [name for name in {**own, **default} if max(own.get(name, 0), default.get(name, 0)) >= _SHOWN_SHARE]
    return [(name, default.get(name, 0.0) if default else None, own.get(name, 0.0)) for name in names] if own else []


def ladder(finalists: Plain | None, race: Plain | None, rule: Rule | None) -> list[dict[str, Any]]:
    """From short to long: the search's best formula of each length, and those that were raced against the rule's."""
    rungs: dict[str, dict[str, Any]] = {}
    for before, entry in zip([None, *(steps := finalists["ladder"] if finalists else [])], steps, strict=False):
        bought = before and entry["valid_graded"] - before["valid_graded"]
        rungs[entry["formula"]] = {"graded": entry["valid_graded"], "bought": bought}
    if race and rule and rule.formula and race["rule"]["formula"] == str(rule.formula):
        for each in race.get("challengers", ()):
            other = each.get("rule") or {}
            if other.get("formula") and other | {"formula": race["rule"]["formula"]} == race["rule"]:
                rungs.setdefault(other["formula"], {}).update(speedup=each["speedup"], cases=each["cases"])
    if rungs and rule and rule.formula:
        rungs.setdefault(str(rule.formula), {})["chosen"] = True
    return sorted(
        ({"formula": text, "tokens": len(parse(text)), **own} for text, own in rungs.items()),
        key=lambda rung: rung["tokens"],
    )
