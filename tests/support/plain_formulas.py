"""Formulas the slow and obvious way, and made-up samples to run them on."""

import math

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.expression import Formula

F32 = np.float32
TINY = F32(2.0**-20)
BINARY = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / (TINY if abs(b) < TINY else b),
    "pow": lambda a, b: F32(np.float64(abs(a)) ** np.float64(b)),
    "min": lambda a, b: a if a < b else b,
    "max": lambda a, b: a if a > b else b,
}
UNARY = {
    "exp": lambda a: F32(np.exp(np.float64(a))),
    "log": lambda a: F32(math.log(TINY if abs(a) < TINY else abs(a))),
    "sqrt": lambda a: F32(math.sqrt(abs(a))),
}
NAMES = ("slack", "ps_score", "coefs", "age", "nnzrs", "basis_gain")


def value(formula, row):
    """One candidate's score, given its features by name."""
    tokens = iter(formula.tokens)

    def read():
        token = next(tokens)
        if token in BINARY:
            return BINARY[token](read(), read())
        if token in UNARY:
            return UNARY[token](read())
        return F32(row[token] if isinstance(token, str) else token)

    with np.errstate(all="ignore"):
        return read()


def pick(scores):
    numbers = [score for score in scores if not math.isnan(score)]
    return list(scores).index(max(numbers)) if numbers else 0


def picks(formula, samples):
    nodes = (samples.node(i)[0] for i in range(len(samples)))
    return [pick([value(formula, dict(zip(samples.features, row, strict=True))) for row in node]) for node in nodes]


def random_formula(rng, depth=4, names=NAMES, operators=(*BINARY, *UNARY), constants=(0.0, 0.5, -2.0, 10.0, 3e38)):
    def tree(depth):
        if depth == 0 or rng.random() < 0.15:
            return [float(rng.choice(constants)) if rng.random() < 0.25 else str(rng.choice(names))]
        operator = str(rng.choice(operators))
        return [operator, *tree(depth - 1), *(tree(depth - 1) if operator in BINARY else ())]

    return Formula(tuple(tree(depth)))


def random_samples(rng, count, sizes=(1, 40), names=NAMES, expert=None, coarse=True):
    """Scaled samples. Coarse values make for many ties. `expert` maps a node's features by name to its scores."""
    nodes = []
    for size in rng.integers(*sizes, count):
        values = rng.random((size, len(names)), F32)
        nodes.append(((values * 4).round() if coarse else values, rng.integers(1, 5, size) * 0.3))
    samples = Samples.from_nodes(names, nodes).scaled()
    if expert:
        samples.scores[:] = expert(dict(zip(names, samples.values.T.astype(float), strict=True)))
    return samples
