from functools import partial

import numpy as np
import pytest
import torch

from dso_branch import UserError, parse
from dso_branch.data.samples import Samples
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.ensemble import fused, tensors
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.ensemble.interface import GRADES
from dso_branch.search.ensemble.shortlists import ShortlistEnsemble
from dso_branch.search.ensemble.tensors import TorchEnsemble
from tests.support import plain_formulas as plain


@pytest.fixture(params=["fused", "fused in threads and small blocks", "torch", "torch in chunks", "scatter", "cuda"])
def make(request, monkeypatch):
    kind = request.param
    if kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if kind == "scatter":
        pytest.importorskip("torch_scatter", reason="torch-scatter is not installed")
    else:
        monkeypatch.setattr(tensors, "torch_scatter", None)
    if "small blocks" in kind:
        monkeypatch.setattr(fused, "_BLOCK_BYTES", 1)
    if "fused" in kind:
        return partial(FusedEnsemble, threads=3 if "threads" in kind else 1)
    return partial(
        TorchEnsemble, device="cuda" if kind == "cuda" else "cpu", chunk_values=9000 if "chunks" in kind else 2**24
    )


def encoded(formulas):
    vocabulary = Vocabulary.of(formulas)
    return vocabulary, vocabulary.encode(formulas)


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    samples = plain.random_samples(rng, 37, sizes=(1, 70))
    formulas = [plain.random_formula(rng, int(rng.integers(5))) for _ in range(80)]
    return samples, formulas, np.array([plain.picks(formula, samples) for formula in formulas])


def test_picks_and_totals_equal_the_plain_implementation(make, case):
    samples, formulas, expected = case
    ensemble = make(samples)
    np.testing.assert_array_equal(ensemble.picks(*encoded(formulas)), expected)
    best = np.array([samples.node(i)[1].max() for i in range(len(samples))])
    shares = samples.scores[samples.offsets[:-1] + expected] / best
    totals = ensemble.totals(*encoded(formulas))
    np.testing.assert_array_equal(totals.hits, (shares == 1).sum(axis=1))
    np.testing.assert_allclose(totals.grades / GRADES, np.sqrt(shares).sum(axis=1), atol=1e-3)


@pytest.mark.parametrize(
    "operators",
    [pytest.param(("add", "sub", "mul"), marks=pytest.mark.slow), (*plain.BINARY, *plain.UNARY)],
    ids=["paper", "all"],
)
def test_many_deep_formulas_pick_as_the_fused_kernel_does(make, operators):
    rng = np.random.default_rng(1)
    samples = plain.random_samples(rng, 50, coarse=False)
    batch = encoded([plain.random_formula(rng, 6, operators=operators) for _ in range(150)])
    ensemble, expected = make(samples), FusedEnsemble(samples).picks(*batch)
    for _ in range(2):  # the fused kernel tries each of its two paths in turn
        np.testing.assert_array_equal(ensemble.picks(*batch), expected)


def test_the_first_maximum_wins_and_nan_never_does(make):
    nan, inf = np.nan, np.inf
    cases = [([1, 3, 3], 1), ([nan, -inf, -inf], 1), ([nan, nan], 0), ([5, nan, inf, inf], 2), ([-0.0, 0.0], 0)]
    cases += [([nan] * 40 + [-inf, -inf], 40), ([2] + [1] * 40 + [2], 0), ([nan] * 40, 0)]
    nodes = [(np.array(scores, np.float32)[:, None], np.ones(len(scores))) for scores, _ in cases]
    picks = make(Samples.from_nodes(["slack"], nodes)).picks(*encoded([parse("slack")]))
    assert picks[0].tolist() == [index for _, index in cases]


def test_a_missing_feature_is_named(make, case):
    with pytest.raises(UserError, match="lack the feature 'ps_up'"):
        make(case[0]).totals(*encoded([parse("ps_up")]))


@pytest.mark.parametrize("length", [1, 3, 40])
def test_a_shortlist_earns_the_best_label_on_it(length):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 37, 70)
    nodes = [(np.float32(rng.integers(0, 6, (size, 2)) / 5), rng.random(size)) for size in sizes]
    samples = Samples.from_nodes(("slack", "age"), nodes)
    plain = {"slack": lambda x: x[:, 0], "slack - age": lambda x: x[:, 0] - x[:, 1], "0 - age": lambda x: -x[:, 1]}
    totals = ShortlistEnsemble(samples, length).totals(*encoded([*map(parse, plain)]))
    for at, formula in enumerate(plain.values()):
        best = np.array([y[np.argsort(-formula(x), kind="stable")[:length]].max() / y.max() for x, y in nodes])
        assert totals.hits[at] == (best == 1).sum()
        assert totals.grades[at] / GRADES == pytest.approx(np.sqrt(best).sum(), abs=1e-3)
