"""A rule as text for other tools."""

from collections.abc import Sequence
from pathlib import Path

from dso_branch.commands.given import deployed
from dso_branch.errors import UserError
from dso_branch.exports import exported
from dso_branch.runtime import storage
from dso_branch.settings.loading import Layer
from dso_branch.solver.advice import KEEP, for_user
from dso_branch.solver.rule_files import Given


def export_rule(given: Given, form: str, layers: Sequence[Layer], out: Path | None, force: bool = False) -> str:
    rule = deployed(given, layers)
    if form.lower() == "c":  # the plugin applies whatever it holds, and gives no notices
        if rule.origin.advice == KEEP and not force:
            raise UserError(
                "This rule's verdict is to keep SCIP's default, and a C plugin would apply it in every solve. "
                "To export it all the same, give --force or force=True."
            )
        for_user(rule, given, force=True, safeguard=True)
    text = exported(rule, form, force)
    if out:
        storage.write_generated(out, text, "dso-branch export")
    return text
