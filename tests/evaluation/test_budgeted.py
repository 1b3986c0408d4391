"""The check under a budget: on real SCIP, and on simulated solves where the right verdict is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.evaluation import budgeted, statistics
from dso_branch.evaluation.budgeted import BudgetedComparison, least_cap
from dso_branch.evaluation.comparison import Comparison, Row
from dso_branch.evaluation.outcome import CAPPED
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.roles import DEFAULT, with_parts
from dso_branch.evaluation.table import cells
from dso_branch.evaluation.verdict import advise
from dso_branch.solver.rule import Rule
from dso_branch.workers import open_pool
from tests.evaluation.test_comparison import case
from tests.evaluation.test_statistics import ENTRANTS, rows_of, solved
from tests.evaluation.test_verdict import EMPTY_HANDED, STOPPED, WIN, deciding

WITH_PARTS = [DEFAULT, *with_parts("ours", Rule(parse("slack"), parameters={"separating": "off"}))]
NAMES = [entrant.name for entrant in WITH_PARTS]


def capped(seconds):
    return replace(EMPTY_HANDED, status=CAPPED, seconds=seconds)


@pytest.fixture(scope="module")
def pool():
    with open_pool(2) as pool:
        yield pool


def test_the_verdict_comes_first_then_the_parts_and_then_the_full_gain(tmp_path, pool, monkeypatch):
    def opened():
        return BudgetedComparison(tmp_path, WITH_PARTS, [case(0), case(1), case(2)], lambda at: 0.0)

    def statuses(comparison):
        return [[outcome.status for outcome in row.outcomes.values()] for row in comparison.rows()]

    monkeypatch.setattr(budgeted, "least_cap", lambda seconds: 1e-6)
    comparison = opened()
    comparison.run(pool)
    assert statuses(comparison) == statuses(opened()) == [[CAPPED, "optimal"]] * 3
    assert Comparison(tmp_path, [WITH_PARTS[0], WITH_PARTS[-1]], [case(0)]).rows() == []

    comparison.divide_gain(pool, lambda at: 1e3 if at < 2 else 0)
    comparison.lift_caps(pool, lambda: 0)
    assert statuses(comparison) == [[CAPPED, *["optimal"] * 3]] * 2 + [[CAPPED, "optimal"]]

    monkeypatch.setattr(budgeted, "least_cap", lambda seconds: 1.0)
    assert opened().rows() == []  # as for a slower rule, which such a cap would not do justice
    monkeypatch.setattr(budgeted, "least_cap", lambda seconds: 1e-6)
    comparison.lift_caps(pool, lambda: 1e3)
    assert statuses(comparison) == statuses(opened()) == [["optimal"] * 4] * 2 + [["optimal"] * 2]
    assert not any(row.shortened for row in comparison.rows())


def test_the_default_is_not_capped_where_the_rule_has_not_finished(tmp_path, pool, monkeypatch):
    monkeypatch.setattr(budgeted, "least_cap", lambda seconds: 1e-9)
    comparison = BudgetedComparison(tmp_path, WITH_PARTS, [case(0)], lambda at: 0.0)
    comparison.run(pool, lambda *_: 1e-6)
    assert [outcome.status for outcome in comparison.rows()[0].outcomes.values()] == ["timelimit"] * 2
    assert comparison.rows()[0].shortened


def test_a_capped_solve_is_marked_in_every_total():
    pairs = [WIN] * 7 + [(capped(29), solved(4))]
    advice, text, own = deciding(*pairs)
    assert advice == "use it" and own["speedup"] == pytest.approx(((41**7 * 30) ** (1 / 8) - 1) / 4)
    assert "no less than 9.61 times" in text and "against over 309 s" in text and "against over 29.0 s" in text
    assert "stopped in 1 solve" in text and "hit a limit" not in text
    header, default, ours = cells(statistics.summarise(rows_of(*pairs), ENTRANTS))
    assert [default[header.index(name)] for name in ("seconds", "total", "solved")] == [
        *(">38.43", ">309.0", "7/8 (1 stopped)")
    ]
    assert ours[header.index("speed-up")] == ">9.61"


@pytest.mark.parametrize("loss", [(solved(1), STOPPED), (STOPPED, EMPTY_HANDED)], ids=["a solve", "a solution"])
def test_a_capped_solve_makes_up_for_no_loss(loss):
    assert deciding(*[WIN] * 38, (capped(29), solved(4)), loss)[0] == "keep the default"


@pytest.mark.parametrize(
    ("defaults_seconds", "shortened", "advice"),
    [(8, True, "not proved"), (8, False, "keep the default"), (1, True, "keep the default")],
    ids=["close", "at the user's limit", "far behind"],
)
def test_a_rule_that_only_the_budget_stopped_is_neither_proved_nor_rejected(defaults_seconds, shortened, advice):
    rows = [replace(row, shortened=shortened) for row in rows_of(*[WIN] * 20, (solved(defaults_seconds), STOPPED))]
    assert advise(statistics.summarise(rows, ENTRANTS), "ours")[0] == advice


def test_the_parts_come_from_the_cases_that_have_them_and_the_verdict_from_all(tmp_path):
    def judged(divided):
        whole = dict(zip(NAMES, map(solved, (72, 36, 18, 10)), strict=True))
        bare = {NAMES[0]: solved(72), "ours": solved(10)}
        rows = [Row(f"m{at}", str(at), 0, whole if at < divided else bare) for at in range(8)]
        return write_results(tmp_path, rows, WITH_PARTS, {})["policies"]

    rows = judged(5)
    assert [row["cases"] for row in rows] == [8, 5, 5, 8] and "divided on 5 cases" in rows[-1]["verdict"]
    assert rows[-1]["recommended"] and rows[-1]["parts"]["formula"]["speedup"] == pytest.approx(1.8)
    _, own = judged(0)
    assert own["recommended"] and "parts" not in own and "No time was left to tell" in own["verdict"]


def recommendations(gain, models, caps, runs=200):
    """As on the series of real data, models differ by a factor of e, and their gains by one of two."""
    rng, count = np.random.default_rng(0), 0
    for _ in range(runs):
        defaults = np.exp(rng.normal(math.log(8), 1, models))
        ours = defaults / gain * np.exp(rng.normal(0, math.log(2), models))
        pairs = [
            (capped(least_cap(own)) if caps and default > least_cap(own) else solved(default), solved(own))
            for default, own in zip(defaults, ours, strict=True)
        ]
        count += advise(statistics.summarise(rows_of(*pairs), ENTRANTS), "ours")[0] == "use it"
    return count / runs


def test_a_folder_of_twenty_proves_a_gain_of_three_nine_times_in_ten_even_if_no_cap_is_lifted():
    assert recommendations(3, models=10, caps=True) >= 0.9


@pytest.mark.parametrize("gain", [0.9, 1.0])
def test_caps_make_no_false_recommendation_more_frequent(gain):
    assert recommendations(gain, 10, caps=True) <= recommendations(gain, 10, caps=False) <= 0.02


@pytest.mark.parametrize(("seconds", "advice"), [(4, "use it"), (400, "not proved")])
def test_where_the_default_proves_a_wrong_optimum_it_is_not_recommended(tmp_path, seconds, advice):
    def with_optimum(outcome, value):
        return replace(outcome, objective=value, bound=value)

    def judged(defaults, ours):
        last = with_optimum(solved(40), defaults), with_optimum(solved(seconds), ours)
        return write_results(tmp_path, rows_of(*[(solved(40), solved(seconds))] * 7, last), ENTRANTS, {})["policies"][1]

    corrects = judged(6.0, 5.0)
    assert corrects["advice"] == advice and "keep the default" not in corrects["verdict"].lower()
    assert corrects["verdict"].startswith("SCIP's default proves a wrong optimum in 1 of 8 cases")
    assert judged(5.0, 6.0)["advice"] == "keep the default"
