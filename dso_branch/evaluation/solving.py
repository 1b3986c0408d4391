"""One case, solved by several rules on one worker.

Until the first branching, rules with equal parameters do the same, and on easy instances that is half of the time or
more. So their root is solved once, and the process is forked there for each.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import pyscipopt

from dso_branch.errors import FeatureError
from dso_branch.evaluation.outcome import Outcome, outcome_of
from dso_branch.evaluation.roles import is_baseline
from dso_branch.instances.reading import plain
from dso_branch.instances.sources import Instance
from dso_branch.runtime import forking
from dso_branch.solver import integers, parameters, scip
from dso_branch.solver.memory.solves import Memory, Past, past_of
from dso_branch.solver.plugins import branching_rule, watching
from dso_branch.solver.profile import Profile, profile_of
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.workers.local import exit_with

SLACK = 0.15
"""Seconds that are added to a time before a cap is taken from it, since the quickest solves are noisy."""


@dataclass(frozen=True)
class Case:
    """An instance and a seed: what every rule of a comparison solves alike."""

    instance: Instance
    seed: int
    """Of the permutation and of SCIP's random choices; 0 leaves the model as it is."""
    scip: Mapping[str, Any]
    """The user's parameters."""
    time_limit: float
    """After which the solve is stopped."""
    users_limit: float | None = None
    """The time limit under which the user will solve. The safeguard goes by it, and never by a race's own."""

    @property
    def limit(self) -> float:
        return min(self.time_limit, self.scip.get("limits/time", 1e20))

    @property
    def users_time_limit(self) -> float:
        return min(self.users_limit or math.inf, self.scip.get("limits/time", math.inf))

    def model(self) -> pyscipopt.Model:
        model = self.instance.load()
        if self.seed:
            parameters.vary(model, self.seed)
        if not forking.CAN_FORK:
            # On Windows SCIP's wall clock counts whole seconds. A fork would reset its finer processor clock.
            model.setParam("timing/clocktype", 1)
        parameters.apply(model, self.scip)
        model.setParams({"limits/time": self.limit, "misc/catchctrlc": False})
        return model


@dataclass(frozen=True)
class Solve:
    outcome: Outcome
    """Of the whole solve, the root included."""
    root: Outcome | None = None
    """The state at the first branching; None if SCIP never got there."""
    profile: Profile | None = None
    cap: float = 0.0
    """The seconds after which it would have been stopped."""
    size: tuple[int, int] | None = None
    """The model's variables and constraints."""


@dataclass(frozen=True)
class Terms:
    """How a race saves time. A solve that these cut short must never reach a verdict."""

    allowance: float = math.inf
    """After so many seconds, the solves that are done are returned."""
    cap: float = math.inf
    """A solve is stopped once it has taken this many times as long as the first: it has lost either way."""
    profiled: bool = False
    share_roots: bool = True


def solve_all(
    case: Case, rules: Sequence[Rule], terms: Terms | None = None, fork: bool = forking.CAN_FORK
) -> list[Solve]:
    """Of the first rules, as far as the terms allow. Without `fork`, each solve has a root of its own."""
    return Solver(case, rules, terms or Terms(), fork).run()


def solve_to_remember(case: Case, rule: Rule) -> Past | None:
    """None if it finds no solution."""
    model = case.model()
    with scip.freeing(model), scip.Crash():
        handle = branching_rule.attach(model, rule, keep=case.scip)
        branching_rule.safeguard_of(handle).assume(case.users_time_limit)
        scip.optimize(model)
        return past_of(model, case.instance.name, case.instance.sha256)
    return None


def solve_relaxation(case: Case) -> Past | None:
    """With the integer variables' values in the LP relaxation. None if that is not solved in time."""
    model = case.model()
    with scip.freeing(model), scip.Crash():
        variables, names = integers.originals(solver := scip.address(model))
        model.relax()
        model.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
        scip.optimize(model)
        if model.getStatus() in ("optimal", "gaplimit"):
            values = integers.state(solver, variables, scip.function("getBestSol")(solver)).value
            return replace(Past.empty(case.instance.name, case.instance.sha256), names=names, values=values)
    return None


def load_native_code() -> float:
    """Compiles or loads it once here, and not in every worker. Returns the time."""
    started = time.process_time()
    branching_rule.load_all()
    plain.load_all()
    return time.process_time() - started


