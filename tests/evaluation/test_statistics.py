import csv

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.evaluation import statistics
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.roles import DEFAULT, Entrant, Role, baseline, with_parts
from dso_branch.evaluation.table import cells
from dso_branch.evaluation.verdict import advise, verdict
from dso_branch.reports.text import next_step
from dso_branch.solver.rule import Rule

ENTRANTS = [DEFAULT, Entrant("ours", Role.CANDIDATE)]


def solved(seconds, **more):
    return Outcome(
        **{"status": "optimal", "seconds": seconds, "objective": 5.0, "bound": 5.0, "gap": 0, "rule_calls": 1} | more
    )


def rows_of(*pairs):
    return [
        Row(f"m{i}", f"h{i}", 0, dict(zip(["relpscost", "ours"], pair, strict=True))) for i, pair in enumerate(pairs)
    ]


def recommended(summary):
    return advise(summary, "ours")[0] == "use it"


def test_figures_worked_out_on_paper():
    rows = rows_of(
        (solved(3, nodes=0), solved(1, nodes=10)),
        (solved(7, nodes=30), solved(0, nodes=35)),
        (solved(15, status="timelimit", bound=4.0, gap=0.25, primal_dual_integral=9), solved(31)),
        (solved(100), Outcome("crashed")),
    )
    summary = statistics.summarise(rows, ENTRANTS)
    default, ours = summary["policies"]
    assert (default["seconds"], ours["seconds"]) == pytest.approx((7, 3))  # cube roots of 4 8 16 and 2 1 32, less 1
    assert (default["nodes"], ours["nodes"], ours["speedup"]) == pytest.approx((10, 20, 7 / 3))
    assert (default["solved"], ours["solved"], default["wins"], ours["wins"]) == (2, 3, 0, 3)
    assert (default["gap"], default["primal_dual_integral"], ours["gap"]) == pytest.approx((0.25, 9, 0))
    text = verdict(summary, "ours")
    assert ours["ci95"] is None and "it crashed" in text and "1 hit a limit" in text and "1 more crashed" in text


def test_the_interval_covers_the_truth_about_95_times_in_100_even_with_few_instances():
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(400):
        hardness = rng.normal(9, 1, 8)
        default, other = np.exp(hardness + rng.normal([[0], [-np.log(1.5)]], 0.3, (2, 8)))
        low, high = statistics.speedup_interval(default, other, range(8))
        covered += low < 1.5 < high
        widths.append(high / low)
    assert 368 <= covered <= 392
    assert np.median(widths) < 2.5  # the pairing takes out the instances' own spread


def test_more_seeds_of_the_same_instances_do_not_narrow_the_interval():
    default, other = np.arange(10.0, 16), np.array([4.0, 9, 5, 14, 6, 8])
    once = statistics.speedup_interval(default, other, range(6))
    assert statistics.speedup_interval(np.tile(default, 9), np.tile(other, 9), [*range(6)] * 9) == pytest.approx(once)


@pytest.mark.parametrize(
    ("times", "calls", "words"),
    [
        ([1, 2] * 4, 1, "use it"),
        ([6, 7] * 4, 1, "it measured slower, so keep"),
        ([1, 7] * 4, 1, "not proved"),
        ([1] * 8, 0, "never called"),
    ],
)
def test_the_verdict(times, calls, words):
    summary = statistics.summarise(rows_of(*((solved(4), solved(t, rule_calls=calls)) for t in times)), ENTRANTS)
    assert words in verdict(summary, "ours")
    assert recommended(summary) == (words == "use it")


@pytest.mark.parametrize("status", ["timelimit", "nodelimit", "memlimit"])
@pytest.mark.parametrize(
    ("default_finishes", "seconds", "counted"), [(True, 1, 4), (True, 8, 8), (False, 1, 4), (False, 8, 4)]
)
def test_stopping_sooner_at_a_limit_is_no_gain(status, default_finishes, seconds, counted):
    default = solved(4) if default_finishes else solved(4, status=status)
    summary = statistics.summarise(rows_of(*[(default, solved(seconds, status=status))] * 8), ENTRANTS)
    ours = summary["policies"][1]
    assert [ours["speedup"], *ours["ci95"]] == pytest.approx([4 / counted] * 3)
    assert not recommended(summary)


def test_the_root_alone_keeps_its_own_time():
    row = Row("m", "h", 0, {"relpscost": solved(4), "root": solved(1, status="totalnodelimit")})
    assert statistics.summarise([row], [DEFAULT, baseline("root")])["policies"][1]["speedup"] == pytest.approx(4)


def test_with_nothing_solved_the_verdict_gives_gaps_and_no_speed():
    pair = solved(9, status="timelimit", gap=0.025), solved(8, status="timelimit", gap=0.0125)
    text = verdict(statistics.summarise(rows_of(*[pair] * 8), ENTRANTS), "ours")
    assert "1.25% with the rule and 2.50% with the default" in text and "times the speed" not in text


def test_with_nothing_solved_the_table_gives_no_speed_either():
    pair = solved(9, status="timelimit", gap=0.025), solved(8, status="timelimit", gap=0.0125)
    assert cells(statistics.summarise(rows_of(*[pair] * 8), ENTRANTS))[2][2:4] == ["-", "-"]


