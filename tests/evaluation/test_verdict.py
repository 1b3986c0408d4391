from dataclasses import replace

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.evaluation import statistics
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import OBJECTIVES, TIME
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.roles import DEFAULT, baseline, with_parts
from dso_branch.evaluation.verdict import advise, factor_needed, verdict
from dso_branch.solver.rule import Rule
from tests.evaluation.test_statistics import ENTRANTS, rows_of, solved

WIN = (solved(40), solved(4))
STOPPED = solved(9, status="timelimit", gap=0.5)
EMPTY_HANDED = replace(STOPPED, objective=None, gap=None)


def deciding(*pairs, objective=TIME):
    summary = statistics.summarise(rows_of(*pairs), ENTRANTS, objective)
    return advise(summary, "ours")[0], verdict(summary, "ours"), summary["policies"][1]


@pytest.mark.parametrize(
    ("pairs", "advice", "words"),
    [
        ([WIN] * 8, "use it", "In total it took 32.0 s against 320 s"),
        ([WIN] * 7, "not proved", "at least 8 test models"),
        ([(solved(4), solved(4.1))], "keep the default", "measured slower"),
        ([(solved(4), solved(each)) for each in (1, 20) * 4], "keep the default", "worst case was m1, with 20.0 s"),
        ([WIN] * 40 + [(solved(1), STOPPED)], "keep the default", "did not finish m40"),
        ([WIN] * 40 + [(STOPPED, EMPTY_HANDED)], "keep the default", "no solution for m40"),
        ([WIN] * 40 + [(STOPPED, EMPTY_HANDED), (EMPTY_HANDED, STOPPED)], "not proved", "no solution for m40"),
        ([WIN] * 40 + [(solved(1), Outcome("crashed"))], "keep the default", "it crashed"),
        ([WIN] * 40 + [(solved(100), solved(2000))], "not proved", "longer in total"),
        ([(solved(15), solved(10))] * 8, "not proved", "about 14 models"),
        ([(solved(15), solved(10))] * 14, "use it", "1.50 times"),
    ],
    ids=range(11),
)
def test_the_three_outcomes(pairs, advice, words):
    found, text, _ = deciding(*pairs)
    assert found == advice and words in text


@pytest.mark.parametrize("models", [1, 2, 7, 8])
def test_further_seeds_are_not_further_models(models):
    rows = [replace(row, seed=seed) for row in rows_of(*[WIN] * models) for seed in range(40)]
    assert advise(statistics.summarise(rows, ENTRANTS), "ours")[0] == ("use it" if models == 8 else "not proved")


@pytest.mark.parametrize("sign", [1, -1], ids=["minimising", "maximising"])
@pytest.mark.parametrize(
    ("bound", "defaults", "rules", "advice"),
    [
        (0, [10], [100], "keep the default"),
        (1e6, [1e6 + 100], [1e6 + 1000], "not proved"),  # a constant in the objective hides nothing
        (-1e6, [100], [105], "not proved"),  # and neither does a weak bound
        (0, [100], [100.0001], "use it"),
        (0, [100], [10], "use it"),
        (90, [100, 101], [101, 100], "use it"),
    ],
    ids=range(6),
)
def test_where_both_stop_at_a_limit_their_solutions_are_compared(sign, bound, defaults, rules, advice):
    def stopped(value):
        return replace(STOPPED, objective=sign * value, bound=sign * bound, maximising=sign < 0)

    pairs = [(stopped(default), stopped(own)) for default, own in zip(defaults, rules, strict=True)]
    found, text, _ = deciding(*[WIN] * 38, *pairs)
    assert found == advice and (advice == "use it" or "its solution was worse for m38" in text)


def test_a_better_integral_does_not_make_up_for_far_worse_solutions():
    default = replace(STOPPED, objective=10.0, primal_dual_integral=900.0)
    pair = default, replace(default, objective=100.0, primal_dual_integral=90.0)
    assert deciding(*[pair] * 8, objective=OBJECTIVES["integral"])[0] == "keep the default"


def test_the_gain_that_few_models_can_prove():
    # Eight models miss a share of 31% once in 20 times, since 0.69 ** 8 = 0.05. A fivefold loss there undoes 2.08.
    assert [factor_needed(count) for count in (8, 20, 40)] == pytest.approx([2.08, 1.30, 1.13], abs=0.005)