class Solver:
    def __init__(self, case: Case, rules: Sequence[Rule], terms: Terms, fork: bool) -> None:
        self.case, self.rules, self.terms, self.fork = case, rules, terms, fork and terms.share_roots
        self.fork &= case.scip.get("timing/clocktype") != 1  # a fork resets the processor clock
        self.deadline = time.monotonic() + terms.allowance
        self.solves: list[Solve] = []
        self.child: forking.Fork | None = None
        """In a forked process."""

    @property
    def goes_on(self) -> bool:
        return len(self.solves) < len(self.rules) and time.monotonic() < self.deadline

    def run(self) -> list[Solve]:
        while self.goes_on:
            self.solve_next()
        return self.solves

    def begin_tree(self) -> None:
        """Called at the first branching, in the process that searches the next rule's tree."""

    def seconds_allowed(self) -> float:
        """For the next solve, with its root."""
        return self.terms.cap * (self.solves[0].outcome.seconds + SLACK) if self.solves else math.inf

    def solve_next(self) -> None:
        """Solves a root, and from it the trees of the next rules that can share it."""
        first = self.rules[start := len(self.solves)]
        alike = [*takewhile(first.shares_root_with, self.rules[start:])]
        self.end = start + len(alike)
        self.root: Outcome | None = None
        self.model = self.case.model()
        with scip.freeing(self.model), scip.Crash() as crash, self._ending_child():
            self._solve(alike)
        if crash.error:
            self.record(Solve(Outcome(CRASHED), self.root))

    def _solve(self, alike: Sequence[Rule]) -> None:
        model, first = self.model, alike[0]
        size = scip.size(scip.address(model))
        memory = next((rule.memory for rule in alike if rule.uses_memory), None)
        branching = next((rule for rule in alike if rule.formula), first)
        self.handle = branching_rule.attach(model, self._with(branching, memory), keep=self.case.scip)
        branching_rule.deploy(self.handle, first)
        branching_rule.safeguard_of(self.handle).assume(self.case.users_time_limit)
        if self.terms.profiled:
            model.setProbName("model")
        if is_baseline(first):  # asked for by name, so the user's parameters do not undo it
            model.setParams(dict(first.parameters))
        model.setParam("limits/time", min(model.getParam("limits/time"), self._seconds_left(0.0)))
        self.forked = False
        self.started = time.process_time()
        _FirstBranching(self).solve(model)
        branching_rule.raise_failure(self.handle)
        if self.forked:
            return
        outcome = outcome_of(model, time.process_time() - self.started, self.handle)
        profile = profile_of(model) if self.terms.profiled else None
        solve = Solve(outcome, self.root, profile, min(self.case.limit, self.seconds_allowed()), size)
        if self.child:
            self.child.end(solve)
        # With no branching, no formula makes a difference.
        for _ in range(1 if self.root else len(alike)):
            self.record(solve)

    @contextmanager
    def _ending_child(self) -> Iterator[None]:
        """A forked process must not go on with its parent's work after an error."""
        try:
            yield
        except BaseException as error:
            if self.child:
                self.child.end(error if isinstance(error, FeatureError) else None)
            raise

    def _with(self, rule: Rule, memory: Memory | None) -> Rule:
        rule = replace(rule, memory=memory)
        return rule.timed_on(self.case.instance.sha256, *self.case.instance.twins) if memory else rule

    def at_first_branching(self) -> None:
        """Returns in a process that is to search a tree, or else with the solve interrupted."""
        self.root = root = outcome_of(self.model, time.process_time() - self.started, None)
        if not self.fork or self.end == len(self.solves) + 1:
            self._enter_tree(root)
            return
        branched_at = self.model.getSolvingTime()
        while self.goes_on and len(self.solves) != self.end:
            parent = os.getpid()
            if (fork := forking.Fork()).in_child:
                self.child, self.started = fork, time.process_time() - root.seconds
                exit_with(parent)
                branching_rule.deploy(self.handle, self.rules[len(self.solves)])
                delay = self.model.getSolvingTime() - branched_at
                branching_rule.safeguard_of(self.handle).assume(self.case.users_time_limit, delay)
                self._enter_tree(root)
                return
            if isinstance(result := fork.result(), FeatureError):
                raise result
            self.record(result or Solve(Outcome(CRASHED), root))
        self.forked = True
        self.model.interruptSolve()

    def _enter_tree(self, root: Outcome) -> None:
        # SCIP's clock has run on while the earlier trees were searched.
        self.model.setParam("limits/time", self.model.getSolvingTime() + self._seconds_left(root.seconds))
        self.begin_tree()

    def _seconds_left(self, spent: float) -> float:
        limit = min(self.case.limit, self.seconds_allowed())
        return max(min(limit - spent, self.deadline - time.monotonic()), 0.0)

    def record(self, solve: Solve) -> None:
        if solve.outcome.finished or time.monotonic() < self.deadline:
            self.solves.append(solve)


class _FirstBranching(watching.Watcher):
    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def visit(self) -> None:
        """A constraint handler, such as that of SOS1, may have branched first, so this need not be the root."""
        if self.solver.root is None:
            self.model.setParam(f"branching/{watching.NAME}/maxdepth", 0)
            self.solver.at_first_branching()
