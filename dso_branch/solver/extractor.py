"""Runs feature groups on a node's candidates. Collection and the deployed rule both come through here."""

import ctypes
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numba import types

from dso_branch.native import (
    addresses,
    call_address,
    callback,
    floats,
    free,
    helper,
    ints,
    kernel,
    malloc,
    record_cast,
    stack_words,
)
from dso_branch.runtime.own_features import OWN
from dso_branch.solver import scip
from dso_branch.solver.calling import Caller
from dso_branch.solver.features.catalogue import GROUPS, groups_for
from dso_branch.solver.node import NODE_TYPE, node_at
from dso_branch.solver.submatrix import release

Candidates = Literal["fractional", "pseudo"]

_FIELDS = ("pseudo", "steps", "step_count", "root_step_count", "slots", "root_slots", "root", "root_first", "root_span")
_STATE = np.dtype([(field, np.intp) for field in _FIELDS])
"""A slot is a row of the output. `steps` holds a group's function, first slot and needed group's first slot, root
groups first. `root` keeps their values in a row of `root_slots` floats for each column index from `root_first`."""

state_at = record_cast(_STATE)
State = Any


class Extractor:
    """Computes the groups that `features` belong to, and no others. One extractor serves one model."""

    def __init__(self, features: Sequence[str], candidates: Candidates, caller: Caller | None = None) -> None:
        """A user's own features need a `caller` that serves the model."""
        scip.load()
        self.groups, self.caller = groups_for(features), caller or Caller()
        self._own = {name: self.caller.step(name, candidates == "pseudo") for name in features if name in OWN}
        names = [*(name for group in self.groups for name in group.meanings), *self._own]
        self.slots = {name: slot for slot, name in enumerate(names)}
        self._rows = [self.slots[name] for name in features]

        # Every group is compiled or loaded, so that after the first use a new formula compiles nothing.
        functions = {group.compute: callback(group.compute, types.int32(NODE_TYPE)).address for group in GROUPS}
        first = {group.compute: self.slots[next(iter(group.meanings))] for group in self.groups}
        steps = [(functions[g.compute], first[g.compute], first[g.needs] if g.needs else 0) for g in self.groups]
        steps += [(ctypes.cast(step, ctypes.c_void_p).value, self.slots[name], 0) for name, step in self._own.items()]
        self._steps = np.array(steps, np.intp)
        roots = [group for group in self.groups if group.root]
        root_slots = sum(len(group.meanings) for group in roots)
        fields = (candidates == "pseudo", self._steps.ctypes.data, len(steps), len(roots), len(self.slots), root_slots)
        self._state = np.array([(*fields, 0, 0, 0)], _STATE)
        self.address: int = self._state.ctypes.data

    def extract(self, scip_address: int) -> tuple[np.ndarray, np.ndarray]:
        """In a branching callback: the candidates' SCIP_VAR* addresses, and a float32 row of features for each."""
        code, variables, values = extract_for_python(self.address, scip_address)
        self.caller.raise_failure()
        scip.check(code, "computing features")
        return variables, np.ascontiguousarray(values[self._rows, : len(variables)].T)

    def forget_root(self) -> None:
        """Call this when a run of SCIP ends: a restart frees every column."""
        _forget_root_for_python(self.address)


@helper
def _candidates(state: State, solver: int) -> tuple[int, np.ndarray, int]:
    """A return code, the variables of highest branching priority above their columns, and how many there are."""
    out = stack_words()
    if scip.getLPSolstat(solver) != scip.LP_OPTIMAL:
        code = scip.OKAY
    elif state.pseudo:
        code = scip.getPseudoBranchCands(solver, out, 0, out + 8)
    else:
        code = scip.getLPBranchCands(solver, out, 0, 0, 0, out + 8, 0)
    offered = ints(out + 8)[0] if code == scip.OKAY else 0
    found, count = np.empty((2, offered), np.intp), 0
    for k in range(offered):
        var = addresses(addresses(out)[0])[k]
        if scip.varIsInLP(var):
            found[0, count], found[1, count] = var, scip.varGetCol(var)
            count += 1
    return code, found, count


