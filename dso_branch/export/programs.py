"""A formula as a Python module, for NumPy or for SymPy."""

from dso_branch.export.code import Language
from dso_branch.solver.features.catalogue import GROUP_OF
from dso_branch.solver.rule import Rule

_NUMPY = Language(
    lambda value: f"np.float32({value!r})",
    {
        "abs": "np.abs({})",
        "where": "np.where({}, {}, {})",
        "sqrt": "np.sqrt({})",
        "exp": "np.exp({}, dtype=np.float64).astype(np.float32)",
        "log": "np.log({}, dtype=np.float64).astype(np.float32)",
        "pow": "np.power({}, {}, dtype=np.float64).astype(np.float32)",
    },
)
_SYMPY = Language(
    lambda value: f"sympy.Float({value!r})",
    {"abs": "sympy.Abs({})", "where": "sympy.Piecewise(({1}, {0}), ({2}, True))", "pow": "sympy.Pow({}, {})"}
    | {name: f"sympy.{name}({{}})" for name in ("sqrt", "exp", "log")},
    {"div": "a / b", "log": "sympy.log(sympy.Abs(a))", "min": "sympy.Min(a, b)", "max": "sympy.Max(a, b)"},
)


def numpy_module(rule: Rule) -> str:
    names = rule.formula.features
    listed = "".join(f"    {name!r},  # {GROUP_OF[name].meanings[name]}\n" for name in names)
    scaled = "".join(f"    {name} = scaled(features[{name!r}])\n" for name in names)
    return f'''"""A branching formula. Written by dso-branch export.

`features` maps each name in FEATURES to its unscaled values, one for each {rule.candidates} candidate of a node.
"""

import numpy as np

FEATURES = (
{listed})


def scaled(values):
    values = np.asarray(values, np.float32)
    return (values - values.min()) / (np.ptp(values) or np.float32(1))


{_functions(_NUMPY, rule)}@np.errstate(all="ignore")
def score(features):
{scaled}    return {_NUMPY.expression(rule.formula)}


def choose(features):
    """The candidate to branch on: the first with the highest score. NaN never wins."""
    scores = np.atleast_1d(score(features))
    valid = np.flatnonzero(~np.isnan(scores))
    return int(valid[scores[valid].argmax()]) if len(valid) else 0
'''


def sympy_module(rule: Rule) -> str:
    symbols = "".join(f"{name} = sympy.Symbol({name!r}, nonnegative=True)\n" for name in rule.formula.features)
    return f'''"""A branching formula over features that are scaled to [0, 1]. Written by dso-branch export.

Division and the logarithm lack their protection near 0, which would stand in the way of algebra.
"""

import sympy


{_functions(_SYMPY, rule)}{symbols}
formula = {_SYMPY.expression(rule.formula)}
'''


def _functions(language: Language, rule: Rule) -> str:
    definitions = language.definitions(rule.formula)
    return "".join(f"def {name}({', '.join(names)}):\n    return {body}\n\n\n" for name, names, body in definitions)
