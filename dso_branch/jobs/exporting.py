"""A rule as text for other tools."""

from collections.abc import Sequence
from pathlib import Path

from dso_branch.exports import exported
from dso_branch.jobs.given import deployed
from dso_branch.runtime import storage
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule_files import Given


def export_rule(given: Given, form: str, layers: Sequence[Layer], out: Path | None) -> str:
    text = exported(deployed(given, layers), form)
    if out:
        storage.write_generated(out, text, "dso-branch export")
    return text
