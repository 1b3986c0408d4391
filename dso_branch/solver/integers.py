"""A model's integer variables, read in bulk: a call from Python for each would take seconds on a large model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dso_branch.native import addresses, chars, doubles, helper, kernel, stack_words
from dso_branch.solver import scip

_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_TILDE, _ZERO, _NINE, _A = b"~09A"


@dataclass(frozen=True, eq=False)
class Names:
    """Those of the integer variables, in the order in which they were made."""

    keys: np.ndarray
    """The 64-bit FNV-1a hash of each, so that a long name costs no more than a short one."""
    numbered: bool
    """Whether all the model's variables are one word and their place, as in x1, x2, as libraries make them up."""


class Active(NamedTuple):
    """Each of the model's variables as `scalar * variable + constant`, in the presolved problem."""

    places: np.ndarray
    """Among the integer variables. Those that are fixed or a sum of several are left out, and so are repeats."""
    variables: np.ndarray
    scalar: np.ndarray
    constant: np.ndarray


def load(solver: int) -> None:
    """Compiles the code below, or loads it, so that no solve spends its time limit on that."""
    none, table = np.empty(0, np.int64), np.empty((2, 0))
    _read_originals(solver, np.empty((6, 0), np.int64))
    _read_images(solver, 0, none)
    active(solver, none)
    state(solver, none)
    reduced_costs(solver, none)
    observe(solver, none, table, table.astype(np.int64))


def originals(solver: int) -> tuple[np.ndarray, Names]:
    """The SCIP_VAR* addresses, and the names."""
    scip.load()
    table = np.empty((6, scip.size(solver)[0]), np.int64)
    _read_originals(solver, table)
    variables, _, integer, keys, stems, numbers = table[:, np.argsort(table[1])]
    counts = len(numbers) and numbers[0] >= 0 and (np.diff(numbers) == 1).all() and (stems == stems[0]).all()
    return variables[integer == 1], Names(keys[integer == 1], bool(counts))


def active(solver: int, variables: np.ndarray) -> Active:
    found, terms = np.zeros(len(variables), np.int64), np.empty((2, len(variables)))
    _read_active(solver, variables, found, terms)
    places = np.sort(np.unique(found, return_index=True)[1])
    places = places[found[places] != 0]
    return Active(places, found[places], *terms[:, places])


class State(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    cost: np.ndarray
    indices: np.ndarray
    value: np.ndarray
    down: np.ndarray
    """The pseudocost, in the units of the model's own objective; NaN if it was never observed."""
    up: np.ndarray


def state(solver: int, variables: np.ndarray, solution: int | None = None) -> State:
    """`solution` is 0 for that of the LP. Without one there are only the bounds, the costs and the indices."""
    table = np.full((len(State._fields), len(variables)), np.nan)
    _read_state(solver, variables, -1 if solution is None else solution, table)
    return State(*table)


def reduced_costs(solver: int, variables: np.ndarray) -> np.ndarray:
    _read_reduced_costs(solver, variables, found := np.zeros(len(variables)))
    return found


def observe(solver: int, variables: np.ndarray, costs: np.ndarray, counts: np.ndarray) -> None:
    """Tells SCIP of pseudocosts down and up, in the units of the model's own objective, each so many times."""
    scip.check(_observe(solver, variables, *map(np.ascontiguousarray, (costs, counts))), "setting pseudocosts")


def images(solver: int, variable_map: int) -> np.ndarray:
    """Of all the presolved problem's variables, in a copy."""
    found = np.empty(scip.function("getNVars")(solver), np.int64)
    _read_images(solver, variable_map, found)
    return found


@helper
def _hex(digit: int) -> int:
    return digit - _ZERO if digit <= _NINE else digit - _A + 10


@kernel
def _read_originals(solver: int, table: np.ndarray) -> None:
    variables = addresses(scip.getOrigVars(solver))
    for j in range(table.shape[1]):
        name, at, key, stem, number = chars(scip.varGetName(variables[j])), 0, _FNV_START, _FNV_START, -1
        while name[at]:
            byte: Any = np.int64(name[at])
            if byte == _TILDE and name[at + 1] == _TILDE and name[at + 2] and name[at + 3]:  # see instances/dialects.py
                byte, at = 16 * _hex(np.int64(name[at + 2])) + _hex(np.int64(name[at + 3])), at + 3
            key, at = (key ^ np.uint64(byte)) * _FNV_PRIME, at + 1
            if _ZERO <= byte <= _NINE:
                number = 10 * max(number, 0) + byte - _ZERO
            else:
                stem, number = key, -1
        table[0, j], table[1, j] = variables[j], scip.varGetIndex(variables[j])
        table[2, j] = scip.varGetType(variables[j]) != scip.CONTINUOUS
        table[3, j], table[4, j], table[5, j] = key, stem, number


@kernel
def _read_active(solver: int, variables: np.ndarray, found: np.ndarray, terms: np.ndarray) -> None:
    out = stack_words()
    for k in range(len(variables)):
        addresses(out)[0], doubles(out)[1], doubles(out)[2] = scip.varGetTransVar(variables[k]), 1.0, 0.0
        if addresses(out)[0] and scip.getProbvarSum(solver, out, out + 8, out + 16) == scip.OKAY:
            variable, terms[0, k], terms[1, k] = addresses(out)[0], doubles(out)[1], doubles(out)[2]
            if variable and terms[0, k] != 0 and scip.varIsActive(variable):
                found[k] = variable if scip.varGetType(variable) != scip.CONTINUOUS else 0


@kernel
def _read_state(solver: int, variables: np.ndarray, solution: int, table: np.ndarray) -> None:
    for k in range(len(variables)):
        variable = variables[k]
        table[0, k], table[1, k] = scip.varGetLbGlobal(variable), scip.varGetUbGlobal(variable)
        table[2, k], table[3, k] = scip.varGetObj(variable), scip.varGetIndex(variable)
        if solution >= 0:
            table[4, k] = scip.getSolVal(solver, solution, variable)
            for way in (scip.DOWN, scip.UP):
                if scip.getVarPseudocostCount(solver, variable, way) > 0:
                    table[5 + way, k] = scip.getVarPseudocost(solver, variable, way) * scip.getTransObjscale(solver)


@kernel
def _read_reduced_costs(solver: int, variables: np.ndarray, found: np.ndarray) -> None:
    for k in range(len(variables)):
        if scip.varIsInLP(variables[k]):
            found[k] = scip.getVarRedcost(solver, variables[k])


@kernel
def _observe(solver: int, variables: np.ndarray, costs: np.ndarray, counts: np.ndarray) -> int:
    code = scip.OKAY
    for k in range(len(variables)):
        scale = scip.getTransObjscale(solver)
        for way in (scip.DOWN, scip.UP):
            for _ in range(counts[way, k] if code == scip.OKAY else 0):
                code = scip.updateVarPseudocost(solver, variables[k], 2.0 * way - 1, costs[way, k] / scale, 1.0)
    return code


@kernel
def _read_images(solver: int, variable_map: int, found: np.ndarray) -> None:
    for j in range(len(found)):
        found[j] = scip.hashmapGetImage(variable_map, addresses(scip.getVars(solver))[j])
