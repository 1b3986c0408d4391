"""The rule that a user names, under the settings that come with it."""

from collections.abc import Sequence
from dataclasses import replace

from dso_branch.settings.loading import Layer, load_settings
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import Given, load_rule


def deployed(given: Given, layers: Sequence[Layer]) -> Rule:
    """The rule as it says itself, but for what the layers set of its deployment and its candidates."""
    rule = load_rule(given)
    settings = load_settings(None, *layers, {"tune.scip": False})
    if rule.formula is None:
        return rule
    if "candidates" in settings.collect.model_fields_set:
        rule = replace(rule, candidates=settings.collect.candidates)
    return rule.deployed(**settings.rule.model_dump(exclude_unset=True))
