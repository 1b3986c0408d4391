"""What a search writes as it goes: text records, TensorBoard curves and checkpoints."""

import csv
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import torch
from torch.utils.tensorboard import SummaryWriter

from dso_branch import storage
from dso_branch.formula.expression import Formula
from dso_branch.search.finalists import Finalist
from dso_branch.search.loop import METRICS, Step

FORMAT_VERSION = 1
"""Of summary.json, which also vouches for the folder's text and CSV files."""
CHECKPOINT_VERSION = 1
_CHECKPOINTS_KEPT = 3


def write_summary(run: Path, content: dict[str, Any]) -> None:
    storage.write_document(run / "summary.json", "run", FORMAT_VERSION, content)


def write_checkpoint(run: Path, state: dict[str, Any]) -> None:
    folder = run / "checkpoints"
    with storage.atomic_file(folder / f"{state['iteration']:09d}.pt") as file:
        torch.save({"version": CHECKPOINT_VERSION, **state}, file)
    for old in sorted(folder.glob("*.pt"))[:-_CHECKPOINTS_KEPT]:
        old.unlink()


class RunLog(ExitStack):
    """Use it in a `with` block. Text records are written line by line, so a stopped run has all up to then."""

    def __init__(self, run: Path) -> None:
        super().__init__()
        self._run = run
        self._best, self._expressions = self._open("best.txt"), self._open("all_expressions.txt")
        self._metrics = csv.DictWriter(self._open("metrics.csv"), ["iteration", *METRICS], lineterminator="\n")
        self._metrics.writeheader()
        self._board = self.enter_context(SummaryWriter(str(run), max_queue=1000, flush_secs=10))
        self._listed: set[Formula] = set()

    def record(self, step: Step) -> None:
        self._metrics.writerow({"iteration": step.iteration} | {name: f"{x:.6g}" for name, x in step.metrics.items()})
        for name, value in step.metrics.items():
            self._board.add_scalar(name, value, step.iteration)
        for entry in step.validated:
            if entry.formula not in self._listed:
                self._listed.add(entry.formula)
                self._expressions.write(_line(entry))
        if step.improvement:
            self._best.write(_line(step.improvement))

    def _open(self, name: str) -> TextIO:
        return self.enter_context((self._run / name).open("w", encoding="utf-8", newline="", buffering=1))


def _line(entry: Finalist) -> str:
    return f"iteration:{entry.iteration}_precision:{entry.valid_top1:.4f}\t{entry.formula}\n"
