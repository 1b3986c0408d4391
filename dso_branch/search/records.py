"""What a search writes as it goes: text records, TensorBoard curves and checkpoints."""

import csv
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from torch.utils.tensorboard import SummaryWriter

from dso_branch.runtime import storage
from dso_branch.search import checkpoints
from dso_branch.search.finalists import Finalist
from dso_branch.search.search import METRICS, Iteration

_BEST, _ALL, _METRICS = "best.txt", "all_expressions.txt", "metrics.csv"
_COLUMNS = ["iteration", *METRICS]


class Records(ExitStack):
    """Use it in a `with` block. A checkpoint holds the records up to its iteration, and they start again from those.

    So whatever a killed run wrote after its checkpoint is neither doubled nor left behind.
    """

    def __init__(self, run: Path, state: checkpoints.State | None) -> None:
        super().__init__()
        self._run = run
        texts = state["records"] if state else {_BEST: "", _ALL: "", _METRICS: ",".join(_COLUMNS) + "\n"}
        checkpoints.discard_after(run, state["iteration"] if state else 0)
        self._files = {name: self._open(name, texts[name]) for name in (_BEST, _ALL, _METRICS)}
        self._listed = {line.partition("\t")[2] for line in texts[_ALL].splitlines()}
        self._rewards: dict[int, float] = {}
        self._reward = 0.0
        for stale in run.glob("events.out.tfevents.*"):
            stale.unlink()
        self._board = self.enter_context(SummaryWriter(str(run), max_queue=1000, flush_secs=10))
        for row in csv.DictReader(texts[_METRICS].splitlines()):
            self._plot(row)

    def record(self, step: Iteration) -> None:
        row = {"iteration": str(step.iteration)} | {name: f"{value:.6g}" for name, value in step.metrics.items()}
        self._files[_METRICS].write(",".join(row.get(column, "") for column in _COLUMNS) + "\n")
        self._plot(row)
        for entry in step.validated:
            if str(entry.formula) not in self._listed:
                self._listed.add(str(entry.formula))
                self._files[_ALL].write(_line(entry))
        if step.improvement:
            self._files[_BEST].write(_line(step.improvement))

    def checkpoint(self, state: checkpoints.State) -> None:
        texts = {name: (self._run / name).read_bytes().decode() for name in self._files}
        checkpoints.write_checkpoint(self._run, state | {"records": texts}, self._rewards)

    def _plot(self, row: dict[str, str]) -> None:
        iteration = int(row["iteration"])
        for name in METRICS:
            if row.get(name):
                self._board.add_scalar(name, float(row[name]), iteration)
        self._reward = self._rewards[iteration] = float(row.get("valid_reward") or self._reward)

    def _open(self, name: str, text: str) -> TextIO:
        storage.write_text(self._run / name, text)
        return self.enter_context((self._run / name).open("a", encoding="utf-8", newline="", buffering=1))


def _line(entry: Finalist) -> str:
    return f"iteration:{entry.iteration}_precision:{entry.valid_top1:.4f}\t{entry.formula}\n"
