import numpy as np
import pytest

from dso_branch.formula.simplification import essential, pruned
from dso_branch.reports.preferences import preference
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.rule import parse


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("sqrt(slack * age)", "slack * age"),
        ("exp(slack - age) * 3 + 0.2", "slack - age"),
        ("sqrt(sqrt(slack + age + 5))", "slack + age"),
        ("2 * slack * age", "slack * age"),
        ("slack + (age - age)", "slack"),
        ("slack * slack", "slack"),
        # The root takes a size, a factor may turn the order round, and a small term breaks ties.
        *((each, each) for each in ("sqrt(slack - age)", "(-2) * slack", "nnzrs + 0.001 * age", "(slack + 2) * age")),
    ],
)
def test_only_what_cannot_change_a_ranking_is_dropped(text, left):
    assert essential(parse(text)) == parse(left)


def test_pruning_drops_the_weakest_term_first():
    steps = pruned(parse("0.05 * age + (slack * nnzrs + 0.3 * coefs)"))
    assert steps[0] == parse("slack * nnzrs + 0.3 * coefs") and parse("slack * nnzrs") in steps
    assert (np.diff([*map(len, steps)]) < 0).all()


def test_the_sentence_has_each_features_direction_and_the_strongest_first():
    assert preference(parse("slack - 3 * nnzrs + 0.001 * age")) == (
        "It prefers variables that appear in few rows, and are far from a whole number."
    )
    assert preference(parse("ps_up * ps_down")) == "It prefers variables that have high pseudocosts."
    assert preference(parse("slack - slack")).startswith("None of its features")


def test_every_feature_has_words_for_both_directions():
    assert all(preference(parse(name)) != preference(parse(f"1 - {name}")) for name in FEATURES)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("(2 - nnzrs + 2) * age", "(4 - nnzrs) * age"),
        ("(slack + age + 0.5 - slack) * nnzrs", "(age + 0.5) * nnzrs"),
        ("0.5 * (slack * 5) * age + nnzrs", "slack * age * 2.5 + nnzrs"),
        ("(ps_score + sqrt(0.1)) * slack", "(ps_score + 0.32) * slack"),
        ("(ps_score + 2.0000002) * slack", "(ps_score + 2) * slack"),
    ],
)
def test_constants_are_folded_and_rounded_and_opposite_terms_cancel(text, left):
    assert essential(parse(text)) == parse(left)
