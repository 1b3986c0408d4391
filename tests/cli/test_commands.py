import csv
import html
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dso_branch
from dso_branch.instances.reading.files import read_model
from dso_branch.solver.features.catalogue import FEATURES, PAST
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import contenders
from tests.support.small_runs import TINY_FLAGS

SHORT = ["--iterations", "6", "--set", "trial_solves=2", "--set", "tune.seconds=4"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder in which the main job has run from nothing, and the summary that it printed."""
    folder = tmp_path_factory.mktemp("from nothing")
    command = [sys.executable, "-m", "dso_branch.train", "--instance", "cauctions", "--json", *SHORT, *TINY_FLAGS]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_the_run_folder(trained):
    folder, summary = trained
    run = folder / summary["run"]
    assert json.loads((run / "rule.json").read_text())["formula"] == summary["formula"]
    assert json.loads((run / "summary.json").read_text()).items() >= summary.items()
    assert (run / "best.txt").read_text().splitlines()[-1].split("\t")[1] == summary["search"]["formula"]
    assert all("-test-" in solve["instance"] for solve in summary["check"]["solves"])
    assert {json.loads(path.read_text())["instance"].split("-")[2] for path in run.glob("history/*")} == {"valid"}
    listed = [dso_branch.parse(line.split("\t")[1]) for line in (run / "all_expressions.txt").read_text().splitlines()]
    assert len(set(listed)) == len(listed) > 16
    assert json.loads((run / "finalists.json").read_text())["pareto_front"]
    with (run / "metrics.csv").open() as file:
        assert [row["iteration"] for row in csv.DictReader(file)] == list("123456")

    checkpoints = [torch.load(path, weights_only=True) for path in sorted((run / "checkpoints").iterdir())]
    assert [(state["version"], state["iteration"]) for state in checkpoints] == [(1, 6)]
    board = EventAccumulator(str(run)).Reload()
    curves = {"train_precision", "valid_precision", "policy_loss", "entropy_loss", "kl", "clip_fraction", "length"}
    assert curves | {"seconds"} <= set(board.Tags()["scalars"]) and len(board.Scalars("kl")) == 6


def test_the_rule_solves_unseen_models_to_the_same_optimum(trained, cli):
    run = trained[0] / trained[1]["run"]
    size = ["--set", "collect.dimensions={items: 70, bids: 300}"]
    path = json.loads(cli("generate", "--instance", "cauctions", "--count", 1, "--out", "m", "--json", *size)[1])[
        "files"
    ][0]
    few_cuts = ["--set", "scip.separating/maxroundsroot=0"]
    default, ruled = (
        json.loads(cli("solve", path, "--json", *few_cuts, *more)[1]) for more in ([], ["--rule", run, "--force"])
    )
    assert ruled["status"] == "optimal" and ruled["objective"] == pytest.approx(default["objective"])
    assert ruled["rule_calls"] > 0 == default["rule_calls"] and ruled["nodes"] > 1 and ruled["seconds"] > 0

    model = read_model(run.cwd() / path)
    model.setParam("separating/maxroundsroot", 0)
    handle = dso_branch.attach(model, run, force=True)
    model.optimize()
    assert (handle.calls, model.getNTotalNodes()) == (ruled["rule_calls"], ruled["nodes"])


def test_test_repeats_the_runs_figures(trained, cli):
    folder, summary = trained
    arguments = ["--instance", "cauctions", "--samples", folder / "samples"]
    result = json.loads(cli("test", folder / summary["run"], *arguments, "--top", 5, "--json")[1])
    assert result.items() >= summary["test"]["cauctions"].items()
    assert result["samples"] == 12 and result["ensemble"]["formulas"] == 5
    code, out, err = cli("test", "ps_score", *arguments)
    assert code == 0 and "Using the samples in" in err
    assert out.split("formula ")[1].split()[:2] == out.split("pseudocost ")[1].split()[:2]


@pytest.mark.slow
def test_the_saved_config_repeats_the_run_and_the_text_shows_the_comparison(trained, cli):
    folder, summary = trained
    config = folder / summary["run"] / "config.yaml"
    code, out, _ = cli(
        "train", "--instance", "cauctions", "--config", config, "--samples", folder / "samples", "--no-tune"
    )
    assert code == 0 and out.startswith(f"Formula: {summary['search']['formula']}\n")
    assert all(word in out for word in ("Next: dso-branch", "SCIP's default", "On 2 instances", "worst case"))
    assert "Not proved." in out or "Keep SCIP's default." in out


@pytest.mark.slow
def test_one_rule_for_a_family_and_a_folder(trained, cli):
    cli(
        "generate",
        "--instance",
        "cauctions",
        "--count",
        3,
        "--out",
        "mine",
        "--set",
        "collect.dimensions={items: 40, bids: 150}",
    )
    sources = ["--instance", "cauctions", "--instance", "mine", "--samples", trained[0] / "samples"]
    summary = json.loads(cli("train", *sources, "--json", "--no-tune", *SHORT, *TINY_FLAGS)[1])
    assert summary["search"]["train_samples"] == 60 and list(summary["test"]) == ["cauctions", "mine"]
    assert (summary["check"]["cases"], summary["check"]["instances"]) == (4, 3)  # the folder has one test file


def test_evaluate_and_the_report(trained, cli):
    run = shutil.copytree(trained[0] / trained[1]["run"], Path("<b>run"))
    arguments = ["evaluate", run, "root", "--instance", "cauctions", "--count", 5, "--json"]
    result = json.loads(cli(*arguments)[1])
    assert [policy["name"] for policy in result["policies"]] == [
        "relpscost",
        "pscost",
        "relpscost-light",
        "root",
        "<b>run",
    ]
    assert all({"seconds", "nodes", "solved", "speedup", "ci95"} <= policy.keys() for policy in result["policies"])
    assert {solve["instance"] for solve in result["solves"]} == {
        f"cauctions-30x100-unseen-0-000{i}.lp" for i in range(5)
    }
    assert json.loads(cli(*arguments)[1])["solves"] == result["solves"]  # times included: nothing was solved again
    assert "fair nodes" in cli(*arguments[:-1])[1]

    assert cli("report", run)[0] == 0
    page = (run / "report.html").read_text()
    assert page.count("<svg") == 7 and "<math" in page and "Accuracy lost without it" in page
    assert (
        "<b>" not in page
        and ("&lt;b&gt;run" in page) == result["policies"][-1]["recommended"]
        and "<script" not in page
    )
    assert not re.search(r"(src|href)=\"(?!#|data:)", page)
    assert html.escape(result["policies"][-1]["verdict"]).replace("&#x27;", "&#39;") in page
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | {"status": "failed", "error": "<b>`<i>`"}))
    assert cli("report", run)[0] == 0 and "&lt;b&gt;<code>&lt;i&gt;</code>" in (run / "report.html").read_text()


def test_a_rule_file_alone_brings_its_contenders_to_a_tuning(trained, cli):
    shutil.copy(trained[0] / trained[1]["run"] / "rule.json", "mine.json")
    flags = ["--instance", "cauctions", "--seconds", 0.1, "--set", "trial_solves=1", "--jobs", 1, "--json", *TINY_FLAGS]
    summary = json.loads(cli("tune", "mine.json", *flags)[1])
    commands = json.loads(Path(summary["run"], "rule.json").read_text())["origin"]["commands"]
    assert len(contenders.of_rule(load_rule("mine.json"))) > 2 and [line.split()[1] for line in commands] == [
        "train",
        "tune",
    ]


def test_features(cli):
    assert [row["name"] for row in json.loads(cli("features", "--json")[1])["features"]] == [*FEATURES, *PAST]
    assert len(cli("features")[1].splitlines()) == len(FEATURES) + len(PAST) + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --instance setcovr", "'setcovr'. Did you mean 'setcover'?"),
        ("train --instance setcover --set agent.unit=8", "Did you mean 'agent.units'?"),
        ("train --instance setcover --set search.start=[slak]", "Did you mean 'slack'?"),
        ("train --instance setcover --iterations 0", "search.iterations cannot be 0"),
        ("train --instance setcover --iteration 5", "--iterations"),
        ("train --instance setcover --config none.yaml", "Cannot read none.yaml"),
        ("train --instance setcover --out .", "Choose another --out"),
        ("train --instance setcover --samples prose.lp", "prose.lp"),
        ("train --instance .", "prose.lp holds no model"),
        ("train --instance prose.lp", "prose.lp holds no model"),
        ("train --instance setcover --scip prose.lp", "prose.lp, line 1"),
        ("train --instance setcover --from nowhere", "no whole checkpoint"),
        ("train --resume .", "not a run folder"),
        ("train --resume . --instance setcover", "Leave out --instance"),
        ("train --instance setcover --budget soon", "'soon' is no time"),
        ("train --instance setcover --objective gap", "Give --time-limit"),
        ("train --instance setcover --objective speed", "'time', 'gap' or 'integral'"),
        ("profile --instance .", "prose.lp holds no model"),
        ("tune slack", "--instance"),
        ("tune slack --instance .", "prose.lp holds no model"),
        ("evaluate slack --instance .", "prose.lp holds no model"),
        ("evaluate slack --instance indset --scip limits/tme=1", "Did you mean 'limits/time'?"),
        ("evaluate slack --instance indset --set evaluate.baselines=[best]", "evaluate.baselines"),
        ("export slack --format pyton", "Did you mean 'python'?"),
        ("export slack --format c --out prose.lp", "did not write it"),
        ("solve prose.lp --solution prose.lp", "not a solution file"),
        ("sweep --instance setcover --space prose.lp", "holds no settings"),
        ("report .", "not a run folder"),
        ("status nowhere", "no folder"),
        ("import . --instance setcover", "Found no samples"),
        ("train", "--instance"),
        ("collect --instance indset --set scip.limits/tme=1", "Did you mean 'limits/time'?"),
        ("test slack* --instance setcover", "Malformed formula"),
        ("test slack --instance setcover --top 3", "needs the folder of a finished run"),
        ("generate --instance indset --size huge --out m", "Unknown size 'huge'"),
        ("solve none.lp", "There is no model file none.lp"),
        ("solve prose.lp", "holds no model"),
        ("solve prose.lp --rule ps_prodct", "Did you mean 'ps_product'?"),
        ("slove", "slove"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, tmp_path, arguments, message):
    (tmp_path / "prose.lp").write_text("Dear colleague\n")
    code, out, err = cli(*arguments.split())
    assert (code, out) == (2, "") and message in err and err.count("\n") == 1
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["prose.lp"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused_before_collection(cli, tmp_path):
    code, _, err = cli("train", "--instance", "setcover", "--device", "cuda")
    assert code == 2 and "Use --device cpu" in err and not list(tmp_path.iterdir())


WITHOUT = """
import os, sys
os.environ["PATH"] = ""  # no compiler and no system SCIP
sys.modules.update(dict.fromkeys(sys.argv[1].split(",")))  # importing any of these now fails
from dso_branch.cli import main
main(sys.argv[2:])
"""


def test_help_needs_nothing_heavy_and_solving_and_collecting_need_no_torch(python, tmp_path):
    (tmp_path / "m.lp").write_text("Maximize\n x\nSubject To\n 2 x <= 7\nGeneral\n x\nEnd\n")
    assert "Commands" in python("-c", WITHOUT, "torch,numba,pyscipopt", "--help").stdout
    assert (
        json.loads(python("-c", WITHOUT, "torch", "solve", "m.lp", "--rule", "slack", "--json").stdout)["objective"]
        == 3
    )
    done = python("-c", WITHOUT, "torch", "collect", "--instance", "cauctions", "--json", *TINY_FLAGS)
    assert json.loads(done.stdout)["splits"]["train"]["samples"] >= 30


def test_importing_every_module_leaves_the_public_names_as_they_are(python):
    program = "import dso_branch.train, dso_branch as d; print([n for n in d.__all__ if not callable(getattr(d, n))])"
    assert python("-c", program).stdout == "[]\n"
