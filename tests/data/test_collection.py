import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from torch_geometric.loader import DataLoader

import dso_branch
from dso_branch import UserError
from dso_branch.data import episode
from dso_branch.data.collection import PATIENCE, collect, require_samples
from dso_branch.data.planning import plan_splits
from dso_branch.data.samples import Samples
from dso_branch.data.source import Source
from dso_branch.data.store import Store
from dso_branch.instances.folders import split_folder
from dso_branch.instances.listing import Folder
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import scip
from dso_branch.solver.features.catalogue import FEATURES
from tests.support import plain_formulas
from tests.support.crashes import Failing
from tests.support.small_runs import TINY, TINY_FLAGS, collected


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("samples")
    return root, collected(root)


@pytest.fixture
def root(stored, tmp_path):
    return shutil.copytree(stored[0], tmp_path / "samples")


def unscaled(plan):
    return Samples.join(list(plan.store.unscaled_parts()))


def assert_identical(a, b):
    assert a.features == b.features
    for field in ("values", "scores", "offsets"):
        np.testing.assert_array_equal(getattr(a, field), getattr(b, field))


def stamps(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*.npz")}


def test_one_worker_and_two_give_identical_samples_with_cuts_on(stored, tmp_path):
    for split, plan in collected(tmp_path, jobs=1).items():
        assert len(plan.store) >= plan.wanted
        assert_identical(unscaled(plan), unscaled(stored[1][split]))


def test_the_manifest_names_versions_and_disjoint_instances(stored):
    manifests = [json.loads((plan.store.folder / "manifest.json").read_text()) for plan in stored[1].values()]
    hashes = [entry["sha256"] for manifest in manifests for entry in manifest["episodes"].values()]
    assert len(set(hashes)) == len(hashes)
    assert manifests[0]["version"] == 2 and manifests[0]["features"] == list(FEATURES)
    assert manifests[0]["description"]["scip_version"] == scip.version()


def test_the_cap_leaves_candidates_unscored_but_scales_over_all(stored):
    plan = stored[1]["train"]
    raw, loaded = unscaled(plan), plan.store.load(scored_only=True)
    assert raw.sizes.max() > 12 and (loaded.sizes == np.minimum(raw.sizes, 12)).all() and raw.sizes.min() >= 2
    values, scores = raw.node(int(raw.sizes.argmax()))
    expected = (values - values.min(axis=0)) / np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0), 1)
    np.testing.assert_array_equal(loaded.node(int(raw.sizes.argmax()))[0], expected[~np.isnan(scores)])
    assert not raw.is_best[np.isnan(raw.scores)].any()
    assert not np.isnan(unscaled(stored[1]["test"]).scores).any()


def test_asking_for_more_tops_up(stored, root):
    before = stamps(root)
    collected(root)
    assert stamps(root) == before
    plan = collected(root, {"collect.train_samples": 45})["train"]
    assert before.items() < stamps(root).items() and len(plan.store) >= 45
    assert_identical(plan.store.load(30), stored[1]["train"].store.load(30))


def test_a_damaged_file_is_named_and_collected_again(stored, root, caplog):
    folder = root / stored[1]["valid"].store.folder.relative_to(stored[0])
    victim = sorted(folder.glob("*.npz"))[0]
    victim.write_bytes(victim.read_bytes()[:500])
    with pytest.raises(UserError, match=f"{victim.name} is damaged"):
        Store.open(folder).load()
    assert_identical(unscaled(collected(root)["valid"]), unscaled(stored[1]["valid"]))
    assert victim.name in caplog.text


def test_a_pickle_in_a_sample_file_is_refused(stored, root):
    folder = root / stored[1]["valid"].store.folder.relative_to(stored[0])
    victim = sorted(folder.glob("*.npz"))[0]
    with np.load(victim) as arrays:
        content = dict(arrays)
    np.savez(victim, **content | {"features": content["features"].astype(object)})
    with pytest.raises(UserError, match="damaged"):
        Store.open(folder).load()


def test_other_settings_or_another_scip_are_reported_and_not_reused(root, caplog, monkeypatch):
    before = stamps(root)
    assert not len(collected(root, {"collect.cap": 5, "collect.budget_seconds": 0})["train"].store)
    assert "their cap is 12, not 5" in caplog.text
    found = scip.version()
    monkeypatch.setattr(scip, "version", lambda: "11.0.0")
    assert not len(collected(root, {"collect.budget_seconds": 0})["test"].store)
    assert f"their scip_version is {found}, not 11.0.0" in caplog.text
    assert stamps(root) == before


def test_search_seeds_share_samples_and_collection_seeds_do_not(root):
    assert len(collected(root, {"seed": 7, "collect.budget_seconds": 0})["train"].store)
    assert not len(collected(root, {"collect.seed": 7, "collect.budget_seconds": 0})["train"].store)


