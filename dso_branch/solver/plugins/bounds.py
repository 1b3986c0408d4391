"""The progress lines of a long solve."""

import math
import time
from contextlib import AbstractContextManager
from typing import Any

import pyscipopt

from dso_branch.runtime.progress import telling

QUIET = 10.0
"""Seconds before the first line."""


class _Bounds(pyscipopt.Eventhdlr):
    """Notes the bounds for another thread to tell. SCIP may not be asked while it works, and one LP can take long."""

    def __init__(self) -> None:
        self.primal, self.dual, self.started = math.inf, math.inf, time.monotonic()

    def eventinit(self) -> None:
        self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND | pyscipopt.SCIP_EVENTTYPE.DUALBOUNDIMPROVED, self)

    def eventexec(self, event: Any) -> None:
        if event.getType() == pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND:
            self.primal = self.model.getSolObjVal(self.model.getBestSol())
        else:
            self.dual = self.model.getDualbound()

    def line(self) -> str:
        primal, dual = (value if abs(value) < 1e20 else None for value in (self.primal, self.dual))
        text = f"Solving for {time.monotonic() - self.started:.0f} s: "
        text += "no solution yet" if primal is None else f"best solution {primal:.8g}"
        if dual is not None:
            text += f", bound {dual:.8g}"
        if primal and dual and primal * dual > 0:
            text += f", gap {abs(primal - dual) / min(abs(primal), abs(dual)):.2%}"
        return text


def showing_bounds(model: pyscipopt.Model) -> AbstractContextManager[None]:
    """Around a solve that releases the GIL."""
    model.includeEventhdlr(bounds := _Bounds(), "dso_branch_bounds", "notes the bounds")
    return telling(lambda: bounds.line() if time.monotonic() - bounds.started > QUIET else "")
