"""The branching rule inside SCIP: native callbacks that interpret a formula's program, with no Python per node."""

import ctypes
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.formula.machine import TILE, all_alike, run_tile, scale
from dso_branch.formula.program import Compiler
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.native import addresses, floats, helper, ints, keep_alive, python_calls, record_cast
from dso_branch.native.callbacks import callback
from dso_branch.native.python_calls import call_python, hold_gil, python_function, release_gil
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import advice, parameters, presets, scip
from dso_branch.solver.calling import Caller
from dso_branch.solver.extractor import Extractor, extract, forget_root, state_at
from dso_branch.solver.features.catalogue import GROUP_OF, most_fractional
from dso_branch.solver.memory.solves import Memory
from dso_branch.solver.plugins import ending, shortlist
from dso_branch.solver.plugins.heuristic import Heuristic, MemoryUse
from dso_branch.solver.plugins.safeguard import Handler, gave_up
from dso_branch.solver.rule import Deployment, Rule

PRIORITY = 1_000_000
"""Above all of SCIP's own rules, which take over wherever this one declines."""

CHILD_CODES = {"auto": -1, "down": scip.DOWN, "up": scip.UP}

_NAME = b"dso_branch"
_PRIORITY_OF = re.compile(r"branching/(.+)/priority")
_FIELDS = (
    "handle",
    "solver",
    "on_copy",
    "on_start",
    "solves",
    "safeguard",
    "most_fractional",
    "extractor",
    "code",
    "stack_depth",
    "used",
    "used_count",
    "calls",
    "ties",
    *Deployment.model_fields,
)
_DATA = np.dtype([*((field, np.intp) for field in _FIELDS), ("seconds", np.float64), ("formula_seconds", np.float64)])
_data_at = record_cast(_DATA)
_drop_reference = python_function("Py_DecRef", "v:p")


class Handle:
    """What an attached rule has done so far. It may be thrown away at once, or outlive the model."""

    _pointed_to: tuple[Any, ...]
    _on_start: Callable[[int], None]
    _record: Callable[[], None] | None = None
    _heuristic: Heuristic | None = None
    _memory: MemoryUse | None = None

    def __init__(self, rule: Rule, caller: Caller) -> None:
        self._data, self._caller, self._safeguard = np.zeros(1, _DATA), caller, Handler()
        self._data["safeguard"] = self._safeguard.address
        deploy(self, rule)

    @property
    def calls(self) -> int:
        """Branching decisions made."""
        return int(self._data["calls"][0])

    @property
    def ties(self) -> int:
        """Decisions left to SCIP, because the formula gave every candidate the same score."""
        return int(self._data["ties"][0])

    @property
    def seconds(self) -> float:
        """Time spent on both, by SCIP's clock."""
        return float(self._data["seconds"][0])

    @property
    def fell_back(self) -> str | None:
        """Why the safeguard acted in the last solve, or None.

        "no_solution" and "work" mean that SCIP's defaults took over, and "time_limit" that its heuristics came back.
        """
        return self._safeguard.fell_back

    @property
    def memory(self) -> MemoryUse | None:
        """Its `variables`, `matched`, `solutions`, `pseudocosts` and `seconds`. None if the rule has no memory."""
        return self._heuristic.use if self._heuristic else self._memory

    def record(self) -> None:
        """Adds the model's last solve to the rule's run now, unless that is done."""
        if self._record is None:
            raise UserError("This handle records nothing. Give `attach` a run's folder and record=True.")
        self._record()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the figures so far, and no model."""
        return {"_data": self._data, "_safeguard": self._safeguard, "_memory": self.memory}

    def __repr__(self) -> str:
        fell_back = f", fell back: {self.fell_back}" if self.fell_back else ""
        memory = f"; the memory {self.memory}" if self.memory else ""
        return f"<Handle: {self.calls} calls, {self.ties} ties, {self.seconds:.3g} s{fell_back}{memory}>"


def deploy(handle: Handle, rule: Rule) -> None:
    """Give the handle another rule's formula, if it was attached with one. Its model must not have branched yet."""
    formula, deployment = rule.formula or Formula((1.0,)), rule.deployment if rule.formula else Deployment(max_nodes=0)
    features = formula.features
    extractor, vocabulary = Extractor(features, rule.candidates, handle._caller), Vocabulary.of([formula])
    program = Compiler(vocabulary, extractor.slots)(vocabulary.encode([formula]))
    used = np.array([extractor.slots[name] for name in features], np.intp)
    handle._pointed_to = (extractor, program, used)
    fields = dict(deployment) | {"first_child": CHILD_CODES[deployment.first_child], "handle": id(handle)}
    fields |= {"extractor": extractor.address, "code": program.code.ctypes.data, "stack_depth": program.stack_depth}
    fields["most_fractional"] = most_fractional(features)
    for name, value in (fields | {"used": used.ctypes.data, "used_count": len(used)}).items():
        handle._data[name] = value
    handle._safeguard.guard(rule)


