import xml.etree.ElementTree as ElementTree

import numpy as np
import pyscipopt
import pytest

from dso_branch import parse
from dso_branch.exports import exported
from dso_branch.exports.c_plugin import pieces
from dso_branch.exports.typesetting import latex, mathml
from dso_branch.formula.operators import OPERATORS
from dso_branch.solver.features.catalogue import GROUPS
from dso_branch.solver.parameters import changed_in
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Origin, Rule
from tests.support import plain_formulas

NAMES = ("slack", "age", "ps_score")
EVERY_OPERATOR = (
    "max(slack / age, log(age - 0.5)) - (exp(-2 * slack) - min(age, 0.3)) * pow(sqrt(age - slack), ps_score)"
)


def module(formula, form):
    names = {}
    exec(exported(Rule(formula), form), names)
    return names


def test_the_numpy_function_gives_the_plain_evaluators_values_and_pick():
    rng = np.random.default_rng(0)
    assert set(OPERATORS) <= set(parse(EVERY_OPERATOR + "+ 1").tokens)
    for formula in [parse(EVERY_OPERATOR), *(plain_formulas.random_formula(rng, 4, NAMES) for _ in range(100))]:
        raw = {name: rng.normal(3, 5, 9).astype(np.float32) for name in NAMES}
        scaled = {name: (x - x.min()) / (x.max() - x.min()) for name, x in raw.items()}
        expected = [plain_formulas.value(formula, {name: x[k] for name, x in scaled.items()}) for k in range(9)]
        found = module(formula, "python")
        np.testing.assert_array_equal(found["score"](raw), expected)
        assert found["choose"](raw) == plain_formulas.pick(expected) or len(np.unique(expected)) == 1


def test_the_numpy_function_ranks_past_a_constant_factor_and_declines_on_a_tie():
    choose = module(parse("slack * age"), "python")["choose"]
    assert choose({"slack": [0.1, 0.4, 0.2], "age": [3, 3, 3]}) == 1
    assert choose({"slack": [0.4, 0.4], "age": [3, 3]}) is None


@pytest.mark.parametrize(("text", "value"), [("1 / " * 400 + "slack", 2), ("slack + " * 990 + "1", 496)], ids="/+")
def test_the_longest_formulas_compile(text, value):
    assert module(parse(text), "python")["score"]({"slack": [0, 1, 2]})[1] == value
    found = module(parse(text), "sympy")
    assert float(found["formula"].subs(found["slack"], 0.5)) == pytest.approx(value)


def test_scip_reads_from_the_set_file_what_attach_sets(tmp_path):
    carried = {"heuristics": "fast", "separating": "off", "conflict/enable": False, "branching/scorefunc": "s"}
    rule = Rule(parse("slack"), parameters=carried | {"branching/relpscost/sbiterquot": 0.1})
    (tmp_path / "rule.set").write_text(text := exported(rule, "set", force=True))
    read, attached = pyscipopt.Model(), pyscipopt.Model()
    read.readParams(str(tmp_path / "rule.set"))
    branching_rule.attach(attached, rule)
    assert changed_in(read) == changed_in(attached) != {} and "formula" in text.partition("\n\n")[0]


def test_the_sympy_expression_gives_the_plain_evaluators_values():
    formula = parse(EVERY_OPERATOR)
    found = module(formula, "sympy")
    for row in ([0.25, 0.75, 0.5], [1, 0.25, 0.125], [0, 0.625, 1]):
        point = dict(zip(NAMES, np.float32(row), strict=True))
        value = found["formula"].subs({found[name]: float(x) for name, x in point.items()})
        assert float(value) == pytest.approx(plain_formulas.value(formula, point), rel=1e-5)


def test_typesetting():
    assert latex(parse("(slack - (age - 5e-5)) * -2 + ps_score / (age + 1)")) == (
        r"\left(\mathit{slack} - \left(\mathit{age} - 5 \times 10^{-5}\right)\right) \cdot \left(-2\right)"
        r" + \frac{\mathit{ps\_score}}{\mathit{age} + 1}"
    )
    text = mathml(parse("slack - (age + 1) + (age - 2) * slack")).replace("<wbr>", "")
    page = ElementTree.fromstring("<p>" + text.replace("&minus;", "-").replace("&sdot;", "*") + "</p>")
    assert len(page) == 3 and "".join(page.itertext()) == "slack-(age+1)+(age-2)*slack"

    from matplotlib.mathtext import MathTextParser

    assert MathTextParser("path").parse(f"${latex(parse(EVERY_OPERATOR))}$").width > 0


def test_every_group_has_a_c_twin_and_a_plugin_holds_only_its_own():
    assert {group.name for group in GROUPS} <= pieces().keys()
    text = exported(Rule(parse("slack * cdeg_max_ratio"), origin=Origin(verdict="*/ system(1); /*")), "c")
    held = {group.name for group in GROUPS if f"SCIP_RETCODE {group.name}(" in text}
    assert held == {"fractionality", "degrees", "root_degrees"} and "system" not in text and "look_ahead" not in text
