import pytest

from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.tuning import calibration
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Runner
from dso_branch.workers import open_pool
from tests.support.rules import rule_of
from tests.support.small_runs import FEW_CUTS


def took(seconds, status="optimal"):
    return Outcome(status, seconds, lp_iterations=100 * seconds)


OWN = dict(enumerate([took(8), took(10), took(10), took(19), took(20), took(90), took(100, "timelimit")]))


@pytest.mark.parametrize(
    ("defaults", "limit"),
    [
        ({5: took(25), 6: took(30)}, 3000),  # three times the usual work, at least
        ({5: took(90, "timelimit"), 6: took(200)}, 11_640),  # 0.582 of the work of 200 s
        ({5: took(90, "timelimit"), 6: took(999, "timelimit")}, 100_000),  # the default is no way out
        ({}, 100_000),
    ],
)
def test_the_work_limit_is_low_only_where_the_default_is_quicker_on_the_hard_cases(defaults, limit):
    assert calibration.usual_work(OWN) == 1000 and calibration.work_limit(OWN, defaults) == limit


def case(number):
    return Case(
        GeneratedInstance("cauctions", {"items": 30, "bids": 100 + number}, 0, "valid", number), 0, FEW_CUTS, 60
    )


def test_a_rule_gets_the_sizes_and_the_work_of_its_solves_and_none_is_repeated(tmp_path):
    def calibrated(by_time):
        return calibration.calibrate(Runner(History(tmp_path, str), case, pool, lambda: 0), rule, 60, 600, by_time)

    rule = rule_of("frac_product", parameters={"heuristics": "off"})
    with open_pool(1) as pool:
        found, stored = calibrated(True), sorted(tmp_path.iterdir())
        assert calibrated(True) == found
        by_gap = calibrated(False)
    works = sorted(solve_all(case(number), [rule])[0].outcome.work for number in range(4))
    assert (found.variables, found.usual_work) == ((100, 103), works[1]) and found.max_work >= 3 * works[1]
    assert sorted(tmp_path.iterdir()) == stored and (by_gap.variables, by_gap.max_work) == ((100, 103), None)