@helper
def run_groups(state: State, solver: int, root: bool, found: np.ndarray, count: int, values: np.ndarray) -> int:
    """Run the root groups, or the others, on the first `count` of `found`."""
    place = stack_words()
    node, steps, stride = node_at(place), addresses(state.steps), values.shape[1]
    node.scip, node.count, node.stride = solver, count, stride
    node.variables, node.columns = found.ctypes.data, found.ctypes.data + found.strides[0]
    code = scip.OKAY
    for step in range(0 if root else state.root_step_count, state.root_step_count if root else state.step_count):
        node.out = values.ctypes.data + 4 * stride * steps[3 * step + 1]
        node.needed = values.ctypes.data + 4 * stride * steps[3 * step + 2]
        code = call_address(steps[3 * step], place)
        if code != scip.OKAY:
            break
    release(node)
    return code


@helper
def forget_root(state: State) -> None:
    free(state.root)
    state.root = state.root_span = 0


@helper
def _cache_root(state: State, solver: int) -> int:
    forget_root(state)
    columns = addresses(scip.getLPCols(solver))
    found, count, low, high = np.empty((2, scip.getNLPCols(solver)), np.intp), 0, 2**31, 0
    for j in range(found.shape[1]):
        if scip.colIsIntegral(columns[j]):
            found[0, count], found[1, count] = scip.colGetVar(columns[j]), columns[j]
            low, high = min(low, scip.colGetIndex(columns[j])), max(high, scip.colGetIndex(columns[j]))
            count += 1
    values = np.empty((state.root_slots, count), np.float32)
    code = run_groups(state, solver, np.bool_(True), found, count, values)
    if code != scip.OKAY:
        return code
    state.root = malloc(4 * (high - low + 1) * state.root_slots)
    if not state.root:
        return scip.NOMEMORY
    state.root_first, state.root_span = low, high - low + 1
    table = floats(state.root)
    for row in range(state.root_span):
        table[row * state.root_slots] = np.nan
    for k in range(count):
        for slot in range(state.root_slots):
            table[(scip.colGetIndex(found[1, k]) - low) * state.root_slots + slot] = values[slot, k]
    return scip.OKAY


@helper
def _copy_root(state: State, found: np.ndarray, count: int, values: np.ndarray) -> bool:
    """False if a candidate is not cached: at a run's first decision, or when a pricer has added a column."""
    table = floats(state.root)
    for k in range(count):
        row = scip.colGetIndex(found[1, k]) - state.root_first
        if not 0 <= row < state.root_span or np.isnan(table[row * state.root_slots]):
            return False
        for slot in range(state.root_slots):
            values[slot, k] = table[row * state.root_slots + slot]
    return True


@helper
def extract(state: State, solver: int, multiple: int) -> tuple[int, np.ndarray, np.ndarray]:
    """A return code, the candidates, and their unscaled values by slot, in rows zero-padded to a `multiple`.

    There are no candidates unless the node's LP was solved to optimality.
    """
    code, found, count = _candidates(state, solver)
    values = np.zeros((state.slots, (count + multiple - 1) // multiple * multiple), np.float32)
    if count and state.root_slots and not _copy_root(state, found, count, values):
        code = _cache_root(state, solver)
        if code == scip.OKAY and not _copy_root(state, found, count, values):
            code = scip.ERROR
    if count and code == scip.OKAY:
        code = run_groups(state, solver, np.bool_(False), found, count, values)
    return code, found[0, :count], values


@kernel
def extract_for_python(state: int, solver: int) -> tuple[int, np.ndarray, np.ndarray]:
    return extract(state_at(state), solver, np.int64(1))


@kernel
def _forget_root_for_python(state: int) -> None:
    forget_root(state_at(state))
