"""A real Ray cluster of two nodes on the loopback interface."""

import json
import os
import pickle
import socket
import time
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest

import dso_branch
from dso_branch import UserError
from dso_branch.data.collection import collect
from dso_branch.data.planning import plan_splits
from dso_branch.data.source import Source
from dso_branch.evaluation.comparison import Comparison
from dso_branch.evaluation.roles import baseline
from dso_branch.evaluation.solving import Case
from dso_branch.evaluation.stored_solves import StoredSolves
from dso_branch.instances.sources import FileInstance, GeneratedInstance
from dso_branch.settings.loading import load_settings
from dso_branch.workers import open_pool
from dso_branch.workers.cluster import private_cluster
from dso_branch.workers.pool import Job
from tests.support.small_runs import FEW_CUTS, TINY, collected


@pytest.fixture(scope="module")
def cluster():
    with private_cluster():
        ray = pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 4}
        cluster = Cluster(
            True, head_node_args=node | {"num_cpus": 1, "include_dashboard": False, "_system_config": quick}
        )
        try:
            cluster.second = cluster.add_node(num_cpus=1, num_gpus=1, **node)
            ray.init(cluster.address, _node_ip_address="127.0.0.1", logging_level="ERROR")
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_a_worker_that_needs_a_gpu_is_placed_where_there_is_one_and_reserves_it(cluster):
    """The GPU is one that Ray is told of. No code runs on it."""
    with open_pool(None, cluster.address, gpu=True) as pool:
        jobs = [Job("", 0, os.getenv, ("CUDA_VISIBLE_DEVICES",))]
        assert [done.result for done in pool.run(lambda _: jobs.pop() if jobs else None)] == ["0"] and len(pool) == 1


def test_a_file_travels_with_its_job(tmp_path):
    (tmp_path / "m.lp").write_text("Maximize\n x\nSubject To\n x <= 3\nEnd\n")
    sent, sha256 = pickle.dumps(FileInstance(tmp_path / "m.lp")), FileInstance(tmp_path / "m.lp").sha256
    (tmp_path / "m.lp").unlink()
    assert (pickle.loads(sent).sha256, pickle.loads(sent).load().getNVars()) == (sha256, 1)


@pytest.fixture
def in_a_new_process(python):
    """Ray keeps its connection and its access token for the life of a process."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    return lambda *lines: python("-c", "\n".join(["from dso_branch.workers import open_pool", *lines]), timeout=300)


@pytest.mark.slow
def test_each_stage_of_a_command_can_start_its_own_local_cluster(in_a_new_process):
    done = in_a_new_process(
        "from dso_branch.workers.pool import Job",
        "for number in (-2, -3):",
        "    with open_pool(1, 'local') as pool:",
        "        jobs = iter([Job('', 0, abs, (number,))])",
        "        print(*(each.result for each in pool.run(lambda machine: next(jobs, None))))",
    )
    assert done.stdout.split() == ["2", "3"], done.stderr


def test_an_address_without_a_cluster_is_named(in_a_new_process):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = in_a_new_process(f"with open_pool(1, '{address}'): pass")
    assert f"UserError: Cannot reach Ray at {address}" in done.stderr


def test_local_and_ray_collection_give_identical_samples(cluster, tmp_path):
    local = collected(tmp_path / "local", splits=["train"])["train"].store.load()
    plan = plan_splits(Source.load("cauctions", TINY), tmp_path / "ray", ["train"])["train"]
    collect([plan], None, 1000, cluster.address)
    for field in ("values", "scores", "offsets"):
        np.testing.assert_array_equal(getattr(plan.store.load(), field), getattr(local, field))


def test_a_users_feature_reaches_the_cluster_and_its_fault_comes_back(cluster, tmp_path):
    @dso_branch.feature
    def mine(model, variables):
        return [variable.getObj() for variable in variables]

    @dso_branch.feature
    def faulty(model, variables):
        return {}["key"]

    settings = TINY | {"evaluate.count": 1, "evaluate.baselines": [], "ray": cluster.address}
    result = dso_branch.evaluate(["mine", "coefs"], "cauctions", out=tmp_path / "good", settings=settings)
    _, own, native = result["solves"]
    assert own["lp_iterations"] == native["lp_iterations"] and result["policies"][1]["rule_calls"]
    with pytest.raises(UserError, match=r'in faulty\n    return \{\}\["key"\]'):
        dso_branch.evaluate(["faulty"], "cauctions", out=tmp_path / "bad", settings=settings)


def test_a_race_pairs_only_solves_of_one_node(cluster, tmp_path):
    settings = TINY | {"tune.seconds": 30, "trial_solves": 1, "ray": cluster.address, "collect.dimensions.bids": 150}
    found = dso_branch.tune("slack", "cauctions", out=tmp_path, settings=settings)["tuning"]
    batches = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("history/*.json"))]
    raced = [batch for batch in batches if batch["rules"][0]["formula"]]
    assert found["challengers"] and len({batch["machine"] for batch in raced}) == 2
    places = Counter((batch["case"], batch["machine"]) for batch in raced for _ in batch["solves"])
    assert max(each["cases"] for each in found["challengers"]) <= sum(count > 1 for count in places.values())


def test_pairs_stay_on_one_node_and_a_node_that_dies_loses_nothing(cluster, tmp_path, monkeypatch):
    instances = (GeneratedInstance("cauctions", {"items": 30, "bids": 100}, 0, "test", index) for index in range(8))
    cases = [Case(instance, 0, FEW_CUTS, 60) for instance in instances]
    comparison = Comparison(tmp_path, [baseline("relpscost"), baseline("pscost")], cases)
    store, stored = StoredSolves.add, []

    def store_then_kill(*arguments):
        stored.append(store(*arguments))
        if len(stored) == 5:
            cluster.remove_node(cluster.second, allow_graceful=False)
            # Its worker outlives the node by a moment, which is enough for the remaining solves.
            deadline = time.monotonic() + 120
            while sum(node["Alive"] for node in pytest.importorskip("ray").nodes()) > 1:
                assert time.monotonic() < deadline
                time.sleep(0.1)
        return stored[-1]

    monkeypatch.setattr(StoredSolves, "add", store_then_kill)
    with open_pool(None, cluster.address) as pool:
        jobs = iter([Job("", 0, os.getenv, ("OMP_NUM_THREADS",))] * 2)
        assert [done.result for done in pool.run(lambda machine: next(jobs, None))] == ["1", "1"]
        jobs = iter([Job("", 0, load_settings, ("setcovr",))])
        with pytest.raises(UserError, match=r"^Unknown family"):
            list(pool.run(lambda machine: next(jobs, None)))
        assert len(pool.machines) == 2
        comparison.run(pool)
        assert len(pool.machines) == 1
    assert [outcome.status for row in comparison.rows() for outcome in row.outcomes.values()] == ["optimal"] * 16
    places = Counter((solve.instance, solve.machine) for solve in stored)
    assert len({instance for (instance, _), count in places.items() if count == 2}) == 8
