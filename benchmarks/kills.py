"""Kills `train` and `evaluate` with SIGKILL at random moments, resumes them, and compares with an undisturbed run."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import SMALL, command_line, flags_of

SETTINGS = SMALL | {"collect.train_samples": 900, "trial_solves": 0}
TRAIN = ["train", "--instance", "cauctions", "--out", "run", "--iterations", "80", "--no-tune", *flags_of(SETTINGS)]
EVALUATE = ["evaluate", "run", "--instance", "cauctions", "--count", "30", "--out", "evaluation"]
STAGES = {
    "collection": ("samples/*/*/*.npz", 7),
    "search": ("run/checkpoints/*.pt", 7),
    "evaluation": ("evaluation/solves/*.json", 6),
}
"""The files that show progress, and the number of kills."""


def start(folder: Path, arguments: list[str]) -> subprocess.Popen[bytes]:
    command = [*command_line({"steps.search.CHECKPOINT_EVERY": 5}), *arguments]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )


def finished_work(folder: Path) -> dict[Path, bytes]:
    """Samples count as finished once the manifest names them."""
    files = list(folder.glob("evaluation/solves/*.json"))
    for manifest in folder.glob("samples/*/*/manifest.json"):
        episodes = json.loads(manifest.read_text())["episodes"]
        files += [manifest.parent / f"{int(index):05d}.npz" for index, each in episodes.items() if each["samples"]]
    return {path: path.read_bytes() for path in files}


def outcome(folder: Path) -> list[object]:
    """All that does not depend on the clock."""
    texts = [(folder / "run" / name).read_text() for name in ("best.txt", "all_expressions.txt", "finalists.json")]
    metrics = [line.split(",")[:-2] for line in (folder / "run/metrics.csv").read_text().splitlines()]
    solves = json.loads((folder / "evaluation/results.json").read_text())["solves"]
    return [texts, metrics, [(each["instance"], each["policy"], each["nodes"], each["objective"]) for each in solves]]


def kill_after(process: subprocess.Popen[bytes], progressed: Callable[[], bool], delay: float) -> None:
    while process.poll() is None and not progressed():
        time.sleep(0.005)
    time.sleep(delay)
    if process.poll() is not None:
        sys.exit(f"The command ended by itself, with {process.returncode}, before it could be killed.")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        calm, rough, kept = Path(one), Path(other), {}
        assert start(calm, TRAIN).wait() == start(calm, EVALUATE).wait() == 0
        for stage, (pattern, kills) in STAGES.items():
            if stage == "evaluation":
                assert start(rough, ["train", "--resume", "run"]).wait() == 0
            for _ in range(kills):
                resumed = ["train", "--resume", "run"] if (rough / "run").exists() else TRAIN
                process, before = start(rough, EVALUATE if stage == "evaluation" else resumed), set(rough.glob(pattern))
                kill_after(process, lambda p=pattern, b=before: bool(set(rough.glob(p)) - b), rng.uniform(0, 0.6))
                assert stage == "evaluation" or json.loads((rough / "run/summary.json").read_text())["stage"] == stage
                assert kept.items() <= finished_work(rough).items(), "finished work was lost or done again"
                kept = finished_work(rough)
            print(f"{kills} kills in the {stage}.", flush=True)
        assert start(rough, EVALUATE).wait() == 0 and kept.items() <= finished_work(rough).items()
        assert outcome(rough) == outcome(calm), "the results differ"
    print("Nothing finished was lost, and the formulas, metrics and trees equal those of the undisturbed run.")


if __name__ == "__main__":
    main()
