from datetime import UTC, datetime

import numpy as np
import pytest

from dso_branch.runs.drift import Checked, drift
from dso_branch.runs.recorded import Record
from dso_branch.solver.rule import Safeguard

CHECKED = Checked("ours", Safeguard(variables=(900, 1000), constraints=(50, 50)), [80, 90, 100, 110, 900])
USUAL = Record(
    **{"time": datetime.now(UTC), "model": "", "variables": 950, "constraints": 50, "rule": "ours", "work": 100},
    **{"status": "optimal", "seconds": 1, "gap": 0, "has_solution": True, "fell_back": None, "matched": 1},
)


def ending(count, **changes):
    return [USUAL] * 30 + [USUAL.model_copy(update=changes)] * count


@pytest.mark.parametrize(
    ("changes", "needed", "words"),
    [  # of 14, 10 or more at a third have a chance of 0.40%, and 9 of 1.7%; 6 at a tenth have 0.15%, and 5 have 0.92%
        ({"work": 301}, 10, "times the usual work"),
        ({"has_solution": False, "status": "timelimit"}, 10, "no solution"),
        ({"variables": 1251}, 6, "another size"),
        ({"constraints": 39}, 6, "another size"),
        ({"matched": 0.4}, 6, "unknown variables"),
    ],
)
def test_a_few_unusual_days_are_no_drift_and_many_are(changes, needed, words):
    assert not drift(ending(needed - 1, **changes), CHECKED).drifted
    found = drift(ending(needed, **changes), CHECKED)
    assert found.drifted and f"{needed} of the last 14" in found.finding and words in found.finding
    assert not drift(ending(needed, **changes) + [USUAL] * 14, CHECKED).drifted


@pytest.mark.parametrize(
    "changes", [{"work": 299}, {"work": 9999, "rule": "earlier"}, {"has_solution": False, "status": "infeasible"}]
)
def test_what_is_no_sign(changes):
    assert not drift(ending(14, **changes), CHECKED).drifted


def test_too_few_solves_or_no_check_claim_no_resemblance():
    assert "No solve" in drift([], CHECKED).finding
    assert "too little" in drift([USUAL] * 4, CHECKED).finding and "resemble" in drift([USUAL] * 5, CHECKED).finding
    assert "no check" in drift([USUAL] * 14, Checked("ours", Safeguard(), [])).finding


def test_heavy_tailed_days_seldom_raise_an_alarm_in_a_quarter_and_tenfold_work_does_within_two_weeks():
    rng, false, found = np.random.default_rng(0), 0, 0
    for _ in range(50):
        checked = Checked("ours", CHECKED.sizes, [*1000 * rng.lognormal(0, 1, 12)])
        works = 1000 * rng.lognormal(0, 1, 104) * np.repeat([1, 10], [90, 14])
        days = [USUAL.model_copy(update={"work": work}) for work in works]
        false += any(drift(days[:end], checked).drifted for end in range(91))
        found += drift(days, checked).drifted
    assert false <= 2 and found >= 42
