"""A formula as a Python module, for NumPy or for SymPy."""

import re

from dso_branch.errors import UserError
from dso_branch.exports.code import Language
from dso_branch.formula.expression import Formula
from dso_branch.solver.features.catalogue import known_features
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

_TAKEN = re.compile(r"np|sympy|scaled|features|constant|formula|op_.*|part\d+")


def _formula(rule: Rule) -> Formula:
    formula = rule.required_formula("export")
    for name in filter(_TAKEN.fullmatch, formula.features):
        raise UserError(f"The exported module uses the name {name} itself. Rename your feature.")
    return formula


def numpy_module(rule: Rule) -> str:
    formula = _formula(rule)
    names = formula.features
    listed = "".join(f"    {name!r},  # {known_features()[name].meanings[name]}\n" for name in names)
    scaled = "".join(f"    {name} = scaled(features[{name!r}], constant)\n" for name in names)
    *steps, expression = _NUMPY.statements(formula)
    scaled += "".join(f"    {step}\n" for step in steps)
    return f'''"""A branching formula. Written by dso-branch export.

`features` maps each name in FEATURES to its unscaled values, one for each {rule.candidates} candidate of a node.
"""

import numpy as np

FEATURES = (
{listed})


def scaled(values, constant=0):
    """From 0 to 1. Values that are all the same become `constant`."""
    values = np.asarray(values, np.float32)
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full_like(values, constant)


{_functions(_NUMPY, formula)}@np.errstate(all="ignore")
def score(features, constant=0):
{scaled}    return {expression}


def choose(features):
    """The candidate to branch on: the first with the highest score. NaN never wins.

    If all get the same score, features that are the same for all count as 1, so that a product's other factors rank.
    If they still do, the formula prefers none, and the answer is None: let the solver's own rule decide.
    """
    for constant in (0, 1):
        scores = np.atleast_1d(score(features, constant))
        if len(np.unique(scores)) > 1:
            return int(np.argsort(-scores, kind="stable")[0])
    return 0 if any(len(features[name]) == 1 for name in FEATURES) else None
'''


def sympy_module(rule: Rule) -> str:
    formula = _formula(rule)
    symbols = "".join(f"{name} = sympy.Symbol({name!r}, nonnegative=True)\n" for name in formula.features)
    *steps, expression = _SYMPY.statements(formula)
    symbols += "".join(f"{step}\n" for step in steps)
    return f'''"""A branching formula over features that are scaled to [0, 1]. Written by dso-branch export.

Division and the logarithm lack their protection near 0, which would stand in the way of algebra.
"""

import sympy


{_functions(_SYMPY, formula)}{symbols}
formula = {expression}
'''


def _functions(language: Language, formula: Formula) -> str:
    definitions = language.definitions(formula)
    return "".join(f"def {name}({', '.join(names)}):\n    return {body}\n\n\n" for name, names, body in definitions)