def safeguard_of(handle: Handle) -> Handler:
    return handle._safeguard


def record_by(handle: Handle, record: Callable[[], None]) -> None:
    """Makes it what `handle.record()` calls, and keeps it alive as long as the model."""
    handle._record = record


def solver_of(handle: Handle) -> int:
    """The `SCIP*`, or 0 once the model is freed."""
    return int(handle._data["solver"][0])


def solves_begun(handle: Handle) -> tuple[int, int]:
    """It changes with each new solve or reoptimisation, and not when a stopped solve goes on."""
    return int(handle._data["solves"][0]), scip.function("getNReoptRuns")(solver_of(handle))


def formula_seconds(handle: Handle) -> float:
    """The part of `handle.seconds` that went on features and the formula, and not on strong branching."""
    return float(handle._data["formula_seconds"][0])


def raise_failure(handle: Handle) -> None:
    """That of a user's feature, which has interrupted the solve."""
    handle._caller.raise_failure()


def attach(model: pyscipopt.Model, rule: Rule, keep: Collection[str] = (), watched: bool = True) -> Handle:
    """Its formula, parameters, memory and safeguard. `keep` names what the user has set, if only to its default.

    `watched` promises a call of `raise_failure` after the solve.
    """
    if not isinstance(model, pyscipopt.Model):
        raise UserError(f"Cannot attach a rule to a {type(model).__name__}. Pass a pyscipopt.Model first.")
    if model.getStage() > pyscipopt.SCIP_STAGE.PROBLEM:
        raise UserError("This model is being solved or has been. Attach before optimize(), or call freeTransform().")
    if scip.function("findBranchrule")(scip.address(model), _NAME):
        raise UserError("This model already has a dso-branch rule. Make a new Model for another rule.")
    handle = Handle(rule, Caller(model, watched))
    handle._data["solver"], handle._data["on_copy"] = scip.address(model), id(_tell_of_copy) if rule.formula else 0
    if rule.deployment.shortlist > 1 and not scip.function("findBranchrule")(scip.address(model), b"relpscost"):
        handle._data["shortlist"] = 1  # the model was made without SCIP's default plugins
    _include(scip.address(model), handle._data.ctypes.data, rule.formula is not None)
    # SCIP now points into the handle's arrays, so it owns a reference, which `_release` gives up.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle))
    if rule.hints and presets.heuristics_are_off(model):
        rule = replace(rule, hints=tuple(hint for hint in rule.hints if hint in ("pseudocosts", "shift")))
    handle._safeguard.include(model, rule, presets.carry(model, rule.parameters, keep))
    if rule.memory:
        handle._heuristic = Heuristic(model, rule, handle._safeguard)
    return handle


def load_all() -> None:
    """Compiles or loads the native code of every rule."""
    Extractor([*GROUP_OF], "fractional")
    attach(pyscipopt.Model(), Rule(Formula((1.0,)), memory=Memory.of([])))
    ending.load()
    python_calls.load()


def attach_for_user(model: pyscipopt.Model, rule: Rule, keep: Collection[str], watched: bool) -> Handle:
    """With the notices that a race has no use for. That on the size waits for the solve, when the model is whole."""
    handle = attach(model, rule, keep, watched)
    _warn_of_other_rules(model, rule)
    if handle._heuristic:
        handle._heuristic.tells = True
    if (own := rule.safeguard) and (own.variables or own.constraints):
        solver = scip.address(model)
        handle._on_start = lambda _: advice.warn_of_size(own, *scip.size(solver))
        handle._data["on_start"] = id(handle._on_start)
    return handle


def _warn_of_other_rules(model: pyscipopt.Model, rule: Rule) -> None:
    """Of branching rules that the user has included or moved ahead of SCIP's default one."""
    usual = parameters.defaults()
    for name, priority in model.getParams().items() if rule.formula else ():
        other = _PRIORITY_OF.fullmatch(name)
        if (
            other
            and other[1] != "dso_branch"
            and priority != usual.get(name)
            and priority > usual["branching/relpscost/priority"]
        ):
            notice_once(
                f"The branching rule {other[1]!r} comes first, so the formula is called only where that one declines."
                if priority >= PRIORITY
                else f"The formula displaces the branching rule {other[1]!r}. A priority above {PRIORITY:,} keeps it."
            )


