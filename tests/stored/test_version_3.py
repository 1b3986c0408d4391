import json
import shutil
from pathlib import Path

import pytest

import dso_branch
from dso_branch import upgrade
from dso_branch.commands.inheriting import remembered
from dso_branch.data.source import Source
from dso_branch.evaluation.comparison import Comparison
from dso_branch.instances.reading.files import read_model
from dso_branch.runs import recorded
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.solver.rule_files import load_rule
from tests.support import models

STORED = Path(__file__).parent / "version-3"
STEPS = ["first-solves", "memory", "parameters", "collection", "search", "practice", "tuning", "safeguard", "check"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Copies these folders to where their models are."""
    monkeypatch.chdir(tmp_path)

    def copy(*folders):
        for folder in ("days", "recent", "samples", *folders):
            shutil.copytree(STORED / folder, folder)
        for path in Path().rglob("summary.json"):
            path.write_text(path.read_text().replace("/moved", str(tmp_path)))

    return copy


def solved(rule, **options):
    handle = dso_branch.attach(model := read_model(STORED / "recent" / "day14.lp.gz"), rule, **options)
    model.optimize()
    assert model.getStatus() == "optimal"
    return handle


def test_every_document_opens_whole():
    def holds(new, old):
        if isinstance(old, dict):
            return all(
                holds(new[key], old[key]) for key in old.keys() - {"lookahead", "lookahead_depth", "started_from"}
            )
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    for path in STORED.rglob("*.json"):
        old = json.loads(path.read_text())
        kind, _ = old.pop("format").removeprefix("dso-branch "), old.pop("version")
        new = storage.read_document(path, kind)
        if kind == "run":  # there are new steps, and a plan without a budget is made anew
            assert {*new.pop("finished")} - {"teacher", "promotion", "accuracy"} == {*old.pop("finished")}
            old = old if old["plan"] and old["plan"]["budget"] else old | {"plan": new["plan"]}
        assert holds(new, old), path


def test_a_new_version_does_not_send_these_through_the_older_conversions(monkeypatch):
    path = STORED / "stopped" / "tuning" / "summary.json"
    before = storage.read_document(path, "run")
    monkeypatch.setitem(upgrade.STEPS["run"], storage.NEWEST["run"] + 1, lambda content, path: content | {"new": 1})
    monkeypatch.setitem(storage.NEWEST, "run", storage.NEWEST["run"] + 1)
    assert storage.read_document(path, "run") == before | {"new": 1}


def test_the_run_solves_with_its_recorded_memory_and_records_on(stored, cli, caplog):
    stored("run")
    first = load_rule("run").memory
    assert [past.model for past in recorded.current_memory(Path("run"), first).solves][-3:] == [
        f"day{day}.lp.gz" for day in (11, 12, 13)
    ]
    assert solved("run", record=True).memory.matched == 300
    assert len(recorded.current_memory(Path("run"), first).solves) == len(first.solves) + 4
    assert json.loads(cli("status", "run", "--json")[1])["runs"][0]["records"] == 4
    assert "memory" not in caplog.text and "damaged" not in caplog.text


def test_the_check_the_evaluation_and_their_reports_open(stored, cli, caplog):
    stored("run")
    evaluation = next(Path("run/evaluations").iterdir())
    for folder in (Path("run/check"), evaluation):
        Comparison(folder, [], [])
    assert cli("report", evaluation)[0] == cli("report", "run")[0] == 0 and "cannot be read" not in caplog.text
    assert "5.38 times" in Path("run/report.html").read_text("utf-8")


def test_its_models_keep_their_splits(stored, cli, as_where_stored):
    stored("run")
    before = json.loads(next(Path("run/evaluations").glob("*/results.json")).read_text())
    result = json.loads(cli("evaluate", "run", "--instance", "days", "--jobs", 1, "--json")[1])
    assert (result["folder"], result["solves"]) == (before["folder"], before["solves"])


def test_its_models_are_known_in_another_format_while_their_folder_is_there(stored):
    stored("run")
    Path("again").mkdir()
    for path in Path("days").iterdir():
        read_model(path).writeProblem(f"again/{path.name.removesuffix('.lp.gz')}.mps", verbose=False)
    test = Source.load("again").remembering(remembered("run")).split("test")
    assert {path.name for path in test.files.values()} == {"day9.mps", "day10.mps"}


def test_the_renewed_run_goes_back_to_its_earlier_rule_and_memory(stored, cli):
    stored("renewed")
    earlier = load_rule(next(Path("renewed/earlier-rules").glob("*.json")))
    assert Run.open(Path("renewed")).summary.renewal == "replaced" and load_rule("renewed") != earlier
    assert cli("restore", "renewed")[0] == 0 and load_rule("renewed").key == earlier.key
    assert solved("renewed").memory.solutions


def test_the_rule_with_lookahead_becomes_a_shortlist_and_says_so(stored, caplog):
    stored("lookahead")
    deployment = load_rule("lookahead").deployment
    handle = dso_branch.attach(model := models.mixed(0), "lookahead", force=True)
    model.optimize()
    assert deployment.shortlist == Run.open(Path("lookahead")).settings().rule.shortlist == 3 and handle.calls
    assert "its verdict is older" in caplog.text


def test_the_sweep_is_complete(stored, cli):
    stored("sweep")
    flags = ["--instance", "days", "--config", STORED / "small.yaml", "--trials", 2, "--out", "sweep", "--json"]
    before = json.loads(Path("sweep/summary.json").read_text())["trials"]
    assert json.loads(cli("sweep", *flags)[1])["trials"] == before and cli("report", "sweep")[0] == 0


@pytest.mark.parametrize("step", [*STEPS, "renewal"])
def test_a_stopped_run_says_where_it_was(stored, cli, step):
    stored(folder := f"stopped/{step}")
    assert "paused" in cli("status", folder)[1] and cli("report", folder)[0] == 0
    assert Run.open(Path(folder)).summary.stage == {"renewal": "tuning"}.get(step, step.replace("-", " "))


@pytest.mark.slow
@pytest.mark.parametrize("step", ["memory", "check", "renewal"])
def test_a_stopped_run_goes_on_and_loses_no_solve(stored, cli, step):
    stored(folder := f"stopped/{step}")
    solves = {path: path.read_bytes() for path in Path(folder).glob("history/*")}
    renew = ["tune", folder, "--instance", "recent", "--budget", "15s", "--jobs", 1]
    code, out, err = cli(*renew if step == "renewal" else ["train", "--resume", folder], "--json")
    assert code == 0, err
    assert json.loads(out)["check"]["cases"] and all(path.read_bytes() == old for path, old in solves.items())
