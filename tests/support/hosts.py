"""What users' programs do around a solve. Each host gets `attach`, and returns what it has seen."""

import contextlib
import ctypes
import io
import multiprocessing
import operator
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyscipopt
from pyscipopt import SCIP_EVENTTYPE, SCIP_PARAMEMPHASIS, SCIP_PARAMSETTING, SCIP_RESULT, quicksum

from dso_branch.solver import parameters, scip
from tests.support.crashes import failing_at_third_node

HOSTS = {}
"""By name: the function, and the number of solves that it leaves to be recorded."""


def host(records=1, **variants):
    def register(function):
        for name, argument in variants.items():
            HOSTS[f"{function.__name__} {name}"] = (lambda attach, own=argument: function(attach, own)), records
        if not variants:
            HOSTS[function.__name__] = function, records
        return function

    return register


def values_on(day, items):
    usual, today = np.random.default_rng(0).integers(500, 999, items), np.random.default_rng(day).integers(0, 40, items)
    return (usual + today).tolist()


def cargo(day=9, items=24, rows=4):
    """A knapsack whose values change a little from day to day."""
    model = pyscipopt.Model("cargo")
    model.hideOutput()
    model.setParam("separating/maxroundsroot", 2)
    take = [model.addVar(f"take[{j}]", "B", obj=value) for j, value in enumerate(values_on(day, items))]
    for row in np.random.default_rng(1).integers(300, 999, (rows, items)).tolist():
        model.addCons(quicksum(weight * each for weight, each in zip(row, take, strict=True)) <= sum(row) // 2)
    model.setMaximize()
    return model


def ended(model):
    status = model.getStatus()
    return status, round(model.getObjVal(), 4) if status == "optimal" else None


def solved(attach, model):
    attach(model)
    model.optimize()
    return ended(model)


class OnEvent(pyscipopt.Eventhdlr):
    def __init__(self, model, kind, action):
        self.kind, self.action = kind, action
        model.includeEventhdlr(self, "the host's", "")

    def eventinit(self):
        self.model.catchEvent(self.kind, self)

    def eventexec(self, event):
        self.action(self.model)


@host()
def solves(attach):
    return solved(attach, cargo())


@host()
def solves_without_the_gil(attach):
    attach(model := cargo())
    model.optimizeNogil()
    return ended(model)


@host(before=True, after=False)
def redirects_output(attach, first):
    (model := cargo()).hideOutput(False)
    for step in [pyscipopt.Model.redirectOutput, attach][:: 1 if first else -1]:
        step(model)
    with contextlib.redirect_stdout(io.StringIO()) as log, contextlib.redirect_stderr(io.StringIO()) as errors:
        model.optimize()
        with contextlib.suppress(ValueError):
            model.setParam("limits/gap", -1)
    return ended(model), log.getvalue().count("SCIP Status"), errors.getvalue()


@host()
def logs_to_a_file(attach):
    (model := cargo()).setLogfile("scip.log")
    found = solved(attach, model)
    model.setLogfile(None)
    return found, Path("scip.log").read_text().count("SCIP Status")


@host(exception=ValueError, timeout=TimeoutError, exit=SystemExit, interrupt=KeyboardInterrupt)
def raises_in_a_signal_handler(attach, error):
    """The signal is due from the solve's first step on, so that it meets every callback."""

    def handler(*_):
        raise error

    signal.signal(signal.SIGUSR1, handler)
    attach(model := cargo())
    send = partial(ctypes.pythonapi.kill, os.getpid(), signal.SIGUSR1)
    try:
        list(map(operator.call, (send, model.optimize)))  # no Python code runs between the two
    except error as raised:
        return type(raised), ended(model)
    return "the signal was lost"


@host(records=0)
def is_interrupted_by_its_plugin(attach):
    OnEvent(model := cargo(), SCIP_EVENTTYPE.FIRSTLPSOLVED, pyscipopt.Model.interruptSolve)
    return solved(attach, model)


@host(records=0)
def is_interrupted_by_ctrl_c(attach):
    def press(model):
        if not pressed:
            pressed.append(os.kill(os.getpid(), signal.SIGINT))

    pressed = []
    OnEvent(model := cargo(), SCIP_EVENTTYPE.FIRSTLPSOLVED, press)
    return solved(attach, model)


@host(records=0)
def meets_an_error_of_scips(attach):
    attach(model := failing_at_third_node(cargo()))
    model.optimize()


@host(records=3)
def solves_in_threads(attach):
    def solve(day):
        attach(model := cargo(day))
        model.optimizeNogil()
        return ended(model)

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(solve, (7, 8, 9)))
    return found, threading.active_count()


