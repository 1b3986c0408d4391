import pytest

from dso_branch.data.source import load_sources
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.jobs.cases import case_stream
from dso_branch.solver.rule import Rule, parse
from dso_branch.tuning.journal import Heat, write_heat
from dso_branch.tuning.measure import Measure
from dso_branch.tuning.pace import Pace
from dso_branch.tuning.race import Timing
from dso_branch.tuning.tuner import Tuner
from dso_branch.workers import open_pool
from tests.support.small_runs import TINY

RULES = [Rule(parse(f"slack + {weight} * ps_score")) for weight in range(10)]
ROOT = Outcome("unknown", 0.0)


def heat(stage, entrants, outcomes, at=300.0, root=ROOT):
    return Heat(stage, round(at), f"m{at}", entrants, [], [Solve(outcome, root) for outcome in outcomes], at)


def played_back(folder, heats, rules=RULES):
    """The last heat is one of the last stage, so that nothing runs."""
    for number, each in enumerate([*heats, heat("playoff", [], [], 1000.0)]):
        write_heat(folder, number, each)
    settings, sources = load_sources(["cauctions"], TINY, {"tune.seconds": 1000})
    with open_pool(1, None) as pool:
        tuner = Tuner(folder, case_stream(sources, "valid", 10), settings.tune, pool)
        return tuner.tune(rules, 0), tuner.record


@pytest.mark.parametrize(("seconds", "entrants"), [(0.01, 11), (10, 4), (60, 1)])
def test_the_field_is_as_large_as_the_first_heat_says_that_the_budget_allows(tmp_path, seconds, entrants):
    """With solves of 10 s, the check keeps 240 of 1,000 s. The race has 40% of the 460 left: four heats of four."""
    best, record = played_back(tmp_path, [heat("timing", [RULES[0], Rule()], [Outcome("optimal", seconds)] * 2)])
    assert best == RULES[0] and len(record["formulas"]) == entrants and not record["compared"]


@pytest.mark.parametrize(("shares", "heats"), [((0.01, 0.02, 0.03, 0.04), 3), ((0.01, 0.3, 0.4), 2), ((0.3, 0.6), 1)])
def test_one_quick_model_does_not_size_the_races(shares, heats):
    timing, proposals = Timing(RULES[:2]), []
    for spent in shares:
        proposals.append(timing.propose())
        timing.record(heat("timing", RULES[:2], [Outcome("optimal", 1.0)] * 2), Measure(), spent)
    assert sum(each is not None for each in proposals) == heats


def test_where_no_solve_finishes_the_smaller_gap_wins(tmp_path):
    def stopped(*gaps):
        return [Outcome("timelimit", 20.0, objective=1 + gap, bound=1.0, gap=gap) for gap in gaps]

    heats = [heat("timing", [RULES[0], Rule()], stopped(0.2, 0.2), 40.0)]
    heats += [heat("formulas", RULES[:3], stopped(0.3 * k, 0.1 * k, 0.2 * k), 40.0 + 60 * k) for k in range(1, 5)]
    best, record = played_back(tmp_path, heats)
    assert best == RULES[1] and record["compared"]


def test_the_limit_follows_the_solves_that_were_seen():
    def limit(*outcomes, root=ROOT):
        return Pace([heat("timing", RULES[:2], outcomes, root=root)], 1000, None).limit

    assert limit(Outcome("optimal", 1.0), Outcome("optimal", 2.0)) == 50  # a twentieth of the budget
    assert limit(Outcome("optimal", 70.0), Outcome("optimal", 90.0)) == 210
    assert limit(Outcome("timelimit", 125.0), root=None) == 250  # the root did not end, so it gets twice as long