def test_instances_solved_at_the_root_end_collection_with_a_reason(tmp_path):
    easy = {"collect.dimensions.items": 3, "collect.dimensions.bids": 6, "scip.presolving/maxrounds": -1}
    plans = collected(tmp_path, easy, splits=["train"])
    with pytest.raises(UserError, match=f"0 of 30 samples.*{PATIENCE} were solved without a choice to branch on"):
        require_samples(plans.values())


@pytest.mark.parametrize("seconds", [0.01, 0.03, 0.1, 0.3, 1.0])
def test_time_limits_leave_no_partial_sample(stored, seconds):
    instance = GeneratedInstance("cauctions", {"items": 100, "bids": 400}, 0, "train", 0)
    recipe = replace(stored[1]["test"].recipe, per_instance=1000, node_probability=1.0, instance_seconds=seconds)
    record, samples, _ = episode.run_episode(instance, 0, recipe, budget=1000)
    assert record.ended == "timelimit" and record.samples == len(samples)
    assert (samples.scores > 0).all() and np.isfinite(samples.values).all()


def test_an_error_of_scips_ends_one_solve_and_keeps_its_samples(stored):
    instance = Failing("cauctions", {"items": 70, "bids": 300}, 0, "valid", 0)
    recipe = replace(stored[1]["test"].recipe, per_instance=1000, node_probability=1.0)
    record, samples, _ = episode.run_episode(instance, 0, recipe, budget=1000)
    assert record.ended == "crashed" and record.samples == len(samples) >= 2


def test_a_node_whose_labelling_is_cut_short_is_dropped_and_counted(stored, monkeypatch):
    real = episode.labels.strong_branching_scores

    def out_of_time(model, *arguments):
        model.setParam("limits/time", model.getSolvingTime())
        return real(model, *arguments)

    monkeypatch.setattr(episode.labels, "strong_branching_scores", out_of_time)
    plan = stored[1]["train"]
    record, samples, _ = episode.run_episode(plan.instances[next(iter(plan.store.episodes))], 0, plan.recipe, 1000)
    assert (record.dropped, record.samples, len(samples)) == (1, 0, 0)


def test_a_solve_that_the_budget_cut_is_not_repeated_with_the_same_time(tmp_path):
    plan = plan_splits(Source.load("cauctions", TINY), tmp_path, ["train"])["train"]
    record, samples, _ = episode.run_episode(plan.instances[0], 0, plan.recipe, budget=0)
    plan.store.add(0, cut := replace(record, seconds=290.0), samples)
    assert collected(tmp_path, splits=["train"])["train"].store.episodes[0] == cut


def test_a_solve_that_the_budget_cut_is_done_again(stored, tmp_path):
    plan = plan_splits(Source.load("cauctions", TINY), tmp_path, ["valid"])["valid"]
    record, samples, _ = episode.run_episode(plan.instances[0], 0, plan.recipe, budget=0)
    assert record.ended == episode.OUT_OF_BUDGET
    plan.store.add(0, record, samples)
    collect([plan], 1, 1000)
    assert_identical(unscaled(plan), unscaled(stored[1]["valid"]))


def test_an_exception_in_the_callback_reaches_the_parent_as_itself(stored, tmp_path):
    plan = plan_splits(Source.load("cauctions", TINY), tmp_path, ["train"])["train"]
    with pytest.raises(TypeError, match="not supported between"):
        collect([replace(plan, recipe=replace(plan.recipe, cap="many"))], 2, 1000)
    with pytest.raises(UserError, match="Did you mean 'limits/gap'"):
        collect([replace(plan, recipe=replace(plan.recipe, scip={"limits/gapp": 1}))], 2, 1000)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to a process group")
def test_one_ctrl_c_stops_every_worker_and_keeps_finished_work(tmp_path):
    command = [sys.executable, "-m", "dso_branch", "collect", "--instance", "cauctions", *TINY_FLAGS]
    command += ["--set", "collect.train_samples=100000"]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )
    try:
        while process.poll() is None and len(stamps(tmp_path)) < 8:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=120)[1]  # returns only when every worker has closed the pipe
    finally:
        process.kill()
    assert process.returncode == 130 and "Traceback" not in errors
    stores = [Store.open(path.parent) for path in tmp_path.rglob("manifest.json")]
    assert sum(len(store.load()) for store in stores) >= 7
    assert {record.ended for store in stores for record in store.episodes.values()} <= {"full", "optimal"}


