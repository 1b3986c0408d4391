"""Samples as PyTorch Geometric datasets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from dso_branch.data.samples import Samples
from dso_branch.data.store import Selection, Store
from dso_branch.solver.graph import ROW_FEATURES, VARIABLE_FEATURES, Graph

Parts = Sequence[tuple[Store, Selection]]


class NodeGraph(Data):
    """`variable_features`, `row_features`, `edge_index` from rows to variables, `edge_attr`, and `candidates`.

    PyG takes the candidates for its nodes, so a batch's `batch` and `ptr` go with `candidates`, `x` and `y`.
    """

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "edge_index":
            return torch.tensor([[len(self.row_features)], [len(self.variable_features)]])
        return len(self.variable_features) if key == "candidates" else super().__inc__(key, value, *args, **kwargs)


def as_data(graph: Graph) -> NodeGraph:
    return NodeGraph(
        variable_features=torch.from_numpy(graph.variables),
        row_features=torch.from_numpy(graph.rows),
        edge_index=torch.from_numpy(np.stack([np.repeat(np.arange(len(graph.sizes)), graph.sizes), graph.columns])),
        edge_attr=torch.from_numpy(graph.coefficients[:, None]),
        candidates=torch.from_numpy(graph.candidates),
        num_nodes=len(graph.candidates),
    )


class SampleDataset(Dataset):
    """One `Data` for each node, which PyG's `DataLoader` can batch.

    `x` has a row of scaled float32 features for each candidate, in the order of `feature_names`. `y` has each
    candidate's strong-branching score in float64, or NaN if it was not scored.
    """

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self._samples = samples
        self.feature_names = samples.features

    def len(self) -> int:
        return len(self._samples)

    def get(self, idx: int) -> Data:
        values, scores = self._samples.node(idx)
        return Data(x=torch.tensor(values), y=torch.tensor(scores))


class GraphDataset(Dataset):
    """One `NodeGraph` for each node, with the `x` and `y` of `SampleDataset`. Each is read when it is asked for."""

    variable_feature_names, row_feature_names = VARIABLE_FEATURES, ROW_FEATURES

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self._parts = parts
        self._solves = [(store, index) for store, selection in parts for index, _ in selection]
        self._starts = np.cumsum([0, *(count for _, selection in parts for _, count in selection)])
        self._last: tuple[int, Samples] | None = None
        self.feature_names = tuple(name for name in parts[0][0].features if all(name in s.features for s, _ in parts))

    def len(self) -> int:
        return int(self._starts[-1])

    def get(self, idx: int) -> NodeGraph:
        solve = int(np.searchsorted(self._starts, idx, "right")) - 1
        (store, index), node = self._solves[solve], int(idx - self._starts[solve])
        if (last := self._last) is None or last[0] != solve:
            last = self._last = solve, store.read(index)
        own = last[1].take([node]).with_features(self.feature_names).scaled()
        return as_data(store.graph(index, node)).update({"x": torch.tensor(own.values), "y": torch.tensor(own.scores)})


def loaded(parts: Parts) -> Samples:
    each = [store.load(selection) for store, selection in parts]
    return each[0] if len(each) == 1 else Samples.join(each)


def samples_of(dataset: SampleDataset | GraphDataset) -> Samples:
    """The samples of a dataset, or of a slice or shuffle of one."""
    samples = loaded(dataset._parts) if isinstance(dataset, GraphDataset) else dataset._samples
    return samples if dataset.indices() == range(len(samples)) else samples.take(dataset.indices())
