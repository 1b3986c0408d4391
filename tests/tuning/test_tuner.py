import pytest

from dso_branch.evaluation.solving import Outcome
from dso_branch.jobs.cases import case_stream
from dso_branch.settings.loading import load_sources
from dso_branch.solver.rule import Rule, parse
from dso_branch.tuning import journal
from dso_branch.tuning.heats import Lap
from dso_branch.tuning.tuner import Tuner
from dso_branch.workers import open_pool
from tests.support.small_runs import TINY

RULES = [Rule(parse(f"slack + {weight} * ps_score")) for weight in range(10)]


@pytest.mark.parametrize(("lap_seconds", "entrants"), [(0.01, 14), (10, 5), (60, 1)])
def test_the_field_is_as_large_as_the_first_heat_says_that_the_budget_allows(tmp_path, lap_seconds, entrants):
    """With laps of 10 s, the check keeps 200 of 1,000 s. The race has 40% of the 500 left: four heats of five."""
    laps = [Lap(Outcome("optimal", lap_seconds))] * 2
    journal.write_heat(tmp_path, journal.Heat("timing", 0, "a", [RULES[0], None], [], Outcome("unknown"), laps, 300.0))
    journal.write_heat(tmp_path, journal.Heat("playoff", 1, "b", [], [], None, [], 1000.0))  # so that nothing runs
    settings, sources = load_sources(["cauctions"], TINY, {"tune.seconds": 1000})
    with open_pool(1, None) as pool:
        tuner = Tuner(tmp_path, case_stream(sources, "valid", 10), settings.tune, pool)
        assert tuner.tune(RULES, 0) == RULES[0]
    assert len(tuner.record["formulas"]) == entrants
