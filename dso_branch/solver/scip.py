"""The C API of the SCIP library that PySCIPOpt has loaded, for compiled code to call.

Only functions are used, never struct layouts. Every pointer travels as an integer address. The names are SCIP's
own without the prefix, so that its manual can be searched for them.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes.util import find_library
from functools import cache
from pathlib import Path
from typing import Any

import pyscipopt
from llvmlite import binding

from dso_branch.errors import UserError
from dso_branch.native import external, python_calls

SUPPORTED = "SCIP 10, as bundled with PySCIPOpt 6.2.1 and later"

OKAY, ERROR, NOMEMORY = 1, 0, -1  # SCIP_RETCODE
DIDNOTRUN, DIDNOTFIND, BRANCHED, FOUNDSOL = 1, 3, 13, 15  # SCIP_RESULT
PROBLEM, EXITPRESOLVE, PRESOLVED, SOLVING, SOLVED = 1, 6, 7, 9, 10  # SCIP_STAGE
UNKNOWN, OPTIMAL, FIRST_LIMIT = 0, 1, 20  # SCIP_STATUS
INT_PARAM, LONGINT_PARAM, REAL_PARAM, CHAR_PARAM = 1, 2, 3, 4  # SCIP_PARAMTYPE
PRESOLVEROUND, NODEFOCUSED, NODESOLVED, NODEDELETE = 0x40000, 0x80000, 0x700000, 0x800000  # SCIP_EVENTTYPE
DUALBOUNDIMPROVED, FIRSTLPSOLVED, LPSOLVED, BESTSOLFOUND = 0x1000000, 0x2000000, 0x4000000, 0x10000000
DURINGLPLOOP, AFTERLPLOOP, BEFOREPRESOL = 0x2, 0x4, 0x100  # SCIP_HEURTIMING
CONTINUOUS = 3  # SCIP_VARTYPE
LP_OPTIMAL = 1  # SCIP_LPSOLSTAT
DOWN, UP = 0, 1  # SCIP_BRANCHDIR
LOWER, BASIC, UPPER, ZERO = 0, 1, 2, 3  # SCIP_BASESTAT

CRASHED = "crashed"
"""In place of SCIP's status, for a solve that ended in an error of SCIP's or with the death of its process."""

COUNTING = "constraints/countsols/active"
"""The parameter that SCIP sets while it counts solutions."""

PROTOTYPES: dict[str, str] = {}
"""Result and arguments of each function, in the letters of `native.type_of`."""


def _declare(name: str, prototype: str) -> Any:
    PROTOTYPES["SCIP" + name] = prototype
    return external("SCIP" + name, prototype)


@cache
def load() -> None:
    """Make SCIP's functions known to the compiler. Call it before any code that uses them is compiled or loaded."""
    bind(ctypes.CDLL(str(library_beside(Path(pyscipopt.scip.__file__)))))


def library_beside(extension: Path) -> Path:
    """The file that has SCIP's functions, given PySCIPOpt's extension module, which has loaded it already.

    A wheel bundles it. Elsewhere, Linux and macOS find the functions through the module, but Windows does not.
    """
    package = extension.parent
    bundled = [*package.parent.glob("pyscipopt.libs/*scip*"), *package.glob(".dylibs/libscip*")]
    installed = find_library("libscip") or find_library("scip") if extension.suffix == ".pyd" and not bundled else None
    return bundled[0] if len(bundled) == 1 else Path(installed or extension)


def bind(library: ctypes.CDLL) -> None:
    for name in PROTOTYPES:
        if not hasattr(library, name):
            raise UserError(
                f"The SCIP library in use (version {version()}) has no function {name}, in {library._name}. "
                f"dso-branch supports {SUPPORTED}: run `pip install --upgrade --only-binary :all: pyscipopt`."
            )
        binding.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


