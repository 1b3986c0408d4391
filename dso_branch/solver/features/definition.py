"""How features are defined: in groups that share their work, each group one decorated function."""

from collections.abc import Callable
from dataclasses import dataclass

from dso_branch.solver.node import Node

Compute = Callable[[Node], int]


@dataclass(frozen=True)
class Group:
    compute: Compute
    meanings: dict[str, str]
    """Each feature's name and meaning, in the order in which `compute` puts them."""
    cost: float
    """Microseconds a decision, from `python -m benchmarks.decisions groups`. A formula pays once a group."""
    root: bool
    """Whether it is computed once, for all integer columns, at the first decision of each of SCIP's runs."""
    needs: Compute | None
    """An earlier group whose values it reads with `needed`."""
    quadratic: bool
    """Whether each candidate can cost as much as a pass over the LP."""
    static: bool = False
    """Whether it depends on the LP's matrix and sides alone, so that a column's values hold until those change."""

    @property
    def name(self) -> str:
        return self.compute.__name__


GROUPS: list[Group] = []


def group(
    meanings: dict[str, str],
    *,
    cost: float,
    root: bool = False,
    needs: Compute | None = None,
    quadratic: bool = False,
    static: bool = False,
) -> Callable[[Compute], Compute]:
    """Register a function that calls `put` for every candidate and returns a SCIP return code. Numba compiles it."""

    def register(compute: Compute) -> Compute:
        GROUPS.append(Group(compute, meanings, cost, root, needs, quadratic, static))
        return compute

    return register
