"""The schedule, on a clock that the tests move and on simulated solves."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from dso_branch.settings.loading import load_settings
from dso_branch.solver.rule import Rule
from dso_branch.steps import table
from dso_branch.steps.parameters import FirstRace
from dso_branch.tuning import schedule, timing
from dso_branch.tuning.runner import Runner
from dso_branch.tuning.schedule import Schedule, case_limit
from tests.support.simulation import World

WHOLE = load_settings(None, {"tune.scip": True})
ALL = [step.name for step in table.STEPS if step.claim]
STEPS = [step for step in ALL if step not in ("memory", "teacher")]


def divided(budget, solve_seconds, now=0.0, steps=STEPS, settings=WHOLE, plan=None, first_race=None):
    """By the claims of the real steps, on one worker."""
    plan = plan or Schedule(budget=budget or settings.tune.seconds, solve_seconds=solve_seconds)
    job = SimpleNamespace(settings=settings, schedule=plan, sources=[None], workers=1, left_in_all=plan.left(now))
    job.is_series, job.run = "memory" in steps, SimpleNamespace(result_of=lambda kind: first_race or kind())
    plan.divide(now, {step.name: step.claim(job) for step in table.STEPS if step.name in steps}, own_limits=not budget)
    return plan


def given(plan, step, now):
    plan.begin(step, now)
    return plan.given[step][1]


def test_a_plan_worked_out_on_paper():
    """Eight cases of 2.5 solves of 20 s are 400 s, and the parameters' 30 capped solves 390 s.

    The search takes its 30 s, and 71 parts share the 1,278 left.
    """
    expected = {"parameters": 390, "collection": 288, "search": 30, "practice": 540, "tuning": 396, "safeguard": 54}
    assert divided(2148, 20, now=50).planned == pytest.approx(expected | {"check": 400})


def test_a_memory_takes_18_more_parts_and_its_row_of_the_check():
    """Eight cases of 3.25 solves are 520 s, and the parameters have 18%. With the search's 30 s, 1,500 are left."""
    planned = divided(2500, 20, steps=["memory", *STEPS]).planned
    assert (planned["check"], planned["memory"], planned["parameters"]) == pytest.approx((520, 1500 * 18 / 89, 450))


@pytest.mark.parametrize(("solve_seconds", "share", "practises"), [(0.1, 0.15, True), (500, 0.45, False)])
def test_the_check_has_bounds_and_a_practice_without_room_is_left_out(solve_seconds, share, practises):
    planned = divided(2000, solve_seconds).planned
    assert (planned["check"], sum(planned.values())) == pytest.approx((share * 2000, 2000))
    assert ("practice" in planned) == practises


def test_the_plan_is_followed_and_a_step_that_ends_early_passes_its_time_on():
    plan, now = divided(2148, 20, now=50), 50.0
    for step, seconds in plan.planned.items():
        assert given(plan, step, now) == pytest.approx(seconds)
        now += seconds
    early = divided(2148, 20, now=50)
    early.begin("parameters", 50)
    assert given(early, "collection", 178.4) == pytest.approx(288 * 1.2) and plan.left(now) == pytest.approx(0)
    assert given(early, "safeguard", 1548) == pytest.approx(200) and given(early, "check", 1648) == pytest.approx(500)
    assert given(divided(2148, 20, now=50), "safeguard", 1921) == pytest.approx(27)


def test_once_solves_are_short_and_mostly_tree_the_practice_that_had_no_room_gets_most_of_the_time():
    plan = divided(450, 9)
    check = plan.planned["check"]
    assert "practice" not in plan.planned and given(plan, "parameters", 0) > 100
    divided(450, 9, 60, STEPS[1:], plan=plan, first_race=FirstRace(solve_seconds=0.2, tree_share=0.9))
    assert plan.planned["check"] == check and plan.planned["practice"] > (390 - check) / 2
    assert sum(plan.planned[step] for step in STEPS[1:]) == pytest.approx(390)


def test_a_resume_does_not_renew_a_steps_time():
    (plan := divided(2148, 20, now=50)).begin("parameters", 50)
    resumed = Schedule.model_validate_json(plan.model_dump_json())
    assert given(resumed, "parameters", 300) == pytest.approx(390) == resumed.step_left("parameters", 300) + 250