def test_a_folder_is_split_by_content_and_collected(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    for index in range(5):
        text = GeneratedInstance("cauctions", {"items": 40, "bids": 150}, 0, "unseen", index).text()
        (folder / f"{index}.lp").write_text(text)
        (folder / f"copy of {index}.LP").write_text(text)
    (folder / "notes.txt").write_text("not a model")
    assert [split.distinct for split in split_folder(Folder(folder)).values()] == [3, 1, 1]
    plans = collected(tmp_path / "samples", instance=folder)
    hashes = [{record.sha256 for record in plan.store.episodes.values()} for plan in plans.values()]
    assert len(set.union(*hashes)) == sum(map(len, hashes)) == 5
    assert len(dso_branch.load_samples(folder, "test", tmp_path / "samples")) >= 12

    (folder / "broken.mps").write_text("NAME broken\nROWS\n N")
    with pytest.raises(UserError, match=r"broken\.mps"):
        collected(tmp_path / "samples", instance=folder)


def test_models_that_give_no_samples_are_named_once_and_the_rest_go_on(tmp_path, caplog):
    train = tmp_path / "models" / "train"
    train.mkdir(parents=True)
    body = "Maximize\n x + y\nSubject To\n {}\n{}End\n"
    (train / "infeasible.lp").write_text(body.format("2 x + 2 y = 3", "General\n x y\n"))
    (train / "unbounded.lp").write_text(body.format("x - y <= 1", "General\n x y\n"))
    (train / "continuous.lp").write_text(body.format("x + y <= 1", ""))
    (train / "easy.lp").write_text(body.format("x + y <= 1", "General\n x y\n"))
    (train / "hard.lp").write_text(
        GeneratedInstance("facilities", {"customers": 150, "sites": 100}, 0, "test", 0).text()
    )
    for index, split in enumerate(["train", "valid", "test"]):
        (train.parent / split).mkdir(exist_ok=True)
        text = GeneratedInstance("cauctions", {"items": 30, "bids": 100}, 0, "test", index + 1).text()
        (train.parent / split / "good.lp").write_text(text)
    changes = {"collect.instance_seconds": 1, "collect.train_samples": 14}
    store = collected(tmp_path, changes, instance=train.parent, splits=["train"])["train"].store
    assert len(store) >= 14
    for name, reason in [("continuous", "purely continuous"), ("hard", "out of time"), ("easy", "solved without")]:
        assert f"{name}.lp: {reason}" in caplog.text
    assert "infeasible.lp: infeasible" in caplog.text and "unbounded.lp: unbounded" in caplog.text
    assert [episode.instance for episode in store.episodes.values()].count("hard.lp") == 1


def test_pseudo_candidates_include_integral_ones(tmp_path):
    plan = collected(tmp_path, {"collect.candidates": "pseudo", "collect.test_samples": 3}, splits=["test"])["test"]
    samples = unscaled(plan)
    assert (samples.column("sol_is_at_lb") == 1).any() and (samples.scores > 0).all()


def test_the_dataset_batches_and_scores(stored):
    data = dso_branch.load_samples("cauctions", "train", root=stored[0])
    batch = next(iter(DataLoader(data, batch_size=4)))
    assert batch.num_graphs == 4 and batch.x.shape == (len(batch.y), len(FEATURES)) and data.feature_names == FEATURES
    assert batch.x.min() >= 0 and batch.x.max() == 1

    formula, hits = dso_branch.parse("slack * acons_nb1"), []
    for node in data:
        x, y = node.x[~node.y.isnan()].numpy(), node.y[~node.y.isnan()].numpy()
        scores = [plain_formulas.value(formula, dict(zip(FEATURES, row, strict=True))) for row in x]
        hits.append(y[plain_formulas.pick(scores)] >= y.max() * (1 - 1e-6))
    assert dso_branch.accuracy([formula, "slack * acons_nb1"], data) == [np.mean(hits)] * 2
    assert dso_branch.accuracy([formula], data[3:14]) == [np.mean(hits[3:14])]


def test_loading_what_is_not_there(stored):
    with pytest.raises(UserError, match="Did you mean 'valid'"):
        dso_branch.load_samples("cauctions", "validation", root=stored[0])
    with pytest.raises(UserError, match="dso-branch collect --instance indset"):
        dso_branch.load_samples("indset", "train", root=stored[0])


def test_thinned_samples_reach_further_into_a_solve_and_have_a_store_of_their_own(tmp_path, monkeypatch):
    def labelled_at(recipe):
        nodes = []
        monkeypatch.setattr(episode.Recorder, "record", lambda own: note(own, nodes))
        episode.run_episode(plan.instances[0], 0, recipe, 1000)
        return nodes

    def note(recorder, nodes, record=episode.Recorder.record):
        nodes.append(recorder.model.getNTotalNodes())
        record(recorder)

    larger = {"collect.dimensions.items": 70, "collect.dimensions.bids": 350, "collect.node_probability": 1.0}
    source = Source.load("cauctions", TINY, larger, {"collect.thin_after": 1, "collect.per_instance": 4})
    plan = plan_splits(source, tmp_path, ["train"])["train"]
    assert [replace(plan.recipe, thin_after=10).share_labelled(nodes) for nodes in (1, 10, 40)] == [1, 1, 0.25]
    assert labelled_at(plan.recipe)[-1] > labelled_at(replace(plan.recipe, thin_after=None))[-1]

    thinned = collected(tmp_path, {"collect.thin_after": 2, "collect.train_samples": 3}, 1, splits=["train"])
    usual = plan_splits(Source.load("cauctions", TINY), tmp_path, ["train"])
    assert len(thinned["train"].store) and not len(usual["train"].store)
