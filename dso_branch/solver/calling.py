"""Calls a user's Python features from native code, as if each were one more feature group."""

import ctypes
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.runtime import own_features
from dso_branch.runtime.progress import log
from dso_branch.solver import scip
from dso_branch.solver.node import LARGEST, NODE

_STEP = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


def variables_at(model: pyscipopt.Model, addresses: Iterable[int], pseudo: bool) -> list[pyscipopt.Variable]:
    """The branching candidates that have these SCIP_VAR* addresses."""
    offered = model.getPseudoBranchCands() if pseudo else model.getLPBranchCands()
    variables = {variable.ptr(): variable for variable in offered[0]}
    return [variables[address] for address in addresses]


class Caller:
    """No exception can pass through SCIP. So one interrupts the solve, and is kept for `raise_failure`.

    Where the user's own program solves, nobody would ask for it. There it is logged, and SCIP gets an error.
    """

    def __init__(self, model: pyscipopt.Model | None = None, watched: bool = True) -> None:
        self._watched = watched
        self._failure: BaseException | None = None
        if model is not None:
            self.serve(model)

    def serve(self, model: pyscipopt.Model) -> None:
        # SCIP holds on to an attached rule, so the rule must not hold on to the model that would free SCIP.
        self._model: Callable[[], Any] = weakref.ref(model) if model._freescip else lambda: model

    def step(self, name: str, pseudo: bool) -> Any:
        """A C function like a native group's. It is valid as long as it is kept."""
        return _STEP(partial(self._compute, name, own_features.OWN[name], pseudo))

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _compute(self, name: str, function: Callable[..., Any], pseudo: bool, place: int) -> int:
        node, model = _array(place, NODE, 1)[0], self._model()
        try:
            if self._failure is None:
                variables = variables_at(model, _array(node["variables"], np.intp, node["count"]).tolist(), pseudo)
                values = _checked(function(model, variables), node["count"], function)
                _array(node["out"], np.float32, node["count"])[:] = np.nan_to_num(values).clip(-LARGEST, LARGEST)
            return scip.OKAY
        except BaseException as error:
            failure = own_features.failure(f"Your feature {name} failed.", error)
            failure.__cause__ = error
            if not self._watched:
                log.error("%s", failure)
                return scip.ERROR
            self._failure = error if isinstance(error, KeyboardInterrupt) else failure
            model.interruptSolve()
            return scip.OKAY


def _checked(given: Any, count: int, function: Any) -> np.ndarray:
    values = np.asarray(list(given) if hasattr(given, "__next__") else given, np.float64)
    if values.shape != (count,):
        found = f"{len(values)} numbers" if values.ndim == 1 else f"the shape {values.shape}" if values.ndim else given
        code = function.__code__
        raise ValueError(
            f'It gave {found} for {count} candidates (file "{code.co_filename}", line {code.co_firstlineno}). '
            "Return one number for each of `variables`."
        )
    return values


def _array(address: int, dtype: Any, count: int) -> np.ndarray:
    memory = (ctypes.c_char * int(np.dtype(dtype).itemsize * count)).from_address(int(address))
    return np.frombuffer(memoryview(memory), dtype)
