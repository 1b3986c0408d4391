import os
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
from torch_geometric.loader import DataLoader

import dso_branch
from examples import graph_network
from tests.support.small_runs import SEARCH

EXAMPLES = Path(graph_network.__file__).parent


def test_the_notebook_runs_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copy(EXAMPLES / "knapsack.py", tmp_path)
    notebook = nbformat.read(EXAMPLES / "bench.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=400)

    def shown(start):
        outputs = next(cell for cell in notebook.cells if cell.source.startswith(start)).outputs
        return outputs[-1].data, "".join(each.get("text", "") for each in outputs)

    result, notices = shown("result = ")
    assert len(result["text/plain"].splitlines()) < 25 and "speed-up" in result["text/plain"]
    assert "Solving 10 of the 30 models" in notices and "evaluate.split=all" in notices
    assert "Labelling nodes" in shown("settings = ")[1]
    assert "dearest * frac_product" in shown("solves = ")[0]["text/html"]


def test_the_graph_network_learns_and_is_raced_in_the_workers(tmp_path):
    settings = SEARCH | {"search.iterations": 2, "collect.test_samples": 60, "evaluate.count": 2, "jobs": 2}
    found = graph_network.main("cauctions", tmp_path / "out", 3, tmp_path / "samples", **settings)
    test = dso_branch.load_samples(tmp_path / "out" / "formula", "test", graph=True)
    scores = [graph.y[graph.y.isfinite()] for graph in test]
    by_chance = sum((each >= (1 - 1e-6) * each.max()).double().mean() for each in scores) / len(test)
    assert found["network"]["top1"] > by_chance + 0.15
    _, network, formula = found["evaluation"]["policies"]
    assert network["name"] == "graph_network" and network["solved"] == formula["solved"] == 2 and network["rule_calls"]

    network, (batch,) = graph_network.Network(), DataLoader(test[:4], 4)
    together = network(batch).tolist()
    assert together == pytest.approx(torch.cat([network(graph) for graph in test[:4]]).tolist(), abs=1e-4)
