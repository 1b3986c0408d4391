"""Rolling horizons, on plans that are cut from one known timeline."""

import numpy as np
import pytest

from dso_branch.solver.memory.solves import Memory, Past
from dso_branch.solver.memory.window import Places, Window, find_window, shifts
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule
from tests.support.series import rolled, window

UNITS, HOURS, STEP = 9, 12, 3
TIMELINE = np.random.default_rng(0).integers(0, 2, (UNITS, 200)).astype(np.float32)
PAIRS = [(unit, hour) for unit in range(UNITS) for hour in range(HOURS)]
SPELLINGS = {
    "PuLP": lambda unit, hour: f"on_({unit},_{hour})",
    "PuLP, nested": lambda unit, hour: f"on_{hour}_CT{unit}",
    "Pyomo": lambda unit, hour: f"on(unit{unit}_{hour + 1}_early)",
    "padded": lambda unit, hour: f"on{unit:02d}t{hour:02d}",
    "escaped": lambda unit, hour: f"on~~5B{unit},{hour}~~5D",
    "linopy, with coordinates": lambda unit, hour: f"on({unit},{hour})#{unit * HOURS + hour}",
    "units with more numbers": lambda unit, hour: f"on_{hour}_{'7_' * (unit % 3)}{unit}",
}


def plan(first_hour, noise=0.0):
    values = TIMELINE[:, first_hour : first_hour + HOURS].ravel()
    return np.where(np.random.default_rng(first_hour).random(len(values)) < noise, 1 - values, values)


def plans(*windows, noise=0.0):
    return np.array([plan(STEP * number, noise) for number in windows])


def shifted(names, found, values):
    return np.append(values, np.nan)[Places(names, found).later(found.step)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_index_and_the_step_are_found_in_each_spelling_despite_noise_and_a_skipped_window(spelling):
    names = [SPELLINGS[spelling](*pair) for pair in PAIRS]
    found = find_window(names, plans(0, 1, 3, 4, noise=0.05))
    expected = np.where([hour < HOURS - STEP for _, hour in PAIRS], plan(STEP), np.nan)
    assert found.step == STEP
    np.testing.assert_array_equal(shifted(names, found, plan(0)), expected)


@pytest.mark.parametrize(("order", "step"), [("C", STEP), ("F", STEP * UNITS)], ids=["linopy", "CVXPY"])
def test_numbered_variables_move_by_their_stride(order, step):
    numbered = np.array([each.reshape(UNITS, HOURS).ravel(order) for each in plans(0, 1, 2, 3)])
    assert find_window([f"x_{number}" for number in range(len(PAIRS))], numbered).step == step


def test_each_kind_of_variable_has_its_own_index_or_none():
    names = [f"on_{unit}_{hour}" for unit, hour in PAIRS] + [f"up_{hour}_{unit}" for unit, hour in PAIRS[:60]]
    names += [f"hire_{number}" for number in range(20)]
    hired = np.arange(20) % 2
    rows = np.array([[*each, *each[:60], *hired] for each in plans(0, 1, 2)])
    moved = shifted(names, find_window(names, rows), rows[0])
    known = ~np.isnan(moved)
    assert known.sum() == (UNITS + 5) * (HOURS - STEP) + 20 and (moved[known] == rows[1][known]).all()


def test_plans_that_agree_by_name_or_not_at_all_are_no_rolling_horizon():
    names, rng = [f"on_{unit}_{hour}" for unit, hour in PAIRS], np.random.default_rng(1)
    for _ in range(20):
        flips = rng.random((4, len(names)))
        assert find_window(names, abs(plan(0) - (flips < 0.1))) is None
        assert find_window(names, 1.0 * (flips < 0.5)) is None
    assert find_window(names, plans(0)) is None and find_window(["alone"], np.ones((3, 1))) is None


def test_what_the_user_states_is_kept():
    names = [f"on_{hour}_{unit}" for unit, hour in PAIRS]
    assert find_window(names, plans(0), 5, 1) == Window(step=5, position=1)
    assert shifted(names, find_window(names, plans(0, 1), STEP), plan(0))[:5].tolist() == plan(STEP)[:5].tolist()


@pytest.mark.parametrize(
    ("windows", "today", "expected"),
    [((3, 4, 5), 6, [9, 6, 3]), ((4, 5), 7, [9, 6]), ((4, 5), 5, [3, 0]), ((4, 5, 5), 6, [6, 3, 3])],
    ids=["as usual", "one is skipped", "one is repeated", "one was repeated"],
)
def test_each_plan_gets_its_own_shift(windows, today, expected):
    places = Places([f"on_{unit}_{hour}" for unit, hour in PAIRS], Window(step=STEP, position=-1))
    assert shifts(places, STEP, plans(*windows), plan(STEP * today, noise=0.05)) == expected


def test_where_today_tells_nothing_each_plan_is_a_step_behind_the_next_until_it_has_left_the_window():
    places = Places([f"on_{unit}_{hour}" for unit, hour in PAIRS], Window(step=STEP, position=-1))
    assert shifts(places, STEP, plans(0, 1, 2, 3, 4), np.full(len(PAIRS), 0.5)) == [0, 0, 9, 6, 3]


@pytest.mark.parametrize(("today", "shift"), [(3, 4), (4, 8), (2, 0)])
@pytest.mark.parametrize("hint", ["starts", "subproblem"])
def test_a_solve_finds_its_shift_and_keeps_its_optimum(today, shift, hint):
    (plain := window(today)).optimize()
    rule = Rule(parameters={"heuristics": "off"}, hints=(hint, "shift"), memory=rolled(range(3)))
    handle = branching_rule.attach(model := window(today), rule)
    model.optimize()
    assert model.getObjVal() == pytest.approx(plain.getObjVal())
    assert handle.memory.shift == shift and handle.memory.solutions


def test_a_window_is_timed_with_only_the_solves_before_it_even_if_it_had_no_solution(tmp_path):
    first, second, third = (memory := rolled(range(3))).solves
    Memory.of([first, Past.empty("window1", "hash1"), third], memory.window).save(tmp_path / "memory.npz")
    stored = Memory.load(tmp_path / "memory.npz")
    assert [past.model for past in stored.without("hash1").solves] == ["window0"]
    assert stored.adding(second, stored.solves).window == memory.window
    assert stored.digest != Memory.of(stored.solves).digest

    rule = Rule(hints=("subproblem", "shift"), memory=stored.without("hash2"))
    handle = branching_rule.attach(model := window(2), rule)
    model.optimize()
    assert handle.memory.shift == 8
