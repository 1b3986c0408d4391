"""How long runs scale: with workers, with iterations and with samples. All on small auctions."""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import SMALL, flags_of, print_table
from benchmarks.end_to_end import measured
from dso_branch.settings.schema import CollectSettings

SOURCE = ["--instance", "cauctions", *flags_of(SMALL)]
CHEAP = {"collect.dimensions": {"items": 50, "bids": 220}, "collect.per_instance": 100, "collect.cap": 4}
CHEAP |= {"collect.test_cap": 4}
SEARCH_ONLY = ["--no-tune", "--set", "trial_solves=0"]


def workers(folder: Path) -> None:
    def seconds(jobs: int, name: str) -> float:
        more = flags_of({"collect.train_samples": 3000, "collect.valid_samples": 1000, "collect.test_samples": 1000})
        return measured(["collect", *SOURCE, *more, "--jobs", str(jobs), "--samples", str(folder / name)], quiet=True)[
            0
        ]

    one, two = seconds(1, "one"), seconds(2, "two")
    with ThreadPoolExecutor(2) as threads:
        apart = max(threads.map(seconds, (1, 1), "ab")) / 2
    rows = [("One worker", one), ("Two workers", two), ("Half the time of two separate commands at once", apart)]
    print_table(
        ["Collecting 5,000 samples", "seconds", "speed-up"], [(n, f"{s:.1f}", f"{one / s:.2f}") for n, s in rows]
    )


def iterations(folder: Path) -> None:
    places = ["--samples", str(folder), "--out", str(folder / "run"), "--set", "search.patience=3000", "--jobs", "1"]
    metrics, seen = folder / "run" / "metrics.csv", {}

    def note(resident: int) -> None:
        seen[metrics.read_bytes().count(b"\n") - 1 if metrics.exists() else 0] = resident

    measured(["train", *SOURCE, *SEARCH_ONLY, *places, "--iterations", "3000"], note, quiet=True)
    spans = [(first, first + 500) for first in range(0, 3000, 500)]
    sizes = [np.median([size for at, size in seen.items() if low < at < high]) for low, high in spans]
    print_table(
        ["Iterations", *(f"to {high}" for _, high in spans)], [["Resident, MB", *(f"{s / 1e6:.0f}" for s in sizes)]]
    )


def samples(folder: Path) -> None:
    rows = []
    for times in (1, 10):
        counts = {
            f"collect.{name}": times * getattr(CollectSettings(), name)
            for name in ("train_samples", "valid_samples", "test_samples")
        }
        common, run = [*SOURCE, *flags_of(counts | CHEAP), "--samples", str(folder / f"s{times}")], folder / f"r{times}"
        collecting = measured(["collect", *common], quiet=True)
        training = measured(["train", *common, *SEARCH_ONLY, "--iterations", "15", "--out", str(run)], quiet=True)
        search = json.loads((run / "summary.json").read_text())["search"]
        disk = sum(path.stat().st_size for path in (folder / f"s{times}").rglob("*.npz"))
        figures = (disk / 1e6, collecting[0], collecting[1] / 1e6, 1e3 * search["seconds"] / 14, training[1] / 1e6)
        rows.append([search["train_samples"], *(f"{figure:.0f}" for figure in figures)])
    print_table(["Training samples", "on disk, MB", "collect, s", "collect, MB", "an iteration, ms", "train, MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["workers", "iterations", "samples"])
    with tempfile.TemporaryDirectory() as scratch:
        globals()[parser.parse_args().what](Path(scratch))
