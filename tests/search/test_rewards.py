import numpy as np
import pytest

from dso_branch import parse
from dso_branch.data import accuracy
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search import polishing
from dso_branch.search import rewards as rewarding
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.language import choose_vocabulary, feature_cost
from dso_branch.search.rewards import Rewards, describe
from dso_branch.settings.schema import LanguageSettings, RewardSettings
from dso_branch.solver.features.catalogue import GROUP_OF
from tests.support import plain_formulas as plain

SAMPLES = plain.random_samples(
    np.random.default_rng(0), 800, (5, 25), expert=lambda x: x["slack"] + 0.3 * x["age"] + 0.01, coarse=False
)


def rewards_of(formulas, **settings):
    vocabulary = Vocabulary.of(formulas)
    return Rewards(SAMPLES, vocabulary, RewardSettings(**settings), FusedEnsemble), vocabulary.encode(formulas)


def test_the_reward_blends_accuracy_and_subtracts_length_and_cost():
    formula = parse("slack + slack * basis_gain")
    rewards, rows = rewards_of([formula], graded=0.25, length_penalty=0.01, cost_penalty=1e-4)
    shares = SAMPLES.relative_scores[SAMPLES.offsets[:-1] + plain.picks(formula, SAMPLES)]
    cost = GROUP_OF["slack"].cost + GROUP_OF["basis_gain"].cost
    expected = 0.75 * np.mean(shares == 1) + 0.25 * np.sqrt(shares).mean() - 0.05 - 1e-4 * cost
    assert rewards(rows).reward[0] == pytest.approx(expected, abs=1e-5)
    assert feature_cost(["slack", "sol_frac", "basis_gain"]) == cost


def test_equivalent_formulas_are_scored_once():
    texts = ["slack * age + 2", "2 + age * slack", "slack - age", "age - slack", "slack + (age + 2)", "slack + age + 2"]
    rewards, rows = rewards_of([parse(text) for text in texts])
    keys = describe(rewards.vocabulary, rows)[0]
    assert keys[0] == keys[1] and len(set(keys)) == 5
    first = rewards(rows, keep=10)
    assert rewards.evaluations == 5 * len(SAMPLES)
    np.testing.assert_array_equal(rewards(rows, keep=10).reward, first.reward)
    assert rewards.evaluations == 5 * len(SAMPLES)


@pytest.mark.parametrize("slots", [16, 2**18])
def test_caching_and_rejection_save_work_and_keep_the_best(slots, monkeypatch):
    monkeypatch.setattr(rewarding, "_CACHE_SLOTS", slots)
    rng = np.random.default_rng(1)
    formulas = [plain.random_formula(rng, 3) for _ in range(1500)]
    (thrifty, rows), (thorough, _) = rewards_of(formulas), rewards_of(formulas)
    expected = thorough(rows).best(10)
    np.testing.assert_array_equal(thrifty(rows, keep=20).best(10).reward, expected.reward)
    assert thrifty.evaluations < thorough.evaluations / 4
    np.testing.assert_array_equal(thrifty(rows).reward, thorough(rows).reward)


def test_fitting_finds_the_planted_constant():
    start = parse("slack + 0.5 * age")
    fitted = polishing.fit_constants(start, rewards_of([start])[0], np.random.default_rng(0))
    assert fitted == parse("slack + 0.3 * age")
    assert accuracy.of_formula(fitted, SAMPLES).top1 > 0.99 > accuracy.of_formula(start, SAMPLES).top1


def test_simplifying_keeps_every_pick():
    bloated = parse("2 * max(slack + (0.1 + 0.2) * age + (coefs - coefs), -5) + min(nnzrs, 0)")
    simple = polishing.simplify(bloated, [rewards_of([bloated])[0]])
    assert len(simple) == 5 and set(simple.features) == {"slack", "age"}
    assert plain.picks(simple, SAMPLES) == plain.picks(bloated, SAMPLES)


def test_pruning_drops_constant_features_and_dearer_twins():
    samples = SAMPLES.take(range(50))
    samples.column("age")[:] = 0
    samples.column("basis_gain")[:] = samples.column("slack")
    assert choose_vocabulary(LanguageSettings(), samples).features == ("slack", "ps_score", "coefs", "nnzrs")
