"""A branching rule in Python that sees each decision before any other rule, and makes none."""

from typing import Any

import pyscipopt

from dso_branch.solver import scip
from dso_branch.solver.plugins.branching_rule import PRIORITY

NAME = "dso_branch_watcher"
_DECLINED = {"result": pyscipopt.SCIP_RESULT.DIDNOTRUN}


class Watcher(pyscipopt.Branchrule):
    _failure: BaseException | None = None

    def visit(self) -> None:
        """Called at a node whose LP is solved, when SCIP is about to branch."""
        raise NotImplementedError

    def solve(self, model: pyscipopt.Model) -> None:
        """Raises whatever `visit` raised, which SCIP would turn into "unspecified error"."""
        model.includeBranchrule(self, NAME, "watches decisions", 2 * PRIORITY, -1, 1.0)
        scip.optimize(model)
        if self._failure is not None:
            raise self._failure

    def branchexeclp(self, allowaddcons: bool) -> dict[str, Any]:
        try:
            if self._failure is None:
                self.visit()
        except BaseException as error:
            self._failure = error
            self.model.interruptSolve()
        if self.model.getLPSolstat() == pyscipopt.SCIP_LPSOLSTAT.OBJLIMIT:
            # The visit has lowered the cutoff below this node's LP, on which SCIP's own rules would fail.
            return {"result": pyscipopt.SCIP_RESULT.CUTOFF}
        return _DECLINED

    def branchexecps(self, allowaddcons: bool) -> dict[str, Any]:
        return _DECLINED

    def branchexecext(self, allowaddcons: bool) -> dict[str, Any]:
        return _DECLINED
