"""Samples as a PyTorch Geometric dataset."""

import torch
from torch_geometric.data import Data, Dataset

from dso_branch.data.samples import Samples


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


def samples_of(dataset: SampleDataset) -> Samples:
    """The samples of a dataset, or of a slice or shuffle of one."""
    whole = dataset.indices() == range(len(dataset._samples))
    return dataset._samples if whole else dataset._samples.take(dataset.indices())
