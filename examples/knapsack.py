"""Multi-dimensional knapsack: choose the most valuable items that fit five capacities at once."""

import argparse
from pathlib import Path

import numpy as np
import pyscipopt


def build(number: int, items: int = 40, resources: int = 5) -> pyscipopt.Model:
    """Values go with weights, which is what makes it hard."""
    rng, model = np.random.default_rng(number), pyscipopt.Model(f"knapsack-{number}")
    weights = rng.integers(1, 1001, (resources, items))
    values = np.round(weights.mean(axis=0) + 500 * rng.random(items))
    take = [model.addVar(f"take_{j}", "B") for j in range(items)]
    for i, row in enumerate(weights.tolist()):
        model.addCons(pyscipopt.quicksum(w * x for w, x in zip(row, take, strict=True)) <= sum(row) // 2, f"room_{i}")
    model.setObjective(pyscipopt.quicksum(v * x for v, x in zip(values.tolist(), take, strict=True)), "maximize")
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write 100 of them as MPS files.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True)
    for number in range(100):
        build(number).writeProblem(str(folder / f"knapsack-{number:03d}.mps"), verbose=False)