@host(records=2, optimal=-1, stopped=2)
def solves_in_forked_workers(attach, nodes):
    """The workers never drop their model."""
    attach(model := cargo())
    model.setParam("limits/totalnodes", nodes)
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    workers = [context.Process(target=lambda: results.put(model.optimize() or ended(model))) for _ in range(2)]
    for worker in workers:
        worker.start()
        worker.join()
    return [worker.exitcode or results.get() for worker in workers]


@host()
def forks_after_a_stopped_solve(attach):
    (model := cargo()).setParam("limits/totalnodes", 2)
    found = solved(attach, model)
    (worker := multiprocessing.get_context("fork").Process(target=model.freeTransform)).start()
    worker.join()
    return found, worker.exitcode


LIMITS = {
    **{"time": 0, "softtime": 1000, "memory": 0, "nodes": 2, "totalnodes": 2, "stallnodes": 1, "gap": 0.2},
    **{"absgap": 2000, "primal": 1, "dual": 1e6, "solutions": 1, "bestsol": 1, "maxsol": 1, "maxorigsol": 0},
    **{"restarts": 0, "autorestartnodes": 5},
}


@host(**{name: name for name in parameters.defaults() if name.startswith("limits/")})
def sets(attach, name):
    model = cargo()
    model.setParams({name: LIMITS[name.removeprefix("limits/")]})
    if name == "limits/restarts":  # or SCIP would reach that limit by itself
        model.setParams({f"presolving/{kind}restartfac": 1.0 for kind in ("", "sub", "imm")})
        model.setParam("estimation/restarts/restartpolicy", "n")
    return solved(attach, model)


@host(unreachable=1e6, reachable=1)
def sets_an_objective_limit(attach, limit):
    (model := cargo()).setObjlimit(limit)
    return solved(attach, model)


@host(records=1, off=SCIP_PARAMSETTING.OFF, fast=SCIP_PARAMSETTING.FAST, aggressive=SCIP_PARAMSETTING.AGGRESSIVE)
def chooses_heuristics_afterwards(attach, level):
    attach(model := cargo())
    model.setHeuristics(level)
    model.optimize()
    return ended(model)


@host(in_presolving=True, in_the_lp=False)
def has_no_solution(attach, presolves):
    model = cargo()
    model.addCons(quicksum(model.getVars()) >= (25 if presolves else 18))
    return solved(attach, model)


@host()
def has_no_bound(attach):
    model = cargo()
    up, down = model.addVar("up", "I", obj=1), model.addVar("down", "I", obj=1)
    model.addCons((3 * up - 2 * down <= 4) >= 1)
    model.setPresolve(SCIP_PARAMSETTING.OFF)
    return solved(attach, model)


@host()
def is_solved_in_presolving(attach):
    return solved(attach, cargo(items=3))


@host()
def presolves_first_and_solves_twice(attach):
    attach(model := cargo())
    model.presolve()
    model.optimize()
    model.optimize()
    return ended(model)


@host()
def goes_on_after_a_limit(attach):
    (model := cargo()).setParam("limits/totalnodes", 2)
    first = solved(attach, model)
    model.setParam("limits/totalnodes", -1)
    model.optimize()
    return first, ended(model)


