"""A rule's SCIP parameters as a settings file, for the stock `scip` program and for tools that pass it options."""

from dso_branch.runtime.progress import listed, notice_once
from dso_branch.solver import presets
from dso_branch.solver.rule import Rule


def settings_file(rule: Rule) -> str:
    """Presets are written out, since many tools take only `name = value`."""
    if not rule.parameters:
        notice_once("This rule sets no SCIP parameter, so the file changes nothing. Train one with --tune-scip.")
    elif rule.formula:
        notice_once("The file holds the rule's parameters, and not its formula. For both, use attach or --format c.")
    lines = [
        "# Written by dso-branch export. Use it as in: scip -s THIS_FILE -f MODEL",
        "# It holds the rule's SCIP parameters, and not the formula: with it alone, SCIP's own rule branches.",
        f"# In short: {listed(rule.parameters) or 'no change'}"[:1000],
    ]
    for name, value in presets.expanded(rule.parameters).items():
        lines.append(f"{name} = {str(value).upper() if isinstance(value, bool) else value}")
    return "\n".join(lines) + "\n"
