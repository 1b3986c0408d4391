"""A rule as text for other tools."""

from collections.abc import Callable
from functools import partial

from dso_branch.errors import unknown
from dso_branch.exports import c_plugin, programs, settings_file, typesetting
from dso_branch.runtime.progress import notice_once
from dso_branch.solver.rule import HINTS, Rule


def exported(rule: Rule, form: str, force: bool = False) -> str:
    """Only the parsed formula and checked numbers and names go into it, and no text from the user's file."""
    writers: dict[str, Callable[[Rule], str]] = {
        "c": c_plugin.plugin,
        "set": partial(settings_file.settings_file, force=force),
        "python": programs.numpy_module,
        "latex": typesetting.latex_snippet,
        "sympy": programs.sympy_module,
    }
    if form.lower() not in writers:
        raise unknown("format", form, writers)
    if rule.uses_memory and form.lower() != "latex":
        lacks = [HINTS[hint] for hint in rule.hints] + ["the past_* features"] * rule.formula_reads_memory
        notice_once(
            f"An export has no memory, and so lacks {', and '.join(lacks)}. The rule's verdict does not hold for it. "
            "For the whole rule, use `attach`, an adapter or `dso-branch solve`."
        )
    return writers[form.lower()](rule)
