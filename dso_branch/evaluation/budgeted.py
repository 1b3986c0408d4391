"""A comparison that is short of time: first the verdict, then the parts of the gain, and then its full size.

SCIP's default is the dear row. It is capped once it has clearly lost a case, which can only understate the gain.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

from dso_branch.evaluation.comparison import Comparison, Footing
from dso_branch.evaluation.objective import TIME
from dso_branch.evaluation.roles import JUDGED, Entrant, Role, names_of
from dso_branch.evaluation.solving import Case
from dso_branch.evaluation.stored_solves import StoredSolve
from dso_branch.workers.pool import Job, Pool

_CAP = 6.0
"""Times the rule's shifted time. Of a true gain of 3 that varies as real ones do, it hides about a tenth."""
_LIFT = 2.0
"""A solve starts anew, so it is repeated only for so many times its earlier cap."""


def least_cap(rules_seconds: float) -> float:
    return _CAP * (rules_seconds + TIME.shift) - TIME.shift


class BudgetedComparison(Comparison):
    def __init__(
        self, folder: Path, entrants: Sequence[Entrant], cases: Sequence[Case], affordable: Callable[[int], float]
    ) -> None:
        """`affordable` gives the seconds up to which a case's default need not be capped."""
        super().__init__(folder, entrants, cases)
        (self._default,) = names_of(entrants, Role.DEFAULT)
        self._judged = [entrant.name for entrant in entrants if entrant.role in JUDGED]
        self.needed = [name for name in self._rules if name in (self._default, *self._judged)]
        self.parts = [name for name in self._rules if name not in self.needed]
        self._affordable = affordable

    def divide_gain(self, pool: Pool, left: Callable[[int], float]) -> None:
        """Solves the other rows, case by case. `left` gives the seconds within which a case has to end."""
        begun = set[int]()

        def offer(machine: str) -> Job | None:
            for at, footing in sorted(self._complete.items()):
                missing = self._missing(at, footing, self.parts)
                if footing.machine != machine or not missing:
                    continue
                needs = 0.0 if at in begun else len(missing) * self._usual_part_seconds(at) / len(pool)
                if left(at) <= needs:
                    return None
                begun.add(at)
                if job := self._job(at, missing, footing, allowance=left(at)):
                    return job
            return None

        self._solve(pool, offer, "Dividing the gain, after cases")

    def lift_caps(self, pool: Pool, left: Callable[[], float]) -> None:
        def offer(machine: str) -> Job | None:
            caps = {at: self._solves(at, footing)[self._default].cap for at, footing in self._complete.items()}
            capped = sorted((cap, at) for at, cap in caps.items() if cap is not None)
            for cap, at in capped:
                footing = self._complete[at]
                longer = max(_LIFT * cap, min(left() * len(pool) / len(capped), left()))
                fits = footing.machine == machine and min(longer, footing.limit) <= left()
                if fits and (job := self._job(at, [self._default], footing, longer)):
                    return job
            return None

        self._solve(pool, offer, "Solving on with SCIP's default, after cases")

    def _next_solve(self, at: int, footing: Footing) -> Job | None:
        """The default waits for the rules, unless it is to have the whole limit anyway."""
        if self._affordable(at) >= footing.limit:
            return super()._next_solve(at, footing)
        if waiting := self._missing(at, footing, self._judged):
            return self._job(at, waiting, footing)
        cap = max(self._least_cap(self._solves(at, footing)), self._affordable(at))
        return self._job(at, [self._default], footing, cap)

    def _counts(self, name: str, solves: dict[str, StoredSolve]) -> bool:
        """A cap that was set for a quicker rule may be too low for this one."""
        cap = solves[name].cap
        return cap is None or (name == self._default and cap >= self._least_cap(solves))

    def _least_cap(self, solves: dict[str, StoredSolve]) -> float:
        """There is none unless every rule has finished, so that a cap can hide no loss."""
        if not all(name in solves and solves[name].outcome.finished for name in self._judged):
            return math.inf
        return least_cap(max(solves[name].outcome.seconds for name in self._judged))

    def _usual_part_seconds(self, at: int) -> float:
        """Until some are known, they are taken to be as quick as the rule."""
        rows = [self._row(at) for at in self._complete]
        known = [row.outcomes[name].seconds for row in rows for name in self.parts if name in row.outcomes]
        return mean(known or [self._row(at).outcomes[name].seconds for name in self._judged])
