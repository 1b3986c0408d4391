import numpy as np
import pytest

from dso_branch import parse
from dso_branch.data import accuracy
from dso_branch.data.accuracy import Accuracy
from dso_branch.data.samples import Samples

RISING = np.linspace(0, 1, 10, dtype=np.float32)
VALUES = np.stack([RISING, RISING[::-1], RISING[2] == RISING], axis=1)
# The best candidates are 0 at the first node, and 2 and 6 at the second.
SAMPLES = Samples.from_nodes(
    ["slack", "ps_score", "age"], [(VALUES, np.eye(10)[0] + 1), (VALUES, np.eye(10)[2] + np.eye(10)[6] * (1 - 1e-9))]
)


def test_accuracies_as_worked_out_on_paper():
    assert accuracy.of_formula(parse("slack"), SAMPLES) == Accuracy(0, 0.5)
    assert accuracy.of_formula(parse("1"), SAMPLES) == Accuracy(0.5, 1)
    assert accuracy.of_formula(parse("exp(1000 * ps_score) * 0 + slack"), SAMPLES) == Accuracy(0, 1)  # NaN comes last
    chance = accuracy.of_random(SAMPLES)
    assert (chance.top1, chance.top5) == pytest.approx((0.15, (1 / 2 + 7 / 9) / 2))


def test_an_ensemble_goes_by_the_majority_and_then_by_its_first_formula():
    first_node = SAMPLES.take([0])
    assert accuracy.of_ensemble([parse("slack"), parse("ps_score"), parse("1")], first_node).top1 == 1
    assert accuracy.of_ensemble([parse("slack"), parse("ps_score")], first_node).top1 == 0
    assert accuracy.of_ensemble([parse("ps_score"), parse("slack")], first_node).top1 == 1


def test_a_poor_formula_is_said_to_lose():
    report = accuracy.report([parse("slack")], SAMPLES)
    assert set(report["baselines"]) == {"random", "most fractional", "pseudocost"}
    assert report["verdict"] == "The formula loses to the pseudocost baseline, by 50.0 points of top-1 accuracy."


def test_a_feature_that_does_not_change_the_pick_does_not_matter():
    found = accuracy.importances(parse("ps_score + 0 * slack"), SAMPLES)
    assert found["slack"] == 0 < found["ps_score"]
