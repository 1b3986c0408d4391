import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dso_branch
from dso_branch.evaluation.comparison import Comparison
from dso_branch.search.checkpoints import latest_checkpoint
from dso_branch.solver.rule import load_rule
from dso_branch.tuning.journal import read_heats
from tests.support import models

FORMULA = "((acons_var2 - inference_score) * acons_min3 - acons_var3 + sqrt(acons_nb3)) * dual_rest"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "version-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_samples_keep_their_labels_and_their_meaning():
    data = dso_branch.load_samples("cauctions", "test")
    with np.load(next(Path("samples").glob("*/test-*/*.npz"))) as arrays:
        np.testing.assert_allclose(np.concatenate([item.y for item in data]), arrays["scores"], rtol=1e-6)
    assert len(data) == 6 and dso_branch.accuracy([FORMULA], data) == [pytest.approx(1 / 6)]


def test_the_rule_branches():
    rule, model = load_rule("run/rule.json"), models.mixed(0)
    assert (rule.formula, rule.candidates, rule.max_depth) == (dso_branch.parse(FORMULA), "fractional", 15)
    handle = dso_branch.attach(model, "run")
    model.optimize()
    assert handle.calls


def test_the_solves_and_the_report_open(cli, caplog):
    tuning = next(Path("run/tuning").iterdir())
    assert [heat.stage for heat in read_heats(tuning)] == ["timing"]
    Comparison(tuning, [])
    assert "cannot be read" not in caplog.text
    assert cli("report", "run")[0] == 0 and "1.12 times" in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize("samples", ["samples", "elsewhere"])
def test_the_run_goes_on_from_its_checkpoint_after_a_move(cli, samples):
    Path("samples").rename(samples)
    before, files = Path("run/metrics.csv").read_text(), sorted(Path(samples).rglob("*.npz"))
    assert latest_checkpoint(Path("run"))["iteration"] == 2
    flags = ["--iterations", 4, "--no-tune", "--set", "trial_solves=0", "--samples", samples, "--json"]
    summary = json.loads(cli("train", "--resume", "run", *flags)[1])
    assert summary["search"]["iterations"] == 4 and Path("run/metrics.csv").read_text().startswith(before)
    assert sorted(Path(samples).rglob("*.npz")) == files