@pytest.mark.parametrize(
    ("objective", "words"),
    [("gap", "gap was 2.000% with the rule and 8.000% with SCIP's default, a factor of 4.00"), ("integral", "0.50")],
)
def test_each_objective_has_its_own_factor_and_verdict_and_the_times_keep_their_meaning(objective, words):
    default = solved(9, status="timelimit", gap=0.08, primal_dual_integral=30, objective=7.0)
    ours = solved(9, status="timelimit", gap=0.02, primal_dual_integral=60, objective=6.0)
    summary = statistics.summarise(rows_of(*[(default, ours)] * 8), ENTRANTS, OBJECTIVES[objective])
    own = summary["policies"][1]
    assert words in verdict(summary, "ours") and recommended(summary) == (objective == "gap")
    assert (own["speedup"], own["best_objective"]) == (1, 6) and own["aim"]["ci95"] == pytest.approx(
        [own["aim"]["factor"]] * 2
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("cases", [8, 24])
def test_a_rule_that_equals_the_default_up_to_noise_is_recommended_at_most_once_in_20(objective, cases):
    rng, runs, times = np.random.default_rng(0), 150, 0
    status = "optimal" if objective == "time" else "timelimit"
    for _ in range(runs):
        values = np.exp(rng.normal(3, 1, (cases, 1)) + 0.25 * rng.standard_t(4, (cases, 2)))
        pairs = ([solved(v, status=status, gap=v / 1e3, primal_dual_integral=v) for v in pair] for pair in values)
        times += recommended(statistics.summarise(rows_of(*pairs), ENTRANTS, OBJECTIVES[objective]))
    assert times <= runs / 20


@pytest.mark.parametrize(("seconds", "command"), [([1, 2], "solve"), ([3, 4.5], "tune"), ([6, 7], "profile")])
def test_the_next_step_never_is_to_use_or_try_a_rule_that_lost(seconds, command):
    check = statistics.summarise(rows_of(*((solved(4), solved(each)) for each in seconds * 4)), ENTRANTS)
    check["row"] = "ours"
    run = {
        "baseline": None,
        "run": "r",
        "rule": {},
        "instances": ["m"],
        "check": check,
        "recommended": recommended(check),
    }
    run["advice"] = advise(check, "ours")[0]
    assert next_step(run | {"splits": {}}).split()[1] == command


@pytest.mark.parametrize(
    ("test_files", "models"),
    [(2, " --instance FOLDER_OF_23_NEW_MODELS"), (8, " --instance FOLDER_OF_23_NEW_MODELS"), (20, "")],
)
def test_the_next_step_after_too_little_proof_is_more_models_and_never_more_seeds(test_files, models):
    rows = rows_of(*[(solved(4), solved(3))] * min(test_files, 8))
    run = {
        "baseline": None,
        "run": "r",
        "instances": ["m"],
        "check": statistics.summarise(rows, ENTRANTS) | {"row": "ours"},
    }
    run |= {"recommended": False, "advice": "not proved", "splits": dict.fromkeys(range(test_files), "test")}
    # A gain of 4 / 3 takes 19 models: they miss a share of 14.6%, and 5 ** (0.146 / 0.854) = 1.32.
    assert next_step(run) == f"dso-branch tune r --as-is --set trial_solves=19{models}"


def test_a_limit_at_the_root_is_no_evidence_that_a_rule_cannot_help():
    at_the_root, stopped = solved(1, rule_calls=0), solved(5, status="timelimit", rule_calls=0)
    text = verdict(statistics.summarise(rows_of([at_the_root] * 2, [stopped] * 2), ENTRANTS), "ours")
    assert "1 solve of 2 hit a limit" in text and "no rule can help" not in text


@pytest.mark.parametrize(
    ("other", "wrong"),
    [
        (solved(1, objective=5.000001, bound=5.000001), False),
        (solved(1, objective=6.0, bound=6.0), True),
        (solved(1, status="timelimit", objective=6.0, bound=4.0), False),
        (solved(1, status="timelimit", objective=4.5, bound=4.0), True),
        (Outcome("infeasible"), True),
        (Outcome("unbounded"), True),
        (Outcome("crashed"), False),
    ],
)
def test_differing_optima(other, wrong):
    assert bool(statistics.contradictions(rows_of((solved(1), other)))) == wrong


def test_differing_optima_outweigh_any_gain_and_names_stay_text_in_the_table(tmp_path):
    outcomes = {"relpscost": solved(9, maximising=True), "ours": solved(1, objective=-4.0, bound=-4.0, maximising=True)}
    rows = [Row('=SUM(A1),"x".lp', str(number), 0, outcomes) for number in range(5)]
    own = write_results(tmp_path, rows, [DEFAULT, *with_parts("ours", Rule(parse("slack")))], {})["policies"][1]
    assert own["ci95"][0] > 8 and not own["recommended"]
    assert "SCIP's default found 5 but ours proved the bound -4" in own["verdict"]
    with (tmp_path / "results.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert (row["instance"], row["objective"]) == ('\'=SUM(A1),"x".lp', "-4")