@host(records=2)
def changes_the_model_and_solves_again(attach):
    first = solved(attach, model := cargo())
    model.freeTransform()
    model.addCons(quicksum(model.getVars()[:8]) + model.addVar("new", "I", obj=3) <= 2)
    model.optimize()
    return first, ended(model)


@host(records=3, before=True, after=False)
def reoptimises(attach, first):
    (model := pyscipopt.Model()).hideOutput()
    for step in [pyscipopt.Model.enableReoptimization, attach][:: 1 if first else -1]:
        step(model)
    cargo(items=16).writeProblem("cargo.cip", verbose=False)
    model.readProblem("cargo.cip")
    found = []
    for day in (6, 7, 8):
        model.optimize()
        found.append(ended(model))
        model.freeReoptSolve()
        terms = zip(values_on(day, 16), model.getVars(), strict=True)
        model.chgReoptObjective(quicksum(value * each for value, each in terms), "maximize")
    return found


@host(records=0, as_it_is=None, prepared_before=1, prepared_after=-1)
def counts(attach, order):
    model = cargo(items=11, rows=2)
    steps = [lambda model: model.setEmphasis(SCIP_PARAMEMPHASIS.COUNTER), attach][::order] if order else [attach]
    for step in steps:
        step(model)
    model.count()
    return model.getNCountedSols()


@host(whole="createSol", partial="createPartialSol")
def gives_a_start(attach, create):
    (first := cargo()).optimize()
    model = cargo()
    start = getattr(model, create)()
    for own, its in zip(model.getVars(), first.getVars(), strict=True):
        model.setSolVal(start, own, round(first.getVal(its)))
    model.addSol(start)
    model.setParam("limits/totalnodes", 1)
    return solved(attach, model), model.getObjVal()


class Lazy(pyscipopt.Conshdlr):
    """At most two of the first eight items."""

    def __init__(self, model):
        self.items, self.threads = model.getVars()[:8], set()
        model.includeConshdlr(self, "lazy", "", enfopriority=-1, chckpriority=-1, needscons=False)
        model.setParams({"misc/allowstrongdualreds": False, "misc/allowweakdualreds": False, "misc/usesymmetry": 0})

    def holds(self, solution):
        self.threads.add(threading.get_ident())
        return sum(self.model.getSolVal(solution, each) for each in self.items) < 2.5

    def conscheck(self, constraints, solution, *_):
        return {"result": SCIP_RESULT.FEASIBLE if self.holds(solution) else SCIP_RESULT.INFEASIBLE}

    def consenfolp(self, *_):
        if self.holds(None):
            return {"result": SCIP_RESULT.FEASIBLE}
        self.model.addCons(quicksum(self.items) <= 2)
        return {"result": SCIP_RESULT.CONSADDED}

    consenfops = consenfolp

    def conslock(self, *_):
        pass


@host()
def brings_a_constraint_handler_and_an_event_handler(attach):
    """They may hold what only their own thread can use, such as a connection to SQLite."""
    lazy = Lazy(model := cargo())
    OnEvent(model, SCIP_EVENTTYPE.BESTSOLFOUND, lambda _: lazy.threads.add(threading.get_ident()))
    found = solved(attach, model), lazy.threads == {threading.get_ident()}
    scip.free(model)
    return found


class Pricer(pyscipopt.Pricer):
    """It has no column to add."""

    def pricerredcost(self):
        return {"result": SCIP_RESULT.SUCCESS}

    pricerfarkas = pricerredcost


@host()
def brings_a_pricer(attach):
    (model := cargo()).includePricer(Pricer(), "own", "")
    found = solved(attach, model)
    assert model.getNTotalNodes() == model.getNNodes(), "a restart would lose a pricer's columns"
    scip.free(model)
    return found


@host()
def solves_a_copy(attach):
    attach(model := cargo())
    copy = pyscipopt.Model(sourceModel=model, origcopy=True)
    copy.hideOutput()
    copy.optimize()
    model.optimize()
    return ended(copy), ended(model)


@host(records=0)
def never_solves(attach):
    attach(cargo())
