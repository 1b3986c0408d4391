"""A rule as text for other tools."""

from collections.abc import Sequence
from pathlib import Path

from dso_branch.exports import exported
from dso_branch.jobs.given import deployed
from dso_branch.runtime import storage
from dso_branch.settings.loading import Layer
from dso_branch.solver.advice import for_user
from dso_branch.solver.rule_files import Given


def export_rule(given: Given, form: str, layers: Sequence[Layer], out: Path | None) -> str:
    text = exported(rule := deployed(given, layers), form)
    if form.lower() == "c":
        for_user(rule, given, force=True, safeguard=True)  # for its notices: the plugin applies whatever it holds
    if out:
        storage.write_generated(out, text, "dso-branch export")
    return text
