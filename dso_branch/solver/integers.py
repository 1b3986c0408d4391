"""A model's integer variables, read in bulk: a call from Python for each would take seconds on a large model."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dso_branch.native import addresses, chars, doubles, helper, stack_words
from dso_branch.native.callbacks import caller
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


def load() -> None:
    """Compiles the code below, or loads it, so that no solve spends its time limit on that."""
    scip.load()
    for function in (
        _read_originals,
        _read_active,
        _read_state,
        _read_reduced_costs,
        _observe,
        _read_images,
        _add_costs,
    ):
        caller(function)


def _run(function: Callable[..., int], solver: int, *arguments: Any) -> None:
    """The function gets the first array's length, and then addresses. Arrays that it writes to must be contiguous."""
    kept = [np.ascontiguousarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
    words = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in kept)
    scip.check(caller(function)(solver, len(kept[0]), *words), "using the memory")


def originals(solver: int) -> tuple[np.ndarray, Names]:
    """The SCIP_VAR* addresses, and the names."""
    table = np.empty((scip.size(solver)[0], 6), np.int64)
    _run(_read_originals, solver, table)
    variables, _, integer, keys, stems, numbers = table[np.argsort(table[:, 1])].T
    counts = len(numbers) and numbers[0] >= 0 and (np.diff(numbers) == 1).all() and (stems == stems[0]).all()
    return variables[integer == 1], Names(keys[integer == 1], bool(counts))


def spelled(variables: np.ndarray) -> list[str]:
    """Their names as text, which unlike the rest takes a call for each."""
    name_of = scip.function("varGetName")
    return [ctypes.string_at(name_of(variable)).decode(errors="replace") for variable in variables.tolist()]


def active(solver: int, variables: np.ndarray) -> Active:
    found, terms = np.zeros(len(variables), np.int64), np.empty((2, len(variables)))
    _run(_read_active, solver, variables, found, terms)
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
    _run(_read_state, solver, variables, -1 if solution is None else solution, table)
    return State(*table)


def reduced_costs(solver: int, variables: np.ndarray) -> np.ndarray:
    _run(_read_reduced_costs, solver, variables, found := np.zeros(len(variables)))
    return found


def observe(solver: int, variables: np.ndarray, costs: np.ndarray, counts: np.ndarray) -> None:
    """Tells SCIP of pseudocosts down and up, in the units of the model's own objective, until each has its count.

    SCIP keeps its observations over restarts and reoptimisations, so adding the counts would let them pile up.
    """
    _run(_observe, solver, variables, costs.astype(float, "C"), counts.astype(np.int64, "C"))


def images(solver: int, variable_map: int) -> np.ndarray:
    """Of all the presolved problem's variables, in a copy."""
    found = np.empty(scip.function("getNVars")(solver), np.int64)
    _run(_read_images, solver, found, variable_map)
    return found


def add_costs(copy: int, variables: np.ndarray, variable_map: int, costs: np.ndarray) -> None:
    """To the objective of a copy."""
    _run(_add_costs, copy, variables, variable_map, costs.astype(float, "C"))


@helper
def _hex(digit: int) -> int:
    return digit - _ZERO if digit <= _NINE else digit - _A + 10


def _read_originals(solver: int, count: int, table: int) -> int:
    variables = addresses(scip.getOrigVars(solver))
    for j in range(count):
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
        row = addresses(table + 8 * 6 * j)
        row[0], row[1] = variables[j], scip.varGetIndex(variables[j])
        row[2] = np.int64(scip.varGetType(variables[j]) != scip.CONTINUOUS)
        row[3], row[4], row[5] = np.int64(key), np.int64(stem), number
    return scip.OKAY


def _read_active(solver: int, count: int, variables: int, found: int, terms: int) -> int:
    out = stack_words()
    for k in range(count):
        addresses(out)[0], doubles(out)[1], doubles(out)[2] = scip.varGetTransVar(addresses(variables)[k]), 1.0, 0.0
        if addresses(out)[0] and scip.getProbvarSum(solver, out, out + 8, out + 16) == scip.OKAY:
            variable, doubles(terms)[k], doubles(terms)[count + k] = addresses(out)[0], doubles(out)[1], doubles(out)[2]
            if variable and doubles(terms)[k] != 0 and scip.varIsActive(variable):
                addresses(found)[k] = variable if scip.varGetType(variable) != scip.CONTINUOUS else 0
    return scip.OKAY


def _read_state(solver: int, count: int, variables: int, solution: int, table: int) -> int:
    for k in range(count):
        variable, own = addresses(variables)[k], doubles(table + 8 * k)
        own[0], own[count] = scip.varGetLbGlobal(variable), scip.varGetUbGlobal(variable)
        own[2 * count], own[3 * count] = scip.varGetObj(variable), np.float64(scip.varGetIndex(variable))
        if solution >= 0:
            own[4 * count] = scip.getSolVal(solver, solution, variable)
            for way in (scip.DOWN, scip.UP):
                if scip.getVarPseudocostCount(solver, variable, way) > 0:
                    cost = scip.getVarPseudocost(solver, variable, way)
                    own[(5 + way) * count] = cost * scip.getTransObjscale(solver)
    return scip.OKAY


def _read_reduced_costs(solver: int, count: int, variables: int, found: int) -> int:
    for k in range(count):
        if scip.varIsInLP(addresses(variables)[k]):
            doubles(found)[k] = scip.getVarRedcost(solver, addresses(variables)[k])
    return scip.OKAY


def _observe(solver: int, count: int, variables: int, costs: int, counts: int) -> int:
    code = scip.OKAY
    for k in range(count):
        for way in (scip.DOWN, scip.UP):
            cost = doubles(costs)[way * count + k] / scip.getTransObjscale(solver)
            observed = np.int64(scip.getVarPseudocostCount(solver, addresses(variables)[k], way))
            for _ in range(addresses(counts)[way * count + k] - observed if code == scip.OKAY else 0):
                code = scip.updateVarPseudocost(solver, addresses(variables)[k], 2.0 * way - 1, cost, 1.0)
    return code


def _read_images(solver: int, count: int, found: int, variable_map: int) -> int:
    for j in range(count):
        addresses(found)[j] = scip.hashmapGetImage(variable_map, addresses(scip.getVars(solver))[j])
    return scip.OKAY


def _add_costs(copy: int, count: int, variables: int, variable_map: int, costs: int) -> int:
    code = scip.OKAY
    for k in range(count):
        image = scip.hashmapGetImage(variable_map, addresses(variables)[k])
        if code == scip.OKAY and image != 0:
            code = scip.addVarObj(copy, image, doubles(costs)[k])
    return code
