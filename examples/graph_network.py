"""The graph network of Gasse et al. (NeurIPS 2019) against a formula that is learnt from the same samples."""

import argparse
import copy
import itertools
import json
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, Dataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_dense_batch

import dso_branch

WIDTH = 64


class Prenorm(nn.Module):
    """A shift and a scale that the first batch fixes. Unlike a norm for each sample, it keeps sums of sizes apart."""

    shift: Tensor | None = None

    def forward(self, values: Tensor) -> Tensor:
        if self.shift is None:
            spread = values.detach().std(0)
            self.shift, self.scale = values.detach().mean(0), 1 / torch.where(spread > 1e-6, spread, 1)
        return (values - self.shift) * self.scale


def two_layers(inputs: int, outputs: int = WIDTH) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))


class Convolution(nn.Module):
    """Each target sums a message from each of its sources."""

    def __init__(self) -> None:
        super().__init__()
        self.source, self.target, self.edge = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(1, WIDTH)
        self.summed, self.output = nn.Sequential(nn.Linear(WIDTH, WIDTH), Prenorm()), two_layers(2 * WIDTH)

    def forward(self, sources: Tensor, targets: Tensor, start: Tensor, end: Tensor, edges: Tensor) -> Tensor:
        messages = self.edge(edges).add_(self.source(sources).index_select(0, start))
        messages = messages.add_(self.target(targets).index_select(0, end)).relu_()
        # A message's last layer is linear, so it can follow the sum: once a target, and not once an edge.
        sums = self.summed(torch.zeros_like(targets).index_add_(0, end, messages))
        return self.output(torch.cat([sums, targets], dim=1))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.variables = nn.Sequential(Prenorm(), two_layers(19), nn.ReLU())
        self.rows, self.edges = nn.Sequential(Prenorm(), two_layers(5), nn.ReLU()), Prenorm()
        self.to_rows, self.to_variables, self.score = Convolution(), Convolution(), two_layers(WIDTH, 1)

    def forward(self, graph: Data) -> Tensor:
        """A score for each candidate. Only their own edges bear on the second convolution."""
        (row, variable), edges = graph.edge_index, self.edges(graph.edge_attr)
        variables = self.variables(graph.variable_features)
        rows = self.to_rows(variables, self.rows(graph.row_features), variable, row, edges)
        place = torch.full((len(variables),), -1).index_put_((graph.candidates,), torch.arange(len(graph.candidates)))
        own = place[variable] >= 0
        found = self.to_variables(rows, variables[graph.candidates], row[own], place[variable[own]], edges[own])
        return self.score(found)[:, 0]


def deciding(network: Network, batch: Data) -> tuple[Tensor, Tensor]:
    """For each sample, the loss and whether the pick is a best candidate. Only scored candidates count."""
    labels = to_dense_batch(batch.y.nan_to_num(-1), batch.batch, fill_value=-1)[0]
    scores = to_dense_batch(network(batch), batch.batch)[0].masked_fill(labels < 0, -1e9)
    best = labels >= (1 - 1e-6) * labels.amax(1, keepdim=True)
    loss = scores.logsumexp(1) - scores.masked_fill(~best, -1e9).logsumexp(1)
    return loss, best.gather(1, scores.argmax(1, keepdim=True))


@torch.no_grad()
def loss_and_accuracy(network: Network, data: Dataset) -> list[float]:
    parts = zip(*(deciding(network, batch) for batch in DataLoader(data, 4)), strict=True)
    return [torch.cat(part).double().mean().item() for part in parts]


def trained(train: Dataset, valid: Dataset, seconds: float) -> Network:
    """Adam, slower by five when two epochs bring nothing, until five do or the time is up. The best epoch is kept."""
    torch.manual_seed(0)
    network, deadline = Network(), time.monotonic() + seconds
    with torch.no_grad():
        network(next(iter(DataLoader(train, 64, shuffle=True))))  # fixes each Prenorm
    optimiser, best = torch.optim.Adam(network.parameters(), 1e-3), (torch.inf, 0, network)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.2, patience=1)
    for epoch in itertools.count(1):
        for batch in DataLoader(train, 8, shuffle=True):
            optimiser.zero_grad()
            deciding(network, batch)[0].mean().backward()
            optimiser.step()
        loss, accuracy = loss_and_accuracy(network, valid)
        print(f"Epoch {epoch}: validation loss {loss:.3f}, top-1 {accuracy:.1%}", flush=True)
        schedule.step(loss)
        if loss < best[0]:
            best = loss, epoch, copy.deepcopy(network)
        if epoch - best[1] >= 5 or time.monotonic() > deadline:
            break
    return best[2]


def main(models: str, out: Path, seconds: float = 900, samples: Path = Path("samples"), **changes: Any) -> dict:
    settings = {"collect.graphs": True, "rule.max_depth": -1, "evaluate.baselines": [], **changes}
    jobs: dict[str, Any] = {"samples": samples, "settings": settings | {"tune.enabled": False, "trial_solves": 0}}
    run = dso_branch.train(models, out=out / "formula", **jobs)
    train, valid, test = (dso_branch.load_samples(run["run"], s, graph=True) for s in ("train", "valid", "test"))
    started = time.monotonic()
    network = trained(train, valid, seconds)
    figures = {"network": {"training_seconds": time.monotonic() - started, "top1": loss_and_accuracy(network, test)[1]}}
    top1 = dso_branch.accuracy([run["formula"]], test)[0]
    figures["formula"] = {"training_seconds": run["search"]["seconds"], "top1": top1}

    @dso_branch.feature
    def graph_network(model: Any, variables: list[Any]) -> Tensor:
        with torch.inference_mode():
            return network(dso_branch.node_graph(model, variables))

    result = dso_branch.evaluate(["graph_network", run["run"]], models, out=out / "evaluation", **jobs)
    print(repr(result))
    return figures | {"samples": [len(train), len(valid), len(test)], "evaluation": result}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", help="a family, or a folder of models")
    parser.add_argument("out", type=Path, help="a new folder")
    given = parser.parse_args()
    found = main(given.models, given.out)
    (given.out / "figures.json").write_text(json.dumps(found, indent=2))
    for name in ("network", "formula"):
        print(f"The {name}: test top-1 {found[name]['top1']:.1%}, after {found[name]['training_seconds']:.0f} s.")
