import zipfile

import numpy as np
import pyscipopt
import pytest
import torch
from torch_geometric.loader import DataLoader

import dso_branch
from dso_branch import UserError
from dso_branch.data.graphs import Packer, unpacked
from dso_branch.data.store import Store
from dso_branch.solver import scip
from dso_branch.solver.graph import graph_of
from tests.support import models
from tests.support.small_runs import collected


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    collected(folder := tmp_path_factory.mktemp("samples"), {"collect.graphs": True}, splits=["train"])
    return folder


def graphs_of(model, nodes=25):
    graphs = []

    def visit(model):
        graphs.append(graph_of(scip.address(model), [each.ptr() for each in model.getLPBranchCands()[0]]))

    models.Watcher(model, visit).solve(nodes)
    return graphs


def test_a_graph_worked_out_on_paper():
    """The LP optimum is x = 1, y = 0.75, and the dual value of the row's right side is -1/4."""
    model, found = models.bare(pyscipopt.Model()), []
    model.setParams({"propagating/maxrounds": 0, "propagating/maxroundsroot": 0, "misc/scaleobj": False})
    x, y = model.addVar("x", "B", obj=-2), model.addVar("y", "B", obj=-1)
    model.addCons((3 * x + 4 * y <= 6) >= 1)
    models.Watcher(model, lambda model: found.append(dso_branch.node_graph(model, [y, x]))).solve()
    graph, norm = found[0], np.sqrt(5)
    np.testing.assert_allclose(
        graph.variable_features[graph.candidates][:, [0, 8, 9]], [[-1 / norm, 0.75, 0.75], [-2 / norm, 1, 0]]
    )
    expected = [[-1 / 5, 2 / norm, 0, 0.05 / norm], [6 / 5, -2 / norm, 1, -0.05 / norm]]
    np.testing.assert_allclose(graph.row_features[:, :4], expected, rtol=1e-6)
    matrix = torch.zeros(2, 2).index_put_(tuple(graph.edge_index), graph.edge_attr[:, 0])
    np.testing.assert_allclose(matrix[:, graph.candidates], [[-0.8, -0.6], [0.8, 0.6]])
    with pytest.raises(UserError, match="in a feature"):
        dso_branch.node_graph(model, [x])


@pytest.mark.parametrize("make", [lambda: models.mixed(2, cuts=True), models.with_row_constants])
def test_the_lp_solution_meets_every_row_and_the_tight_ones_exactly(make):
    for graph in graphs_of(make()):
        terms = graph.coefficients * graph.variables[graph.columns, 8]
        slack = graph.rows[:, 0] - np.bincount(np.repeat(np.arange(len(graph.rows)), graph.sizes), terms)
        assert slack.min() > -1e-4 and np.abs(slack[graph.rows[:, 2] == 1]).max() < 1e-4


def test_packing_loses_nothing_through_cuts_and_restarts_and_keeps_a_row_once():
    model = models.restarting(models.small("setcover", cuts=True, rows=300, columns=300))
    model.setPresolve(pyscipopt.SCIP_PARAMSETTING.FAST)
    graphs, packer = graphs_of(model) + graphs_of(models.mixed(2, cuts=True)), Packer()
    for graph in graphs:
        packer.add(graph)
    arrays = packer.arrays()
    for node, graph in enumerate(graphs):
        for found, expected in zip(unpacked(arrays, node), graph, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert len(arrays["row_columns"]) < sum(len(graph.columns) for graph in graphs) / 3


def test_graphs_change_no_sample(root, tmp_path):
    plain = collected(tmp_path, splits=["train"])["train"].store
    assert "graphs" not in plain.description and len(np.load(plain.folder / "00000.npz").files) == 5
    graphs, nodes = (
        dso_branch.load_samples("cauctions", "train", root, graph=True),
        dso_branch.load_samples("cauctions", "train", tmp_path),
    )
    assert len(graphs) == len(nodes) >= 30 and graphs.feature_names == nodes.feature_names
    for graph, node in zip(graphs, nodes, strict=True):
        torch.testing.assert_close((graph.x, graph.y), (node.x, node.y), rtol=0, atol=0, equal_nan=True)
        value = graph.variable_features[graph.candidates, graphs.variable_feature_names.index("sol_val")]
        scaled = graph.x[:, graphs.feature_names.index("sol_val")]
        torch.testing.assert_close(value.min() + scaled * (value.max() - value.min()), value)
    assert dso_branch.accuracy(["slack"], graphs[3:20]) == dso_branch.accuracy(["slack"], nodes[3:20])
    with pytest.raises(UserError, match=r"no train samples with graphs.*collect\.graphs=true"):
        dso_branch.load_samples("cauctions", "train", tmp_path, graph=True)


def test_a_batch_keeps_each_graph_to_itself(root):
    def summed(graph):
        row, variable = graph.edge_index
        terms = graph.row_features[row, 3] * graph.edge_attr[:, 0]
        return torch.zeros(len(graph.variable_features)).index_add_(0, variable, terms)[graph.candidates]

    data = dso_branch.load_samples("cauctions", "train", root, graph=True).shuffle()[:9]
    (batch,) = DataLoader(data, batch_size=9)
    torch.testing.assert_close(summed(batch), torch.cat([summed(graph) for graph in data]))
    assert batch.ptr.diff().tolist() == [len(graph.y) for graph in data] and len(batch.batch) == len(batch.y)


def test_a_job_without_graphs_reuses_and_tops_up_samples_that_have_them(root):
    (before,) = (root / "cauctions").iterdir()
    assert collected(root, {"collect.train_samples": 40}, splits=["train"])["train"].store.folder == before
    assert len(list(dso_branch.load_samples("cauctions", "train", root, graph=True))) >= 40


def test_a_graph_is_read_when_it_is_asked_for_and_a_damaged_one_is_made_again(root):
    path = next(root.glob("cauctions/*/00000.npz"))
    whole, content = Store.open(path.parent).graph(0, 0), bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        content[archive.getinfo("variables_0.npy").header_offset + 200] ^= 0xFF
    path.write_bytes(content)
    data = dso_branch.load_samples("cauctions", "train", root, graph=True)
    assert len(data[-1].y)
    with pytest.raises(UserError, match="damaged"):
        data[0]
    collected(root, splits=["train"])
    np.testing.assert_array_equal(data[0].variable_features, whole.variables)
