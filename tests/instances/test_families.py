import itertools

import numpy as np
import pytest

from dso_branch import UserError
from dso_branch.instances import cauctions, families, indset
from dso_branch.instances.sources import GeneratedInstance
from tests.support.models import SMALL


def make(family, shape=None, seed=0, stream="train", index=0):
    return families.generate(family, shape or families.dimensions(family), seed, stream, index)


@pytest.mark.parametrize(
    ("family", "sizes"),
    {
        "setcover": [(500, 1000), (1000, 1000), (2000, 1000)],
        "cauctions": [(100, 500), (200, 1000), (300, 1500)],
        "facilities": [(100, 100), (200, 100), (400, 100)],
        "indset": [(750,), (1000,), (1500,)],
    }.items(),
)
def test_published_sizes(family, sizes):
    assert [tuple(families.dimensions(family, size).values()) for size in families.SIZES] == sizes


@pytest.mark.parametrize("family", SMALL)
def test_seeded_and_never_repeated(family):
    keys = list(itertools.product((0, 1), families.STREAMS, (0, 1)))
    texts = [make(family, SMALL[family], *key).lp_text() for key in keys]
    assert len(set(texts)) == len(keys)
    assert make(family, SMALL[family], *keys[-1]).lp_text() == texts[-1]


@pytest.mark.parametrize("family", SMALL)
def test_scip_reads_what_was_generated(family):
    problem = make(family, SMALL[family])
    model = GeneratedInstance(family, SMALL[family], 0, "train", 0).load()
    variables = {variable.name: variable for variable in model.getVars()}
    assert [variables[f"x{j}"].getObj() for j in range(len(variables))] == pytest.approx(problem.costs)
    assert model.getNBinVars() == len(problem.costs) - problem.continuous
    assert {(v.getLbOriginal(), v.getUbOriginal()) for v in variables.values()} == {(0, 1)}
    assert (model.getObjectiveSense() == "maximize") == problem.maximize
    for row, constraint in zip(problem.rows, model.getConss(), strict=True):
        assert model.getValsLinear(constraint) == {f"x{j}": a for j, a in zip(row.columns, row.values, strict=True)}
        assert (model.getRhs if row.sense == "<=" else model.getLhs)(constraint) == row.side


def test_set_cover():
    problem = make("setcover")
    columns = [column for row in problem.rows for column in row.columns]
    assert len(problem.rows) == 500 and len(columns) == 25_000
    assert all(0 < len(row.columns) == len(set(row.columns)) for row in problem.rows)
    assert np.bincount(columns, minlength=1000).min() >= 2
    assert set(problem.costs) == set(range(1, 101))


def test_auction():
    problem = make("cauctions")
    assert len(problem.costs) == 500 and min(problem.costs) >= 0
    assert {bid for row in problem.rows for bid in row.columns} == set(range(500))
    dummies = [row.columns for row in problem.rows[100:]]
    assert dummies and all(3 <= len(bids) <= 6 and bids == list(range(bids[0], bids[-1] + 1)) for bids in dummies)


def test_bundles_grow_with_probability_seven_tenths():
    rng, resale = np.random.default_rng(0), np.full(60, 100.0)
    sizes = [len(next(iter(cauctions._bidder(rng, resale, np.ones((60, 60)), 1)))) for _ in range(1000)]
    assert np.mean(sizes) == pytest.approx(1 / 0.3, abs=0.2)  # 0.65 would give 2.86


def test_the_next_item_is_compatible_with_the_true_bundle():
    compatibility = np.zeros((6, 6))
    compatibility[:2, 2] = compatibility[3:5, 5] = 1
    assert cauctions.next_item(np.random.default_rng(0), [3, 4], np.ones(6), compatibility) == 5


def test_facilities():
    problem = make("facilities", {"customers": 30, "sites": 20})
    assert (len(problem.costs), problem.continuous, len(problem.rows)) == (620, 600, 30 + 20 + 1 + 600)
    total = problem.rows[50]
    assert 5 * total.side - 20 <= sum(total.values) <= 5 * total.side
    assert sum(problem.rows[30].values[:-1]) == total.side
    assert all(316 <= cost <= 1481 and cost == int(cost) for cost in problem.costs[600:])


def test_independent_set_rows_are_exactly_the_edges():
    neighbours = indset.graph(np.random.default_rng(5), 200)
    edges = {(a, b) for a, others in enumerate(neighbours) for b in others if a < b}
    rows = indset.generate(np.random.default_rng(5), 200).rows
    assert len(edges) == 4 * 196
    assert sorted(pair for row in rows for pair in itertools.combinations(row.columns, 2)) == sorted(edges)
    assert any(len(row.columns) > 2 for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("setcovr",), "Did you mean 'setcover'"),
        (("indset", "meduim"), "Did you mean 'medium'"),
        (("indset", "easy", {"node": 9}), "Did you mean 'nodes'"),
        (("setcover", "easy", {"rows": 5}), "at least 40 rows"),
    ],
)
def test_refuses(arguments, message):
    with pytest.raises(UserError, match=message):
        families.dimensions(*arguments)
