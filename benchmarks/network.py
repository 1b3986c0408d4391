"""The graph network of examples/graph_network.py beside a formula, in a quarter of an hour for each family."""

import argparse
from pathlib import Path

from benchmarks.common import SAMPLES, print_table
from dso_branch.data.planning import stored_split
from examples import graph_network

SETTINGS = {"collect.train_samples": 1000, "collect.valid_samples": 250, "collect.test_samples": 250}
SECONDS, INSTANCES = 300, 12


def main(family: str) -> None:
    changes = SETTINGS | {"evaluate.count": INSTANCES}
    found = graph_network.main(family, Path("logs/network", family), SECONDS, SAMPLES, **changes)
    default, *solved = found["evaluation"]["policies"]
    rows = [[family, "relpscost", "", "", f"{default['seconds']:.1f}", "", f"{default['nodes']:.0f}"]]
    for name, own in zip(("network", "formula"), solved, strict=True):
        speedup = "{:.2f} ({:.2f} to {:.2f})".format(own["speedup"], *own["ci95"])
        learnt = [f"{found[name]['training_seconds']:.0f}", f"{100 * found[name]['top1']:.1f}"]
        rows.append([family, name, *learnt, f"{own['seconds']:.1f}", speedup, f"{own['nodes']:.0f}"])
    print_table(["Family", "Rule", "Training, s", "Test top-1, %", "Solve, s", "Speed-up", "Nodes"], rows)
    store = stored_split(family, "train", SAMPLES, SETTINGS, graphs=True)
    size = sum(path.stat().st_size for path in store.folder.iterdir())
    print(f"Samples: {found['samples']}, and {size / len(store) / 1000:.0f} kB each on disk.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family")
    main(parser.parse_args().family)