class Crash:
    """A `with` block that goes on after one of SCIP's errors, such as numerical trouble. Others are raised."""

    error: BaseException | None = None

    def __enter__(self) -> "Crash":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # PySCIPOpt raises SCIP's return codes as plain exceptions, which only their text tells from others.
        if str(error).startswith("SCIP"):
            self.error = error
        return self.error is not None


@cache
def version() -> str:
    model = pyscipopt.Model(defaultPlugins=False)
    return f"{model.getMajorVersion()}.{model.getMinorVersion()}.{model.getTechVersion()}"


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def address(model: pyscipopt.Model) -> int:
    """The model's `SCIP*`."""
    return int(_capsule_pointer(model.to_ptr(False), b"scip"))


def borrowed(solver: int) -> pyscipopt.Model:
    """A view of a `SCIP*` that neither frees it nor keeps its own model alive."""
    return pyscipopt.Model.from_ptr(_new_capsule(solver, b"scip", None), take_ownership=False)


@cache
def function(name: str) -> Any:
    """A declared function, such as "getDepth", for Python to call.

    It keeps the GIL, because after `redirectOutput` SCIP prints through Python, and crashes without it.
    """
    kinds = {"p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_longlong, "d": ctypes.c_double, "v": None}
    result, arguments = PROTOTYPES["SCIP" + name].split(":")
    load()
    prototype = ctypes.PYFUNCTYPE(kinds[result], *(kinds[code] for code in arguments))  # type: ignore[arg-type]
    return prototype(binding.address_of_symbol("SCIP" + name))


def call(name: str, *arguments: Any) -> None:
    """A declared function that returns one of SCIP's codes."""
    check(function(name)(*arguments), f"calling SCIP{name}")


def call_in_solve(name: str, *arguments: int) -> None:
    """The same from a callback, for a function that may print, take long, or call the user's plugins."""
    code = python_calls.in_calling_thread(binding.address_of_symbol("SCIP" + name), *arguments)
    check(code, f"calling SCIP{name}")


def reductions(model: pyscipopt.Model) -> int:
    """The bound changes and cutoffs that branching rules have found in place of a branching."""
    solver = address(model)
    rules = (ctypes.c_void_p * function("getNBranchrules")(solver)).from_address(function("getBranchrules")(solver))
    return sum(function("branchruleGetNDomredsFound")(rule) + function("branchruleGetNCutoffs")(rule) for rule in rules)


def size(solver: int) -> tuple[int, int]:
    """The model's variables and constraints, before presolving."""
    return function("getNOrigVars")(solver), function("getNOrigConss")(solver)


def find_parameter(solver: int, name: str) -> int:
    """Its `SCIP_PARAM*`, or 0 if the model has none such."""
    return function("getParam")(solver, name.encode()) or 0


def is_counting(solver: int) -> bool:
    parameter = find_parameter(solver, COUNTING)
    return bool(parameter and function("paramGetBool")(parameter))


def rename(solver: int, variable: pyscipopt.Variable, name: str) -> None:
    call("chgVarName", solver, variable.ptr(), name.encode())


def can_set(solver: int, name: str) -> bool:
    """Whether the model has this parameter, and has not fixed it."""
    parameter = find_parameter(solver, name)
    return bool(parameter) and not function("paramIsFixed")(parameter)


def cut_off_at(model: pyscipopt.Model, bound: float) -> None:
    """During a solve: prune the nodes that reach this dual bound. Unlike an objective limit, it is not rounded."""
    solver = address(model)
    check(function("updateCutoffbound")(solver, function("transformObj")(solver, bound)), "setting a cutoff")


def optimize(model: pyscipopt.Model) -> None:
    """Without the GIL, and so for our own processes only: it undoes what any `redirectOutput` did to SCIP's errors."""
    function("messageSetErrorPrintingDefault")()
    model.optimizeNogil()


def free(model: pyscipopt.Model) -> None:
    """Now, and not once the cycles with its plugins are collected. PySCIPOpt 6.1, which ecole brings, has no `free`."""
    getattr(model, "free", model.freeProb)()


@contextmanager
def freeing(model: pyscipopt.Model) -> Iterator[None]:
    try:
        yield
    finally:
        free(model)


def check(code: int, doing: str) -> None:
    if code != OKAY:
        raise RuntimeError(f"SCIP returned error code {code} while {doing}.")


addVarObj = _declare("addVarObj", "i:ppd")
blkmem = _declare("blkmem", "p:p")
branchVar = _declare("branchVar", "i:ppppp")
branchruleGetData = _declare("branchruleGetData", "p:p")
branchruleGetNCutoffs = _declare("branchruleGetNCutoffs", "l:p")
branchruleGetNDomredsFound = _declare("branchruleGetNDomredsFound", "l:p")
catchEvent = _declare("catchEvent", "i:plppp")
checkCopyLimits = _declare("checkCopyLimits", "i:pp")
chgBoolParam = _declare("chgBoolParam", "i:ppi")
chgCharParam = _declare("chgCharParam", "i:ppi")
chgChildPrio = _declare("chgChildPrio", "i:ppd")
chgIntParam = _declare("chgIntParam", "i:ppi")
chgLongintParam = _declare("chgLongintParam", "i:ppl")
chgRealParam = _declare("chgRealParam", "i:ppd")
chgVarName = _declare("chgVarName", "i:ppp")
colGetAge = _declare("colGetAge", "i:p")
colGetBasisStatus = _declare("colGetBasisStatus", "i:p")
colGetIndex = _declare("colGetIndex", "i:p")
colGetLPPos = _declare("colGetLPPos", "i:p")
colGetLb = _declare("colGetLb", "d:p")
colGetNLPNonz = _declare("colGetNLPNonz", "i:p")
colGetObj = _declare("colGetObj", "d:p")
colGetPrimsol = _declare("colGetPrimsol", "d:p")
colGetRows = _declare("colGetRows", "p:p")
colGetUb = _declare("colGetUb", "d:p")
colGetVals = _declare("colGetVals", "p:p")
colGetVar = _declare("colGetVar", "p:p")
colIsIntegral = _declare("colIsIntegral", "i:p")
computeGap = _declare("computeGap", "d:dddd")
copyLargeNeighborhoodSearch = _declare("copyLargeNeighborhoodSearch", "i:ppppppiiipp")
copyLimits = _declare("copyLimits", "i:pp")
createSol = _declare("createSol", "i:ppp")
dropEvent = _declare("dropEvent", "i:plppi")
execRelpscostBranching = _declare("execRelpscostBranching", "i:ppppiip")
getChildren = _declare("getChildren", "i:ppp")
eventGetNode = _declare("eventGetNode", "p:p")
eventGetType = _declare("eventGetType", "l:p")
eventhdlrGetData = _declare("eventhdlrGetData", "p:p")
feasFrac = _declare("feasFrac", "d:pd")
findBranchrule = _declare("findBranchrule", "p:pp")
findHeur = _declare("findHeur", "p:pp")
getBestSol = _declare("getBestSol", "p:p")
getBranchrules = _declare("getBranchrules", "p:p")
getColRedcost = _declare("getColRedcost", "d:pp")
getDepth = _declare("getDepth", "i:p")
getDualbound = _declare("getDualbound", "d:p")
getLPBInvRow = _declare("getLPBInvRow", "i:pippp")
getLPBasisInd = _declare("getLPBasisInd", "i:pp")
getLPBranchCands = _declare("getLPBranchCands", "i:ppppppp")
getLPCols = _declare("getLPCols", "p:p")
getLPRows = _declare("getLPRows", "p:p")
getLPSolstat = _declare("getLPSolstat", "i:p")
getLowerbound = _declare("getLowerbound", "d:p")
getNActiveBenders = _declare("getNActiveBenders", "i:p")
getNActivePricers = _declare("getNActivePricers", "i:p")
getNBestSolsFound = _declare("getNBestSolsFound", "l:p")
getNBranchrules = _declare("getNBranchrules", "i:p")
getNCutsApplied = _declare("getNCutsApplied", "i:p")
getNLPBranchCands = _declare("getNLPBranchCands", "i:p")
getNLPCols = _declare("getNLPCols", "i:p")
getNLPIterations = _declare("getNLPIterations", "l:p")
getNLPRows = _declare("getNLPRows", "i:p")
getNLPs = _declare("getNLPs", "l:p")
getNNodes = _declare("getNNodes", "l:p")
getNOrigConss = _declare("getNOrigConss", "i:p")
getNOrigVars = _declare("getNOrigVars", "i:p")
getNReoptRuns = _declare("getNReoptRuns", "i:p")
getNRuns = _declare("getNRuns", "i:p")
getNSols = _declare("getNSols", "i:p")
getNStrongbranchLPIterations = _declare("getNStrongbranchLPIterations", "l:p")
getNTotalNodes = _declare("getNTotalNodes", "l:p")
getNVars = _declare("getNVars", "i:p")
getObjNorm = _declare("getObjNorm", "d:p")
getOrigVars = _declare("getOrigVars", "p:p")
getParam = _declare("getParam", "p:pp")
getPartialSols = _declare("getPartialSols", "p:p")
getProbvarSum = _declare("getProbvarSum", "i:pppp")
getPseudoBranchCands = _declare("getPseudoBranchCands", "i:pppp")
getRowActivity = _declare("getRowActivity", "d:pp")
getSolVal = _declare("getSolVal", "d:ppp")
getSolvingTime = _declare("getSolvingTime", "d:p")
getStage = _declare("getStage", "i:p")
getStatus = _declare("getStatus", "i:p")
getTransObjscale = _declare("getTransObjscale", "d:p")
getUpperbound = _declare("getUpperbound", "d:p")
getVarAvgCutoffScore = _declare("getVarAvgCutoffScore", "d:pp")
getVarAvgInferenceScore = _declare("getVarAvgInferenceScore", "d:pp")
getVarConflictScore = _declare("getVarConflictScore", "d:pp")
getVarPseudocost = _declare("getVarPseudocost", "d:ppi")
getVarPseudocostCount = _declare("getVarPseudocostCount", "d:ppi")
getVarPseudocostCountCurrentRun = _declare("getVarPseudocostCountCurrentRun", "d:ppi")
getVarPseudocostScore = _declare("getVarPseudocostScore", "d:ppd")
getVarRedcost = _declare("getVarRedcost", "d:pp")
getVars = _declare("getVars", "p:p")
hashmapCreate = _declare("hashmapCreate", "i:ppi")
hashmapFree = _declare("hashmapFree", "v:p")
hashmapGetImage = _declare("hashmapGetImage", "p:pp")
heurGetData = _declare("heurGetData", "p:p")
includeBranchruleBasic = _declare("includeBranchruleBasic", "i:ppppiidp")
includeEventhdlrBasic = _declare("includeEventhdlrBasic", "i:pppppp")
includeHeurBasic = _declare("includeHeurBasic", "i:ppppiiiiiiipp")
infinity = _declare("infinity", "d:p")
isCharParamValid = _declare("isCharParamValid", "i:ppi")
isEQ = _declare("isEQ", "i:pdd")
isExact = _declare("isExact", "i:p")
isFeasIntegral = _declare("isFeasIntegral", "i:pd")
isInRestart = _declare("isInRestart", "i:p")
isInfinity = _declare("isInfinity", "i:pd")
isIntParamValid = _declare("isIntParamValid", "i:ppi")
isLPSolBasic = _declare("isLPSolBasic", "i:p")
isLongintParamValid = _declare("isLongintParamValid", "i:ppl")
isPrimalboundSol = _declare("isPrimalboundSol", "i:p")
isRealParamValid = _declare("isRealParamValid", "i:ppd")
isReoptEnabled = _declare("isReoptEnabled", "i:p")
isStopped = _declare("isStopped", "i:p")
messageSetErrorPrintingDefault = _declare("messageSetErrorPrintingDefault", "v:")
nodeGetDepth = _declare("nodeGetDepth", "i:p")
paramGetBool = _declare("paramGetBool", "i:p")
paramGetChar = _declare("paramGetChar", "i:p")
paramGetInt = _declare("paramGetInt", "i:p")
paramGetLongint = _declare("paramGetLongint", "l:p")
paramGetReal = _declare("paramGetReal", "d:p")
paramGetType = _declare("paramGetType", "i:p")
paramIsFixed = _declare("paramIsFixed", "i:p")
restartSolve = _declare("restartSolve", "i:p")
rowGetAge = _declare("rowGetAge", "i:p")
rowGetBasisStatus = _declare("rowGetBasisStatus", "i:p")
rowGetCols = _declare("rowGetCols", "p:p")
rowGetConstant = _declare("rowGetConstant", "d:p")
rowGetDualsol = _declare("rowGetDualsol", "d:p")
rowGetLPPos = _declare("rowGetLPPos", "i:p")
rowGetLhs = _declare("rowGetLhs", "d:p")
rowGetNLPNonz = _declare("rowGetNLPNonz", "i:p")
rowGetNNonz = _declare("rowGetNNonz", "i:p")
rowGetNorm = _declare("rowGetNorm", "d:p")
rowGetRhs = _declare("rowGetRhs", "d:p")
rowGetVals = _declare("rowGetVals", "p:p")
setBranchruleCopy = _declare("setBranchruleCopy", "i:ppp")
setBranchruleExecLp = _declare("setBranchruleExecLp", "i:ppp")
setBranchruleExitsol = _declare("setBranchruleExitsol", "i:ppp")
setBranchruleFree = _declare("setBranchruleFree", "i:ppp")
setBranchruleInit = _declare("setBranchruleInit", "i:ppp")
setEventhdlrExit = _declare("setEventhdlrExit", "i:ppp")
setEventhdlrExitsol = _declare("setEventhdlrExitsol", "i:ppp")
setEventhdlrInit = _declare("setEventhdlrInit", "i:ppp")
setEventhdlrInitsol = _declare("setEventhdlrInitsol", "i:ppp")
setHeurInit = _declare("setHeurInit", "i:ppp")
setHeurInitsol = _declare("setHeurInitsol", "i:ppp")
setSolVals = _declare("setSolVals", "i:ppipp")
setSubscipsOff = _declare("setSubscipsOff", "i:pi")
solve = _declare("solve", "i:p")
transformObj = _declare("transformObj", "d:pd")
translateSubSols = _declare("translateSubSols", "i:pppppp")
trySolFree = _declare("trySolFree", "i:ppiiiiip")
updateCutoffbound = _declare("updateCutoffbound", "i:pd")
updateVarPseudocost = _declare("updateVarPseudocost", "i:ppddd")
varGetAvgSol = _declare("varGetAvgSol", "d:p")
varGetBranchPriority = _declare("varGetBranchPriority", "i:p")
varGetCol = _declare("varGetCol", "p:p")
varGetCutoffSum = _declare("varGetCutoffSum", "d:pi")
varGetIndex = _declare("varGetIndex", "i:p")
varGetLbGlobal = _declare("varGetLbGlobal", "d:p")
varGetNBranchings = _declare("varGetNBranchings", "l:pi")
varGetName = _declare("varGetName", "p:p")
varGetObj = _declare("varGetObj", "d:p")
varGetProbindex = _declare("varGetProbindex", "i:p")
varGetTransVar = _declare("varGetTransVar", "p:p")
varGetType = _declare("varGetType", "i:p")
varGetUbGlobal = _declare("varGetUbGlobal", "d:p")
varIsActive = _declare("varIsActive", "i:p")
varIsImpliedIntegral = _declare("varIsImpliedIntegral", "i:p")
varIsInLP = _declare("varIsInLP", "i:p")
