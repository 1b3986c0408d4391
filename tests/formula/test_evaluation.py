import math

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.machine import TILE, run_tile
from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.program import compiler_for
from dso_branch.formula.simplification import shortenings
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.native import kernel
from tests.support import plain_formulas as plain


@kernel
def run(code, columns, stack, out, masked):
    run_tile(code.ctypes.data, columns.ctypes.data, 4 * columns.shape[1], stack.ctypes.data, out.ctypes.data, masked)


def natively(formula, columns):
    vocabulary = Vocabulary.of([formula])
    code, _, depth = compiler_for(vocabulary, plain.NAMES)(vocabulary.encode([formula]))
    stack, (out, masked_out) = np.full((depth + 1, TILE), 7, np.float32), np.empty((2, TILE), np.float32)
    run(code, columns, stack, out, False)
    run(code, columns, stack, masked_out, True)
    np.testing.assert_array_equal(masked_out, out)
    assert (stack[depth] == 7).all(), "the program used more stack than it declared"
    return out


def test_the_plain_implementation_knows_every_operator():
    assert {*plain.BINARY, *plain.UNARY} == set(OPERATORS)


def test_native_numpy_and_plain_evaluation_agree_to_the_bit():
    rng = np.random.default_rng(0)
    columns = rng.random((len(plain.NAMES), TILE), np.float32) * (rng.random((len(plain.NAMES), TILE)) < 0.8)
    for _ in range(400):
        formula = plain.random_formula(rng, depth=int(rng.integers(6)))
        found = natively(formula, columns)
        np.testing.assert_array_equal(found, evaluate(formula, lambda name: columns[plain.NAMES.index(name)], TILE))
        expected = [plain.value(formula, dict(zip(plain.NAMES, row, strict=True))) for row in columns.T[:12]]
        np.testing.assert_array_equal(found[:12], expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 / slack", 3 * 2**20),
        ("log(slack)", -20 * math.log(2)),
        ("log(slack - 1)", 0),
        ("pow(slack - 4, 0.5)", 2),
        ("sqrt(slack - 9)", 3),
        ("exp(100 + slack)", math.inf),
        ("(slack + 1 + 1e8) - 1e8", 0),  # float32, in the order written
        ("(slack + 4097) * 4097 - 16785408", 0),  # a fused multiply-add would give 1
    ],
)
def test_values_at_the_edges(text, expected):
    assert natively(parse(text), np.zeros((len(plain.NAMES), TILE), np.float32))[0] == np.float32(expected)


def test_shortenings_drop_parts_and_fold_constants():
    found = [str(formula) for formula in shortenings(parse("2 * 5 * slack + age"))]
    assert {"age", "slack", "slack + age", "10 * slack + age"} <= set(found)
    assert "2 * 5" not in found and len(parse(found[0])) == 1