def _include(solver: int, data: int, branches: bool) -> None:
    """It is not copied and has no pseudo-solution callback, so sub-SCIPs and nodes with no LP keep SCIP's own rules."""
    callbacks = {"Init": callback(_start, "pp"), "Free": callback(_release, "pp")}
    if branches:
        callbacks |= {"ExecLp": callback(_branch, "ppip"), "Exitsol": callback(_end_run, "pp")}
        callbacks["Copy"] = callback(_copied, "pp")
    own, about = ctypes.c_void_p(), (_NAME, b"branching by a learned formula", PRIORITY, -1, 1.0)
    scip.call("includeBranchruleBasic", solver, ctypes.byref(own), *about, data)
    for name, address in callbacks.items():
        scip.call(f"setBranchrule{name}", solver, own, address)


@helper
def _scores(data: Any, values: np.ndarray, count: int) -> np.ndarray:
    """A feature that is the same for all candidates scales to 0, and takes a whole product with it. So if every
    candidate gets one score, the formula is run again with such features at 1, and the other factors rank.
    """
    width = values.shape[1]
    scores = np.empty(width + data.stack_depth * TILE, np.float32)
    out = scores.ctypes.data
    for again in (False, True):
        for i in range(data.used_count):
            feature = values[addresses(data.used)[i]]
            if not again:
                scale(floats(feature.ctypes.data), count, np.int64(1))
            elif all_alike(feature, count):
                feature[:count] = 1
        for at in range(0, 4 * width, 4 * TILE):
            run_tile(data.code, values.ctypes.data + at, 4 * width, out + 4 * width, out + at, False)
        if not all_alike(scores, count):
            break
    keep_alive(values)
    return scores


def _branch(solver: int, branchrule: int, may_add_constraints: int, result: int) -> int:
    data, depth = _data_at(scip.branchruleGetData(branchrule)), scip.getDepth(solver)
    ints(result)[0] = scip.DIDNOTRUN
    if 0 <= data.max_depth < depth or 0 <= data.max_nodes < scip.getNTotalNodes(solver) or gave_up(data.safeguard):
        return scip.OKAY
    if (
        data.most_fractional >= 0
        and scip.getLPSolstat(solver) == scip.LP_OPTIMAL
        and scip.getNLPBranchCands(solver) > data.most_fractional
    ):
        return scip.OKAY
    started = scip.getSolvingTime(solver)
    code, variables, values = extract(state_at(data.extractor), solver, np.int64(TILE))
    if code != scip.OKAY or len(variables) == 0:
        return code

    scores = _scores(data, values, len(variables))
    spent = scip.getSolvingTime(solver) - started
    data.formula_seconds += spent
    if all_alike(scores, len(variables)):
        data.ties += 1
        data.seconds += spent
        return scip.OKAY

    code = shortlist.branch(solver, variables, scores, data.shortlist, result)
    if code == scip.OKAY and ints(result)[0] == scip.BRANCHED and data.first_child >= 0:
        code = shortlist.put_first(solver, data.first_child)
    if code == scip.OKAY:
        data.calls += 1
        data.seconds += scip.getSolvingTime(solver) - started
    return code


def _copied(target: int, branchrule: int) -> int:
    """SCIP's heuristics copy the model while it is presolved or a node is solved. Other copies are the user's."""
    data = _data_at(scip.branchruleGetData(branchrule))
    stage = scip.getStage(data.solver)
    before_root = stage == scip.SOLVING and scip.getNTotalNodes(data.solver) == 0
    if data.on_copy and (stage == scip.PROBLEM or stage == scip.PRESOLVED or before_root):
        call_python(data.on_copy, 0)
    return scip.OKAY


def _start(solver: int, branchrule: int) -> int:
    data = _data_at(scip.branchruleGetData(branchrule))
    data.solves += 1
    if data.on_start:
        call_python(data.on_start, 0)
    return scip.OKAY


def _tell_of_copy(unused: int) -> None:
    notice_once(
        "The rule's formula is never called in a copy of its model, and so not under solveConcurrent(). "
        "Use optimize(), and attach the rule to each copy that you make."
    )


def _end_run(solver: int, branchrule: int) -> int:
    forget_root(state_at(_data_at(scip.branchruleGetData(branchrule)).extractor))
    return scip.OKAY


def _release(solver: int, branchrule: int) -> int:
    data = _data_at(scip.branchruleGetData(branchrule))
    data.solver = 0
    gil = hold_gil()
    _drop_reference(data.handle)
    release_gil(gil)
    return scip.OKAY
