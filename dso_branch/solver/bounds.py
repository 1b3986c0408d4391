"""The progress lines of a long solve."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyscipopt

from dso_branch.runtime.progress import log

SECONDS_APART = 10.0


class _Bounds(pyscipopt.Eventhdlr):
    """Notes the bounds for another thread to tell. SCIP may not be asked while it works, and one LP can take long."""

    primal = dual = math.inf

    def eventinit(self) -> None:
        self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND | pyscipopt.SCIP_EVENTTYPE.DUALBOUNDIMPROVED, self)

    def eventexec(self, event: Any) -> None:
        if event.getType() == pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND:
            self.primal = self.model.getSolObjVal(self.model.getBestSol())
        else:
            self.dual = self.model.getDualbound()

    def line(self) -> str:
        primal, dual = (value if abs(value) < 1e20 else None for value in (self.primal, self.dual))
        text = "no solution yet" if primal is None else f"best solution {primal:.8g}"
        if dual is not None:
            text += f", bound {dual:.8g}"
        if primal and dual and primal * dual > 0:
            text += f", gap {abs(primal - dual) / min(abs(primal), abs(dual)):.2%}"
        return text


@contextmanager
def showing_bounds(model: pyscipopt.Model) -> Iterator[None]:
    """Around a solve that releases the GIL."""
    model.includeEventhdlr(bounds := _Bounds(), "dso_branch_bounds", "notes the bounds")
    over, started = threading.Event(), time.monotonic()

    def tell() -> None:
        while not over.wait(SECONDS_APART):
            log.info("Solving for %.0f s: %s.", time.monotonic() - started, bounds.line())

    (thread := threading.Thread(target=tell, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
