import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dso_branch
from dso_branch.evaluation.comparison import Comparison
from dso_branch.search.checkpoints import latest_checkpoint
from dso_branch.solver.rule_files import load_rule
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
    assert (rule.formula, rule.candidates, rule.deployment.max_depth) == (dso_branch.parse(FORMULA), "fractional", 15)
    handle = dso_branch.attach(model, "run")
    model.optimize()
    assert handle.calls


def test_the_solves_and_the_report_open(cli, caplog):
    Comparison(next(Path("run/tuning").iterdir()), [], [])
    assert "cannot be read" not in caplog.text
    assert cli("report", "run")[0] == 0
    assert all(text in Path("run/report.html").read_text("utf-8") for text in ("1.12 times", "cauctions-easy"))


@pytest.mark.parametrize("samples", ["samples", "elsewhere"])
def test_the_run_goes_on_from_its_checkpoint_after_a_move(cli, samples):
    Path("samples").rename(samples)
    before, files = Path("run/metrics.csv").read_text(), sorted(Path(samples).rglob("*.npz"))
    assert latest_checkpoint(Path("run"))["iteration"] == 2
    flags = ["--iterations", 4, "--no-tune", "--set", "trial_solves=0", "--samples", samples, "--json"]
    summary = json.loads(cli("train", "--resume", "run", *flags)[1])
    assert summary["search"]["iterations"] == 4 and Path("run/metrics.csv").read_text().startswith(before)
    assert sorted(Path(samples).rglob("*.npz")) == files


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("samples/*/train-*/*.npz", "collect --instance cauctions --config run/config.yaml"),
        ("run/evaluations/*/solves/*.json", "evaluate run --instance cauctions --count 2"),
        ("run/evaluations/*/results.json", "evaluate run --instance cauctions --count 2"),
        ("run/rule.json", "train --resume run --iterations 3"),
        ("run/finalists.json", "train --resume run --iterations 3"),
        ("run/summary.json", "train --resume run --iterations 3"),
        ("run/config.yaml", "train --resume run --iterations 3"),
    ],
)
def test_a_file_of_a_later_release_is_refused_and_kept(cli, as_where_stored, pattern, command):
    path = next(Path().glob(pattern))
    if path.suffix == ".npz":
        np.savez(path, **{**np.load(path), "version": 99})
    elif path.suffix == ".yaml":
        path.write_text(path.read_text().replace("version: 1", "version: 99"))
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    before = path.read_bytes()
    code, _, err = cli(*command.split())
    assert code == 2 and "Upgrade dso-branch" in err and path.read_bytes() == before


def keys_in(value, path=""):
    """Every key of a result, by its path. The items of a list are pooled."""
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    nested = value.items() if isinstance(value, dict) else ()
    return {key for name, item in nested for key in (f"{path}/{name}", *keys_in(item, f"{path}/{name}"))}


def stored_result(pattern):
    content = json.loads(next(Path().glob(pattern)).read_text())
    return {name: value for name, value in content.items() if name not in ("format", "version")}


def test_the_sweep_goes_on(cli):
    before = stored_result("sweep/summary.json")
    flags = ["--instance", "cauctions", "--config", "run/config.yaml", "--trials", 2, "--out", "sweep", "--json"]
    summary = json.loads(cli("sweep", *flags)[1])
    assert summary["trials"] == before["trials"] and keys_in(before) <= keys_in(summary)


def test_a_tuning_goes_on_in_its_folder_and_loses_nothing(cli):
    rule, files = load_rule("tuned"), {path: path.read_bytes() for path in Path("tuned/tuning").rglob("*.json")}
    flags = ["--instance", "cauctions", "--config", "run/config.yaml", "--seconds", 4, "--out", "tuned", "--json"]
    assert json.loads(cli("tune", "slack * ps_score", *flags)[1])["check"]["cases"]
    assert [*map(load_rule, Path("tuned/earlier-rules").iterdir())] == [rule]
    assert all(path.read_bytes() == old for path, old in files.items())


def test_an_evaluation_reuses_its_solves(cli, as_where_stored):
    before = stored_result("run/evaluations/*/results.json")
    result = json.loads(cli("evaluate", "run", "--instance", "cauctions", "--count", 2, "--jobs", 1, "--json")[1])
    assert result["folder"] == before["folder"]
    assert keys_in(before) - keys_in(result) == {"/policies/rule/lookahead", "/policies/rule/lookahead_depth"}
    assert all(now.items() >= then.items() for now, then in zip(result["solves"], before["solves"], strict=True))
