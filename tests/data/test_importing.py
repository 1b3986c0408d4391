"""The files here are made to the published description of Symb4CO's formats, and not by Symb4CO."""

import gzip
import importlib.util
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from dso_branch import UserError, parse
from dso_branch.data.importing import FEATURES, read_sample
from dso_branch.solver.rule_files import load_rule
from tests.support.small_runs import TINY_FLAGS

TWO = "torch.tensor(2., dtype=torch.float, device=consts.DEVICE)"


def node(seed, failed=False):
    """Ten columns, of which the first six are candidates. The best of those has the largest slack, feature 89."""
    table = np.random.default_rng(seed).random((10, 92)).astype(np.float32)
    table[:, 17:19], table[:, 91], table[6:, 19:91] = np.nan, np.arange(10) < 6, -1
    scores = np.where(table[:, 91], table[:, 89], -1).astype(float)
    scores[3] = -1e20 if failed else scores[3]
    edges = {"names": ["coef"], "indices": np.zeros((2, 3), int), "values": np.ones((3, 1))}
    info = {"depth": 1, "iteration": np.int64(3), "scores": scores}
    obss = [[np.asfortranarray(table) if seed % 2 else table, np.zeros((4, 5)), edges], scores.argmax(), info, None]
    return {"type": "node", "root_state": Path("gone.pkl"), "stats": {"gap": np.float64(1)}, "obss": obss}


def write(path, content, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(pickle.dumps(content, protocol)))
    return path


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_sample(tmp_path, protocol):
    content = node(protocol)
    values, scores = read_sample(write(tmp_path / "s.pkl", content, protocol))
    expected = content["obss"][0][0][:6, :91].copy()
    expected[:, 17], expected[:, 18] = expected[:, 16], 0
    np.testing.assert_array_equal(values[:, :91], expected)
    np.testing.assert_array_equal(scores, expected[:, 89])
    assert values.shape[1] == len(FEATURES) and read_sample(write(tmp_path / "s.pkl", node(0, failed=True))) is None


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for content in (node(0) | {"more": Trap()}, node(0) | {"more": np.array([Trap()], object)}):
        with pytest.raises(UserError, match=r"s\.pkl.*mkdir, which is not allowed"):
            read_sample(write(tmp_path / "s.pkl", content))
    assert not (tmp_path / "sprung").exists()


def test_a_damaged_sample_is_named_and_nothing_is_imported(cli, tmp_path):
    write(tmp_path / "old/train/a.pkl", node(0))
    for data in (b"", b"text", gzip.compress(pickle.dumps([1])), gzip.compress(pickle.dumps(node(1)))[:-30]):
        (tmp_path / "old/train/b.pkl").write_bytes(data)
        code, _, err = cli("import", "old", "--instance", "setcover")
        assert code == 2 and "b.pkl is not a whole Symb4CO sample" in err and not (tmp_path / "samples").exists()


def test_best_txt(tmp_path, caplog):
    code = f"(torch.pow((inputs[:,89] - {TWO}), inputs[:,68]) * torch.log(inputs[:,9]))"
    lines = ["iteration:10_precision:0.4\tage\tinputs[:,15]", f"iteration:20_precision:0.5\tambiguous\t{code}", ""]
    (tmp_path / "best.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    rule = load_rule(tmp_path / "best.txt")
    assert rule.formula == parse("pow(slack - 2, prhs_ratio_max) * log(sol_frac)")
    assert (rule.candidates, rule.deployment.max_depth) == ("pseudo", 15)
    assert "prhs_ratio_max means something else" in caplog.text and "uses log, pow. Symb4CO leaves" in caplog.text
    for name, own in (("setcover_best", lines[1:]), ("setcover", lines[1::-1])):
        (tmp_path / name).write_text("\n".join(own))
        assert load_rule(tmp_path / name) == rule
    for text, message in [
        ("inputs[:,91]", "no feature 91"),
        ("__import__('os')", "Unknown function"),
        ("a;;b", "GS4CO"),
    ]:
        (tmp_path / "best.txt").write_text(f"iteration:1_precision:1\tx\t{text}\n")
        with pytest.raises(UserError, match=message):
            load_rule(tmp_path / "best.txt")
    (tmp_path / "best.txt").write_text("iteration:5_precision:0.5000\tslack * age\n")
    assert load_rule(tmp_path / "best.txt").candidates == "fractional"


def test_the_commands_work_on_imported_data(cli, tmp_path):
    for index in range(40):
        write(
            tmp_path / "old" / ("train", "train", "valid", "transfer")[index % 4] / f"sample_{index}.pkl",
            node(index, index == 0),
        )
    (tmp_path / "best.txt").write_text(f"iteration:1_precision:1\tslack * 2\t(inputs[:,89] * {TWO})\n")
    write(tmp_path / "old/spare/sample.pkl", node(99))
    _, out, err = cli("import", "old", "--instance", "cauctions", "--json")
    splits = json.loads(out)["splits"]
    assert "Not imported from old: spare" in err
    assert [(own["samples"], own["dropped"]) for own in splits.values()] == [(19, 1), (10, 0), (10, 0)]
    result = json.loads(cli("test", "best.txt", "--instance", "cauctions", "--json")[1])
    assert (result["top1"], result["samples"], result["candidates"]) == (1, 10, "pseudo")

    flags = ["--instance", "cauctions", "--json", "--jobs", 1, *TINY_FLAGS]
    result = json.loads(cli("evaluate", "best.txt", "--count", 2, "--set", "evaluate.baselines=[]", *flags)[1])
    assert result["policies"][1]["rule"]["candidates"] == "pseudo" and result["policies"][1]["rule_calls"]
    summary = json.loads(cli("train", "--iterations", 3, "--no-tune", "--set", "trial_solves=0", *flags)[1])
    assert load_rule(tmp_path / summary["run"]).candidates == "pseudo" and summary["test"]["cauctions"]["top1"] == 1


@pytest.mark.skipif(bool(importlib.util.find_spec("ecole")), reason="ecole is installed")
@pytest.mark.parametrize("script", ["ecole_generate.py", "ecole_collect.py"])
def test_without_ecole_the_scripts_say_how_to_get_it(python, script):
    done = python(Path(__file__).parents[2] / "scripts" / script)
    assert done.returncode == 2 and "make conda-setup" in done.stderr and done.stderr.count("\n") == 1
