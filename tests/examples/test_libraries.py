"""Each example at a small size, from its models through training to the next solve."""

import importlib
from functools import partial

import pytest

from dso_branch.adapters.common import as_scip_model
from dso_branch.runs import recorded
from examples import rolling_pyomo
from tests.support.small_runs import SEARCH

pytestmark = pytest.mark.filterwarnings("ignore:.*PuLP 4:DeprecationWarning")

SMALL = {
    "lot_sizing_pulp": {"items": 3, "periods": 5},
    "portfolio_cvxpy": {"stocks": 9, "held": 3, "days": 10},
    "unit_commitment_linopy": {"plants": 5, "hours": 6},
}
SETTINGS = {name: value for name, value in SEARCH.items() if not name.startswith(("scip.", "collect."))}
SETTINGS |= {"search.iterations": 2, "tune.seconds": 4, "collect.budget_seconds": 2, "trial_solves": 1}


@pytest.mark.parametrize("name", SMALL)
def test_the_next_model_has_the_optimum_of_scip_alone(name, tmp_path, monkeypatch):
    example = importlib.import_module(f"examples.{name}")
    monkeypatch.setattr(example, "build", partial(example.build, **SMALL[name]))
    plain = as_scip_model(example.build(40))
    plain.hideOutput()
    plain.optimize()
    found = example.main(count=5, out=tmp_path / "run", samples=tmp_path, settings=SETTINGS)
    assert found == pytest.approx(plain.getObjVal(), rel=1e-5)


def test_the_rolling_job_gets_through_every_step_with_plans_as_good_as_scips_own(tmp_path, capsys):
    costs = rolling_pyomo.main(tmp_path, stations=5, windows=8, settings=SETTINGS)
    assert [ours for _, ours in costs] == pytest.approx([own for own, _ in costs], rel=2 * rolling_pyomo.GAP)
    assert len([*recorded.read(tmp_path / "run")]) == len(costs) == 4 and len([*(tmp_path / "models").iterdir()]) == 12
    assert "5. The rule is renewed" in capsys.readouterr().out