@pytest.mark.parametrize("collecting", [10, 70, 100])
def test_a_derived_budget_keeps_each_setting_whatever_the_other_steps_take(collecting):
    settings = load_settings(None, {"tune.seconds": 200, "collect.budget_seconds": 70})
    plan = divided(None, 0, steps=["collection", "search", "tuning", "safeguard", "check"], settings=settings)
    assert given(plan, "collection", 0) == 70 and plan.left(10) == pytest.approx(60 + 30 + 200)
    plan.end("collection", collecting)
    assert given(plan, "search", collecting) == 30 and plan.left(collecting) == pytest.approx(30 + 200)
    plan.end("search", collecting + 5)
    # The check has 15% of 200 s, and the safeguard its most of 10%.
    assert given(plan, "tuning", collecting + 5) == pytest.approx(150) and plan.left(collecting + 5) == 200


@pytest.mark.parametrize("spread", [0.5, 1.0, 2.0])
def test_a_check_of_heavy_tailed_solves_keeps_its_time_and_seldom_lacks_cases(spread):
    rng, counts = np.random.default_rng(0), []
    for _ in range(200):
        left, longest = 8 * 4 * 10 * math.exp(spread**2 / 2) ** 0.5 * 1.5, []
        while len(longest) < 8 and (
            limit := case_limit(left / 4, 8 - len(longest), np.median(longest or 0), 1e9, False)
        ):
            times = np.minimum(10 * np.exp(rng.normal(0, spread) + rng.normal(0, 0.3, 4)), limit)
            left, longest = left - times.sum(), [*longest, times.max()]
        assert left >= -1e-9
        counts.append(len(longest))
    assert np.mean(np.equal(counts, 8)) > 0.8


@pytest.mark.parametrize("profiled", [1, 3, 8])
def test_the_advised_budget_holds_the_cases_of_a_verdict_nine_times_in_ten(profiled):
    """Models differ by a factor of e, the rule gains 3, and the job's own plan rests on four other models."""
    rng, settings, enough = np.random.default_rng(0), load_settings(None, {"tune.scip": True}), 0
    for _ in range(400):
        seen, timed, tested = (30 * rng.lognormal(0, 1, count) for count in (profiled, 4, 8))
        budget = schedule.advised_budget(seen.mean(), profiled, 1, settings)
        check = schedule.check_seconds(budget - timed.sum(), timed.mean(), 1, settings, has_memory=False)
        overtime = schedule.overtime(load_settings(None, {"budget": budget}))
        enough += (1 + 1 / 3) * tested.sum() <= check + overtime
    assert enough >= 0.9 * 400


def test_a_limit_that_must_be_exact_is_never_cut():
    assert [case_limit(fit, 8, 1, 20, True) for fit in (19, 20, 500)] == [None, 20, 20]


def timed(world, budget):
    def run_all(requests):
        for request in requests:
            solve = world.solve(Rule(), request.case, "here", request.cap)
            world.history.add(request.case, "m", "here", request.rules, [solve])

    pool = type("OneWorker", (), {"machines": Counter(["here"]), "__len__": lambda _: 1})()
    real = Runner(world.history, None, pool, lambda: math.inf)
    runner = SimpleNamespace(pool=pool, solves=real.solves, is_new=real.is_new, run_all=run_all)
    solves = timing.time_solves(runner, Rule(), schedule.longest_solve(budget, 1, WHOLE), math.inf, 0.06 * budget)
    return timing.mean_seconds(solves, math.inf), sum(solve.outcome.seconds for solve in solves)


def test_hard_days_do_not_get_a_budget_refused_but_hard_models_do():
    """A third of the days take over 45 s, and one in fifteen over 200 s."""
    found = [timed(World(lambda _: 25, seed, 0.05, 1.4), 2400) for seed in range(200)]
    assert all(seconds for seconds, _ in found) and np.mean([spent for _, spent in found]) < 0.06 * 2400
    seconds, spent = timed(slow := World(lambda _: 400, 0, 0.05, 0.2), 2400)
    assert seconds is None and spent < 0.2 * 2400 and timed(slow, 40_000)[0] == pytest.approx(400, rel=0.5)
