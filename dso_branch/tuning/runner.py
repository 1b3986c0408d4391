"""Gives idle workers the solves that a step asks for, and enters them in the history."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Case, Solve, Terms, solve_all
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.history import Batch, History
from dso_branch.workers.pool import Job, Pool


@dataclass(frozen=True)
class Request:
    case: int
    rules: list[Rule]
    cap: float
    """The seconds after which each solve is stopped."""
    terms: Terms = field(default_factory=lambda: Terms(profiled=True))
    overtime: float = 0.0
    """The seconds that it may go on after its step's time."""
    solve: Callable[[Case, list[Rule], Terms], list[Solve]] = solve_all


@dataclass(frozen=True)
class Runner:
    history: History
    cases: Callable[[int], Case]
    pool: Pool
    left: Callable[[], float]
    """The seconds that the step still has. Solves that are running then are stopped, and not entered."""
    on_solve: Callable[[], None] = lambda: None

    def run(
        self, ask: Callable[[str], Request | None], tell: Callable[[Request, Batch], None] = lambda *_: None
    ) -> None:
        """`ask` gives the next request for a worker on a machine, or None for now."""

        def offer(machine: str) -> Job | None:
            if (request := ask(machine)) is None:
                return None
            case = replace(self.cases(request.case), time_limit=request.cap)
            if (allowance := self.left() + request.overtime) <= 0:
                return None
            arguments = (case, request.rules, replace(request.terms, allowance=allowance))
            return Job(case.instance.name, request, request.solve, arguments)

        for done in self.pool.run(offer):
            request = done.job.key
            solves = [Solve(Outcome(CRASHED))] if done.result is None else done.result
            tell(request, self.history.add(request.case, done.job.name, done.machine, request.rules, solves))
            self.on_solve()

    def run_all(self, requests: Iterable[Request]) -> None:
        waiting = iter(requests)
        self.run(lambda machine: next(waiting, None))

    def is_new(self, request: Request) -> bool:
        """Whether its first rule's solve is not known yet, or was capped clearly sooner."""
        known = self.solves(request.rules[0]).get(request.case)
        return known is None or (known.outcome.status == "timelimit" and known.cap < 0.8 * request.cap)

    def solves(self, rule: Rule) -> dict[int, Solve]:
        """By case: those on the machines that are there, without crashes."""
        return {
            case: solve
            for case, own in self.history.of(rule).items()
            for machine, solve in own.items()
            if machine in self.pool.machines and solve.outcome.status != CRASHED
        }
