"""How long SCIP takes, from a few capped solves. Solve times have heavy tails, so no single one decides."""

from collections.abc import Iterator, Sequence

from dso_branch.evaluation.solving import Solve
from dso_branch.solver.rule import Rule
from dso_branch.tuning.evidence import FEWEST
from dso_branch.tuning.runner import Request, Runner

_MOST_CAPPED = 6


def time_solves(runner: Runner, default: Rule, longest: float, limit: float, enough: float) -> list[Solve]:
    """The cap rises from a quarter of `longest` with each solve that reaches it. `limit` is the user's.

    It ends with the solves that a race begins with, or with one that was not capped once `enough` seconds are spent.
    """
    used: list[int] = []

    def solves() -> list[Solve]:
        known = runner.solves(default)
        return [known[case] for case in used if case in known]

    def requests() -> Iterator[Request]:
        for case in range(FEWEST + _MOST_CAPPED):
            capped = sum(is_capped(solve, limit) for solve in solves())
            spent, ended = sum(solve.outcome.seconds for solve in solves()) / len(runner.pool), len(solves()) - capped
            if capped >= _MOST_CAPPED or (ended and (case - capped >= FEWEST or spent > enough)):
                return
            used.append(case)
            yield Request(case, [default], min(longest * min((1 + capped) / 4, 1), limit))

    runner.run_all(filter(runner.is_new, requests()))
    return solves()


def is_capped(solve: Solve, limit: float) -> bool:
    """By us, and not by the user's limit."""
    return solve.outcome.status == "timelimit" and solve.cap < limit


def mean_seconds(solves: Sequence[Solve], limit: float) -> float | None:
    """The estimate for exponential times, to which a capped solve adds its time and no count. None if all are."""
    ended = sum(not is_capped(solve, limit) for solve in solves)
    return min(sum(solve.outcome.seconds for solve in solves) / ended, limit) if ended else None
