"""Short ways to write a rule, and to solve by one."""

from dso_branch import parse
from dso_branch.evaluation.solving import solve_all
from dso_branch.solver.rule import Deployment, Rule


def rule_of(text, candidates="fractional", parameters=(), **deployment):
    return Rule(parse(text), candidates, Deployment(**deployment), dict(parameters))


def outcome(case, rule):
    return solve_all(case, [rule])[0].outcome
