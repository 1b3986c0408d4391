"""SCIP parameters as a settings file, for the stock `scip` program and for tools that pass it options."""

from dso_branch.runtime.progress import listed, notice_once
from dso_branch.solver import advice, presets
from dso_branch.solver.rule import Rule


def settings_file(rule: Rule, force: bool = False) -> str:
    """Presets are written out, since many tools take only `name = value`.

    A file has no safeguard to keep the heuristics until there is a solution. So only `force` lets it weaken them.
    """
    best = advice.stock_parameters(rule.noting(advice=None) if force else rule)
    if not rule.parameters:
        notice_once("This rule sets no SCIP parameter, so the file changes nothing. Train one with --tune-scip.")
    elif not best:
        notice_once("With SCIP's own branching, nothing is known to beat its defaults, so the file changes nothing.")
    elif rule.formula:
        notice_once("The file holds the best parameters without the formula. For both, use attach or --format c.")
    left_out = "no formula, memory or safeguard"
    if presets.weakened_heuristics(best) and force:
        notice_once("The file weakens heuristics and has no safeguard, so a solve at its limit may have no solution.")
    elif presets.weakened_heuristics(best):
        best, left_out = presets.without_weakened_heuristics(best), "no formula, memory or weakened heuristics"
        notice_once(
            "The file leaves out the rule's heuristics: with no safeguard, they could leave a solve at its limit "
            "without a solution. So it may gain less than was measured. --force or force=True keeps them."
        )
    lines = [
        "# Written by dso-branch export. Use it as in: scip -s THIS_FILE -f MODEL",
        f"# It holds the best SCIP parameters for SCIP's own branching, and {left_out}.",
        f"# In short: {listed(best) or 'no change'}"[:1000],
    ]
    for name, value in presets.expanded(best).items():
        lines.append(f"{name} = {str(value).upper() if isinstance(value, bool) else value}")
    return "\n".join(lines) + "\n"
