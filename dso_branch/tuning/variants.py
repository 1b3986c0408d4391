"""The neighbours of a rule: other deployments to race, and a space of numbers for an optimiser."""

from dataclasses import replace

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, constant
from dso_branch.solver.rule import LARGEST, Rule

_BLENDED = ("ps_score", "frac_product")
"""Imitation undervalues what pays over a whole tree, so the tuner may add these to any formula."""
_MOST_CONSTANTS = 4
_NEGLIGIBLE = 0.03


def deployments(rule: Rule) -> list[Rule]:
    """The rule, and then variants that each pull one lever, the most promising first."""
    deep = rule.deployed(max_depth=-1)
    variants = [
        deep,
        replace(deep, formula=blended(rule.required_formula("tune"), "ps_score", 0.4)),
        deep.deployed(first_child="up"),
        deep.deployed(lookahead=4, lookahead_depth=3),
        deep.deployed(first_child="down"),
        deep.deployed(lookahead=3, lookahead_depth=10),
        deep.deployed(lookahead=12, lookahead_depth=1),
        deep.deployed(max_nodes=1000),
        rule.deployed(max_depth=8),
    ]
    return list(dict.fromkeys([rule, *variants]))


def blended(formula: Formula, feature: str, share: float) -> Formula:
    """Add a feature with a weight of `share` times the formula's own spread."""
    if abs(share) < _NEGLIGIBLE:
        return formula
    rng = np.random.default_rng(0)
    columns = {name: rng.random(256, np.float32) for name in formula.features}
    values = evaluate(formula, columns.__getitem__, 256)
    values = values[np.isfinite(values)].astype(float)
    spread = np.ptp(np.quantile(values, [0.02, 0.98])) if len(values) else 0.0
    weight = _rounded(abs(share) * (spread or 1.0))
    return Formula(("add" if share > 0 else "sub", *formula.tokens, "mul", weight, feature))


class Space:
    """Vectors around 0, which is the rule itself. A step of 1 is a large change."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.tokens, own = rule, rule.required_formula("tune").tokens, rule.deployment
        self.places = [i for i, token in enumerate(self.tokens) if isinstance(token, float)][-_MOST_CONSTANTS:]
        limits = {"max_depth": own.max_depth > 0, "max_nodes": own.max_nodes > 0}
        limits |= dict.fromkeys(("lookahead", "lookahead_depth"), own.lookahead > 1)
        self.limits = [name for name, in_use in limits.items() if in_use]
        self.size = len(self.places) + len(self.limits) + len(_BLENDED)

    def at(self, point: np.ndarray) -> Rule:
        steps, tokens = iter(np.clip(point, -4, 4).tolist()), list(self.tokens)
        for place in self.places:
            if step := next(steps):
                tokens[place] = _rounded(float(tokens[place]) * np.exp(step))
        scaled = {
            name: (getattr(self.rule.deployment, name) + 1) * np.exp(0.7 * next(steps)) - 1 for name in self.limits
        }
        formula = Formula(tuple(tokens))
        for feature in _BLENDED:
            formula = blended(formula, feature, 0.4 * next(steps))
        limits = {name: int(np.clip(round(value), 0, LARGEST)) for name, value in scaled.items()}
        return replace(self.rule, formula=formula).deployed(**limits)


def _rounded(value: float) -> float:
    return constant(float(np.clip(float(f"{value:.2g}"), -1e38, 1e38)))
