import pytest

from dso_branch.evaluation.objective import OBJECTIVES, TIME
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.tuning import calibration
from dso_branch.tuning.track import Track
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


def test_a_rule_gets_the_sizes_and_the_work_of_its_solves_and_a_resume_repeats_none(tmp_path):
    rule = rule_of("frac_product", parameters={"heuristics": "off"})
    with open_pool(1) as pool:
        found = calibration.calibrate(Track(tmp_path, case, pool, 0), rule, 60, TIME)
        stored = sorted(tmp_path.rglob("*.json"))
        assert calibration.calibrate(Track(tmp_path, case, pool, 0), rule, 60, TIME) == found
        by_gap = calibration.calibrate(Track(tmp_path / "gap", case, pool, 0), rule, 60, OBJECTIVES["gap"])
    works = sorted(solve_all(case(number), [rule])[0].outcome.work for number in range(4))
    assert (found.variables, found.usual_work) == ((100, 103), works[1]) and found.max_work >= 3 * works[1]
    assert sorted(tmp_path.rglob("*.json")) == stored and (by_gap.variables, by_gap.max_work) == ((100, 103), None)


def test_the_settings_file_gets_the_parameters_that_did_best_without_a_formula(tmp_path):
    def stopped_early(number):
        return Case(case(number).instance, 0, {"limits/nodes": 1, "presolving/maxrounds": 0}, 60)

    tried = [{"heuristics": "off", "separating": "off"}, {"heuristics": "fast", "separating": "off"}]
    with open_pool(1) as pool:
        best = calibration.best_without_formula(Track(tmp_path, stopped_early, pool, 0), tried, 60, OBJECTIVES["gap"])
    assert best == tried[1]