@pytest.mark.parametrize(("gain", "most"), [(1.3, 0.01), (1.6, 0.05)])
@pytest.mark.parametrize("cases", [8, 20])
def test_a_gain_that_a_large_loss_on_15_percent_of_models_undoes_is_seldom_taken_for_proved(gain, most, cases):
    rng, loss, by_interval, advised = np.random.default_rng(0), gain ** (0.85 / 0.15), [], []
    for _ in range(200):
        default = np.exp(rng.normal(4, 0.7, cases))
        ours = default * np.where(rng.random(cases) < 0.15, loss, 1 / gain) * np.exp(rng.normal(0, 0.1, cases))
        advice, _, own = deciding(*((solved(a), solved(b)) for a, b in zip(default, ours, strict=True)))
        by_interval.append(own["ci95"][0] > 1)
        advised.append(advice == "use it")
    assert np.mean(advised) <= most and (cases > 8 or np.mean(by_interval) > 0.2)


@pytest.mark.parametrize("carried", [{}, {"separating": "off"}])
def test_the_formula_is_credited_only_with_its_gain_over_the_best_stock_branching(tmp_path, carried):
    rules = [DEFAULT] if carried else [DEFAULT, baseline("pscost")]
    rules += with_parts("ours", Rule(parse("slack"), parameters=carried))
    times = [72, 36, 18, 10] if carried else [72, 18, 10]
    outcomes = {entrant.name: solved(seconds) for entrant, seconds in zip(rules, times, strict=True)}
    own = write_results(tmp_path, [Row(f"m{i}", str(i), 0, outcomes) for i in range(8)], rules, {})["policies"][-1]
    assert (
        own["parts"]["formula"]["speedup"] == pytest.approx(1.8)
        and "1.80 (1.80 to 1.80) over SCIP's own pscost" in own["verdict"]
    )
    assert own["parts"]["parameters"]["speedup"] == pytest.approx(2 if carried else 1)


def test_no_solution_is_worse_than_any_gap():
    own = deciding(*[(replace(STOPPED, gap=30.0), EMPTY_HANDED)] * 8, objective=OBJECTIVES["gap"])[2]
    assert own["aim"]["factor"] == pytest.approx(0.5)


def test_a_gap_limit_leaves_a_gap_and_where_all_reach_it_time_decides():
    pair = solved(40, status="gaplimit", gap=0.01), solved(4, status="gaplimit", gap=0.04)
    advice, text, own = deciding(*[pair] * 8, objective=OBJECTIVES["gap"])
    assert own["aim"]["value"] == pytest.approx(0.04) and advice == "use it" and "time decides" in text


@pytest.mark.parametrize(("status", "factor"), [("timelimit", 4), ("optimal", 4), ("nodelimit", 1)])
def test_small_integrals_keep_their_ratio_and_one_that_is_cut_short_gains_nothing(status, factor):
    pair = solved(9, status=status, primal_dual_integral=0.4), solved(9, status=status, primal_dual_integral=0.1)
    aim = deciding(*[pair] * 8, objective=OBJECTIVES["integral"])[2]["aim"]
    assert [aim["factor"], *aim["ci95"]] == pytest.approx([factor] * 3)


@pytest.mark.parametrize("status", ["sollimit", "bestsollimit", "primallimit", "duallimit", "gaplimit"])
def test_reaching_the_users_goal_is_finishing(status):
    advice, _, own = deciding(*[[replace(each, status=status) for each in WIN]] * 8)
    assert (advice, own["solved"]) == ("use it", 8) and own["speedup"] == pytest.approx(10)


def test_rows_count_by_their_roles_whatever_their_names_and_order(tmp_path):
    entrants = [DEFAULT, *with_parts("ours", Rule(parse("slack"), parameters={"separating": "off"}))]
    times = dict(zip((entrant.name for entrant in entrants), (72, 36, 18, 10), strict=True))
    lookalike = with_parts("ours, parameters and memory", Rule(parameters={"heuristics": "off"}))
    outcomes = {name: solved(seconds) for name, seconds in (times | {lookalike[0].name: 1}).items()}
    rows = [Row(f"m{i}", str(i), 0, outcomes) for i in range(8)]
    figures = {row["name"]: row for row in write_results(tmp_path, rows, (entrants + lookalike)[::-1], {})["policies"]}
    assert figures["ours"]["parts"].keys() == {"parameters", "formula", "stock"}
    assert figures["ours"]["parts"]["formula"]["speedup"] == pytest.approx(1.8)
    assert figures[lookalike[0].name]["speedup"] == pytest.approx(72) and figures[lookalike[0].name]["recommended"]
