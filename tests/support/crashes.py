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


class _Error(pyscipopt.Branchrule):
    """SCIP answers an invalid result with an error code, as it does numerical trouble."""

    def branchexeclp(self, allowaddcons):
        gives_up = self.model.getNTotalNodes() >= 3
        return {"result": pyscipopt.SCIP_RESULT.FOUNDSOL if gives_up else pyscipopt.SCIP_RESULT.DIDNOTRUN}


def failing_at_third_node(model):
    model.includeBranchrule(_Error(), "error", "", 500_000_000, -1, 1.0)
    return model


class Failing(GeneratedInstance):
    def load(self):
        return failing_at_third_node(super().load())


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
