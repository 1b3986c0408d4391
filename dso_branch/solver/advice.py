"""What a rule's verdict means for a solve, and what the user is told of it."""

from dataclasses import replace

from dso_branch.formula.expression import Formula
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import presets
from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Advice, Rule, Safeguard
from dso_branch.solver.rule_files import Given, rule_path

USE: Advice = "use it"
NOT_PROVED: Advice = "not proved"
KEEP: Advice = "keep the default"

_FAR = 2
_SHOWN = 1000


def stock_parameters(rule: Rule) -> Parameters:
    """The best that were measured with SCIP's own branching. If none were raced, the rule's, unless it lost."""
    if rule.origin.stock_parameters is not None:
        return presets.checked(rule.origin.stock_parameters)
    return {} if rule.origin.advice == KEEP else rule.parameters


def for_user(rule: Rule, given: Given, force: bool, safeguard: bool) -> Rule:
    """The rule to apply: SCIP's default in place of one that lost its check. A bare formula can have no verdict."""
    advice, verdict = rule.origin.advice, (rule.origin.verdict or "")[:_SHOWN]
    if advice == KEEP and not force:
        notice_once(
            f"The rule is not applied, and SCIP's default solves. {verdict} "
            "To apply it all the same, give --force or force=True."
        )
        return Rule(safeguard=None)
    if rule.origin.caveat:
        notice_once(rule.origin.caveat[:_SHOWN])
    if advice == KEEP:
        notice_once("This rule lost its check against SCIP's default. The verdict in its rule.json says why.")
    elif advice == NOT_PROVED:
        notice_once("This rule's gain is not proved yet. The verdict in its rule.json says what is known.")
    elif advice is None and not isinstance(given, Formula) and rule_path(given):
        notice_once(
            "This rule carries no verdict, so it is not known to help. Try `dso-branch evaluate` on your models."
        )
    return rule if safeguard else replace(rule, safeguard=None)


def warn_of_size(own: Safeguard, variables: int, constraints: int) -> None:
    """The text leaves out the model's own size, so that a program that solves many gets it once."""
    for name, count, known in (("variables", variables, own.variables), ("constraints", constraints, own.constraints)):
        if known and not known[0] / _FAR <= count <= known[1] * _FAR:
            span = f"{known[0]:,}" + (f" to {known[1]:,}" if known[1] > known[0] else "")
            notice_once(
                f"This model is far {'larger' if count > known[1] else 'smaller'} than those that the rule was "
                f"checked on, which have {span} {name}. Its gain may not hold: `dso-branch evaluate` measures it."
            )
            return
