"""Instances that behave badly in a worker."""

import ctypes
import faulthandler
from dataclasses import dataclass
from pathlib import Path

import pyscipopt

from dso_branch.instances.sources import GeneratedInstance


class _Fault(pyscipopt.Eventhdlr):
    def eventinit(self):
        faulthandler.disable()
        ctypes.string_at(8)


@dataclass(frozen=True)
class Crashing(GeneratedInstance):
    """SCIP dies of a segmentation fault on it, the first `times` times."""

    counter: Path | None = None
    times: int = 99

    def load(self):
        model = super().load()
        with self.counter.open("a") as file:
            file.write("x")
        if self.counter.stat().st_size <= self.times:
            model.includeEventhdlr(_Fault(), "fault", "")
        return model
