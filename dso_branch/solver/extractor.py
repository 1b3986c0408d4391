"""Runs feature groups on a node's candidates. Collection and the deployed rule both come through here."""

import ctypes
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dso_branch.native import (
    addresses,
    call_address,
    floats,
    free,
    helper,
    ints,
    kernel,
    malloc,
    record_cast,
    stack_words,
)
from dso_branch.native.callbacks import callback
from dso_branch.runtime.own_features import OWN
from dso_branch.solver import scip
from dso_branch.solver.calling import Caller
from dso_branch.solver.features.catalogue import groups_for
from dso_branch.solver.node import NODE, node_at
from dso_branch.solver.submatrix import release

Candidates = Literal["fractional", "pseudo"]

_LAYOUT = ("pseudo", "steps", "root_steps", "static_steps", "all_steps", "root_slots", "static_slots", "slots")
_STATE = np.dtype([(field, np.intp) for field in (*_LAYOUT, "table", "first_index", "span", "lp_hash", "lp_number")])
"""A slot is a row of the output. `steps` holds a group's function, first slot and needed group's first slot. Root
groups come first and static ones next, and each count includes those before it.

`table` has a row for each column index from `first_index`: its root and static values, and then the number of the LP
that the static ones are from. That is 0 for none, and -1 for a column that has no root values either."""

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

        first = {group.compute: self.slots[next(iter(group.meanings))] for group in self.groups}
        steps = [(callback(g.compute, [NODE]), first[g.compute], first[g.needs] if g.needs else 0) for g in self.groups]
        for name, step in self._own.items():
            steps.append((ctypes.cast(step, ctypes.c_void_p).value or 0, self.slots[name], 0))
        self._steps = np.array(steps, np.intp)
        kinds = ([g for g in self.groups if g.root], [g for g in self.groups if g.root or g.static])
        slots = (sum(len(group.meanings) for group in kind) for kind in kinds)
        layout = (candidates == "pseudo", self._steps.ctypes.data, *map(len, kinds), len(steps), *slots)
        self._state = np.array([(*layout, len(self.slots), 0, 0, 0, 0, 0)], _STATE)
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
def run_steps(
    state: State, solver: int, first: int, end: int, found: np.ndarray, count: int, values: np.ndarray
) -> int:
    """Run the steps from `first` to `end` on the first `count` of `found`."""
    place = stack_words()
    node, steps, stride = node_at(place), addresses(state.steps), values.shape[1]
    node.scip, node.count, node.stride = solver, count, stride
    node.variables, node.columns = found.ctypes.data, found.ctypes.data + found.strides[0]
    code = scip.OKAY
    for step in range(first, end):
        node.out = values.ctypes.data + 4 * stride * steps[3 * step + 1]
        node.needed = values.ctypes.data + 4 * stride * steps[3 * step + 2]
        code = call_address(steps[3 * step], place)
        if code != scip.OKAY:
            break
    release(node)
    return code


@helper
def forget_root(state: State) -> None:
    free(state.table)
    state.table = state.span = 0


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
    values = np.zeros((state.static_slots + 1, count), np.float32)
    code = run_steps(state, solver, np.int64(0), state.root_steps, found, count, values)
    if code != scip.OKAY:
        return code
    width = state.static_slots + 1
    state.table = malloc(4 * (high - low + 1) * width)
    if not state.table:
        return scip.NOMEMORY
    state.first_index, state.span = low, high - low + 1
    table = floats(state.table)
    for row in range(state.span):
        table[row * width + width - 1] = -1
    for k in range(count):
        for slot in range(width):
            table[(scip.colGetIndex(found[1, k]) - low) * width + slot] = values[slot, k]
    return scip.OKAY


@helper
def _locate(state: State, found: np.ndarray, count: int, starts: np.ndarray) -> bool:
    """Where each candidate's row of the table starts. One has none at a run's first decision, or after pricing."""
    table, width = floats(state.table), state.static_slots + 1
    for k in range(count):
        row = scip.colGetIndex(found[1, k]) - state.first_index
        if not 0 <= row < state.span or table[row * width + width - 1] < 0:
            return False
        starts[k] = row * width
    return True


@helper
def _number_lp(state: State, solver: int) -> None:
    """A new cut may have the address of a freed row, so the cuts are counted too."""
    rows, key = addresses(scip.getLPRows(solver)), np.int64(scip.getNCutsApplied(solver))
    key = (key * 1_000_003 + scip.getNLPCols(solver)) * 1_000_003 + scip.getNVars(solver)
    for at in range(scip.getNLPRows(solver)):
        key = key * 1_000_003 + rows[at]
    if key != state.lp_hash:
        state.lp_hash, state.lp_number = key, state.lp_number % 2**24 + 1


@helper
def _refresh_static(state: State, solver: int, found: np.ndarray, count: int, starts: np.ndarray) -> int:
    _number_lp(state, solver)
    table, stale, missing = floats(state.table), np.empty((3, count), np.intp), 0
    for k in range(count):
        if table[starts[k] + state.static_slots] != state.lp_number:
            stale[0, missing], stale[1, missing], stale[2, missing] = found[0, k], found[1, k], starts[k]
            missing += 1
    if not missing:
        return scip.OKAY
    values = np.empty((state.static_slots + 1, missing), np.float32)
    for k in range(missing):
        for slot in range(state.root_slots):
            values[slot, k] = table[stale[2, k] + slot]
        values[state.static_slots, k] = state.lp_number
    code = run_steps(state, solver, state.root_steps, state.static_steps, stale, missing, values)
    for k in range(missing if code == scip.OKAY else 0):
        for slot in range(state.root_slots, state.static_slots + 1):
            table[stale[2, k] + slot] = values[slot, k]
    return code


@helper
def _copy_kept(state: State, solver: int, found: np.ndarray, count: int, values: np.ndarray) -> int:
    """The values of the root groups and the static ones."""
    starts, code = np.empty(count, np.intp), scip.OKAY
    if not _locate(state, found, count, starts):
        code = _cache_root(state, solver)
        if code == scip.OKAY and not _locate(state, found, count, starts):
            code = scip.ERROR
    if code == scip.OKAY and state.static_steps > state.root_steps:
        code = _refresh_static(state, solver, found, count, starts)
    table = floats(state.table)
    for k in range(count if code == scip.OKAY else 0):
        for slot in range(state.static_slots):
            values[slot, k] = table[starts[k] + slot]
    return code


@helper
def extract(state: State, solver: int, multiple: int) -> tuple[int, np.ndarray, np.ndarray]:
    """A return code, the candidates, and their unscaled values by slot, in rows zero-padded to a `multiple`.

    There are no candidates unless the node's LP was solved to optimality.
    """
    code, found, count = _candidates(state, solver)
    values = np.zeros((state.slots, (count + multiple - 1) // multiple * multiple), np.float32)
    if count and state.static_slots:
        code = _copy_kept(state, solver, found, count, values)
    if count and code == scip.OKAY:
        code = run_steps(state, solver, state.static_steps, state.all_steps, found, count, values)
    return code, found[0, :count], values


@kernel
def extract_for_python(state: int, solver: int) -> tuple[int, np.ndarray, np.ndarray]:
    return extract(state_at(state), solver, np.int64(1))


@kernel
def _forget_root_for_python(state: int) -> None:
    forget_root(state_at(state))
