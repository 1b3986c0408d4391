import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import dso_branch
from benchmarks import replay
from dso_branch.evaluation.outcome import Outcome
from dso_branch.runs import recorded
from dso_branch.runs.drift import Checked, drift
from dso_branch.runs.recorded import Record
from dso_branch.runs.run import Run
from dso_branch.solver.rule import Safeguard

SIZES = Safeguard(variables=(900, 1000), constraints=(50, 50))
USUAL = Record(
    **{"time": datetime.now(UTC), "model": "", "variables": 950, "constraints": 50, "rule": "ours", "work": 100},
    **{"status": "optimal", "seconds": 1, "gap": 0, "has_solution": True, "fell_back": None, "matched": 1},
)


def checked(works, objective="time", status="optimal", **more):
    outcomes = [Outcome(status, objective=1.0, lp_iterations=round(work), **more) for work in works]
    return Checked("ours", SIZES, outcomes, len(outcomes), objective)


CHECKED = checked([80, 90, 100, 100, 110, 120] * 2)


def ending(count, **changes):
    return [USUAL] * 30 + [USUAL.model_copy(update=changes)] * count


@pytest.mark.parametrize(
    ("changes", "needed", "words"),
    [  # Against none of 12, 7 of 14 have a chance of C(14, 7) / C(26, 7) = 0.5%, and 6 of 1.3%.
        ({"work": 301}, 7, "times the usual work"),
        ({"fell_back": "work"}, 7, "needed the safeguard"),
        ({"has_solution": False, "status": "timelimit"}, 7, "no solution"),
        ({"gap": 0.2, "status": "timelimit"}, 7, "stopped at a limit"),
        # Against none of 16, 6 have 0.5%, and 5 have 1.4%.
        ({"variables": 1251}, 6, "another size"),
        ({"constraints": 39}, 6, "another size"),
        ({"matched": 0.4}, 6, "unknown variables"),
    ],
)
def test_a_few_unusual_days_are_no_drift_and_many_are(changes, needed, words):
    assert not drift(ending(needed - 1, **changes), CHECKED).drifted
    found = drift(ending(needed, **changes), CHECKED)
    assert found.drifted and f"{needed} of the last 14" in found.finding and words in found.finding
    assert not drift(ending(14, **changes) + [USUAL] * 14, CHECKED).drifted


@pytest.mark.parametrize(
    "changes",
    [
        {"work": 299},
        {"work": 9999, "rule": "earlier"},
        {"has_solution": False, "status": "infeasible"},
        {"gap": 0.01, "status": "gaplimit"},
    ],
)
def test_what_is_no_sign(changes):
    assert not drift(ending(28, **changes), CHECKED).drifted


@pytest.mark.parametrize(
    ("objective", "figure"), [("time", "gap"), ("gap", "gap"), ("integral", "primal_dual_integral")]
)
def test_where_every_solve_ends_at_the_limit_the_objective_tells(objective, figure):
    usual = {"status": "timelimit", "gap": 0.02, "primal_dual_integral": 50}
    check = checked([100] * 8, objective, **usual)
    assert not drift(ending(28, **usual, work=1000), check).drifted  # a quicker machine
    assert drift(ending(14, **usual | {figure: 4 * usual[figure]}), check).drifted


def test_too_few_solves_or_no_check_claim_no_resemblance():
    assert "No solve" in drift([], CHECKED).finding
    assert "too little" in drift([USUAL] * 4, CHECKED).finding and "resemble" in drift([USUAL] * 5, CHECKED).finding
    assert "no check" in drift([USUAL] * 14, Checked("ours", Safeguard(), [], 0)).finding


@pytest.mark.parametrize(("models", "spread"), [(8, 1.0), (12, 2.0), (40, 1.0)])
def test_an_unchanged_series_raises_under_one_alarm_a_year(models, spread):
    """The work is heavy-tailed, and the safeguard acts on the hardest tenth of the days."""
    rng, years, alarms = np.random.default_rng(0), 20, 0
    for _ in range(years):
        hardness = rng.normal(0, 1, models + 365)
        works, acted = 1000 * np.exp(spread * hardness), np.where(hardness > 1.28, "work", None)
        days = [USUAL.model_copy(update={"work": w, "fell_back": a}) for w, a in zip(works, acted, strict=True)]
        outcomes = [Outcome("optimal", 1, 1, lp_iterations=day.work, fell_back=day.fell_back) for day in days[:models]]
        check = Checked("ours", SIZES, outcomes, models)
        alarmed = [drift(days[models:end], check).drifted for end in range(models, len(days))]
        alarms += np.count_nonzero(np.diff(np.array(alarmed, int)) == 1)
    assert alarms < years


def test_tenfold_work_is_noticed_within_two_weeks():
    rng, found = np.random.default_rng(0), 0
    for _ in range(50):
        days = [USUAL.model_copy(update={"work": work}) for work in 10_000 * rng.lognormal(0, 1, 14)]
        found += drift([USUAL] * 30 + days, checked(1000 * rng.lognormal(0, 1, 12))).drifted
    assert found >= 42


def test_the_power_grids_nights_are_quiet_in_august_and_drift_by_mid_november():
    drifted = replay.days_of_drift()
    assert drifted and min(drifted).month >= 10 and (min(drifted).month, min(drifted).day) <= (11, 15)


def test_a_record_from_the_future_or_from_a_later_release_hides_no_other(tmp_path, monkeypatch, caplog):
    Run.new(tmp_path, "tuning", ["setcover"]).save()
    monkeypatch.setattr(recorded, "MOST_RECORDS", 6)
    for _ in range(6):
        recorded.add(tmp_path, USUAL.model_copy(update={"time": USUAL.time + timedelta(900), "model": "future"}))
    for _ in range(4):
        last = recorded.add(tmp_path, USUAL)
    last.write_text(json.dumps(json.loads(last.read_text()) | {"version": 99}))
    assert [record.model for record in recorded.read(tmp_path)] == ["future", "future", "", "", ""]
    assert dso_branch.status(tmp_path)["runs"][0]["records"] == 5 and "later release" in caplog.text
