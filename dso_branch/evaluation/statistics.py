"""From paired solves to figures that can be trusted."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import CAPPED, Outcome
from dso_branch.evaluation.roles import Entrant, Figures, Role, names_of, title
from dso_branch.solver.scip import CRASHED

NODE_SHIFT = 10.0
FEWEST_FOR_INTERVAL = 5
"""A bootstrap interval from fewer instances is far too narrow, so none is given."""
_CLOSE = 2.0
"""Another seed can change a solve's time by so much."""
_RESAMPLES = 10_000
_TOLERANCE = 1e-5


def shifted_mean(values: Iterable[float], shift: float) -> float | None:
    logs = np.log(np.array(list(values), float) + shift)
    return float(np.exp(logs.mean()) - shift) if len(logs) else None


def speedup_interval(
    default: np.ndarray, other: np.ndarray, groups: Sequence[Any], objective: Objective = TIME
) -> list[float] | None:
    """The bootstrap 95% interval of the ratio of shifted means. Solves of one group are drawn together."""
    from scipy.special import ndtr, stdtrit  # `status` reads a check in an install without it

    labels, group = np.unique(np.array(groups), return_inverse=True)
    if len(labels) < FEWEST_FOR_INTERVAL:
        return None
    draws = np.random.default_rng(0).integers(len(labels), size=(_RESAMPLES, len(labels)))
    counts = np.bincount(group)[draws].sum(axis=1)
    means = [
        np.bincount(group, np.log(times + objective.shift))[draws].sum(axis=1) / counts for times in (default, other)
    ]
    numerator, denominator = np.maximum(np.exp(means) - objective.shift, objective.floor)
    # Plain percentiles are too narrow for few instances, so they are moved out as far as a t interval would be.
    tail = ndtr(np.sqrt(len(labels) / (len(labels) - 1)) * stdtrit(len(labels) - 1, 0.025))
    return np.quantile(numerator / denominator, [tail, 1 - tail]).tolist()


def summarise(rows: Sequence[Row], entrants: Sequence[Entrant], objective: Objective = TIME) -> Figures:
    """Each entrant's figures. A case on which any of them crashed counts for none, and is reported.

    The rows that divide a gain may have only some of the cases. Their figures and the parts are then from those.
    """
    on_all = [entrant for entrant in entrants if all(entrant.name in row.outcomes for row in rows)]
    cases = _Cases(rows, on_all, objective)
    with_all = [row for row in rows if all(entrant.name in row.outcomes for entrant in entrants)]
    divided = _Cases(with_all, entrants, objective)
    policies = []
    for entrant in entrants:
        if entrant in on_all:
            policies.append(cases.figures(entrant, divided if divided.whole else cases))
        elif divided.whole:
            policies.append(divided.figures(entrant, divided))
    return {
        "instances": cases.instances,
        "cases": len(cases.whole),
        "divided": len(divided.whole),
        "unsolved": len(cases.unsolved),
        "crashed": len(rows) - len(cases.whole),
        "objective": objective.name,
        "policies": policies,
    }


class _Cases:
    def __init__(self, rows: Sequence[Row], entrants: Sequence[Entrant], objective: Objective) -> None:
        self.rows = rows
        self.entrants = entrants
        self.objective = objective
        (self.default,) = names_of(entrants, Role.DEFAULT)
        self.rivals = [entrant.name for entrant in entrants if entrant.role != Role.CEILING]
        self.whole = [row for row in rows if all(row.outcomes[each.name].status != CRASHED for each in entrants)]
        self.solved_by_all = [row for row in self.whole if all(row.outcomes[name].finished for name in self.rivals)]
        self.unsolved = [row for row in self.whole if any(_hit_limit(row.outcomes[name]) for name in self.rivals)]
        self.instances = len({row.sha256 for row in self.whole})
        # Seeds of one instance are no evidence about other instances. With too few, the interval is over seeds alone.
        self.groups: list[Any] = [row.sha256 for row in self.whole]
        if self.instances < FEWEST_FOR_INTERVAL:
            self.groups = list(range(len(self.whole)))

    def figures(self, entrant: Entrant, divided: "_Cases") -> Figures:
        name = entrant.name
        outcomes = [row.outcomes[name] for row in self.whole]
        solved = [row.outcomes[name] for row in self.solved_by_all]
        unsolved = [row.outcomes[name] for row in self.unsolved]
        gaps = [1.0 if outcome.gap is None else min(outcome.gap, 1.0) for outcome in unsolved]
        found = {
            "name": name,
            "role": entrant.role.value,
            "part_of": entrant.part_of,
            "branching": entrant.branching,
            "seconds": shifted_mean(self._times(name, self.default), TIME.shift),
            "nodes": shifted_mean((outcome.nodes for outcome in solved), NODE_SHIFT),
            "fair_nodes": shifted_mean((outcome.fair_nodes for outcome in solved), NODE_SHIFT),
            "cases": len(outcomes),
            "solved": sum(outcome.finished for outcome in outcomes),
            "capped": sum(outcome.status == CAPPED for outcome in outcomes),
            "undecided": sum(self._is_undecided(row, name) for row in self.whole),
            "wins": sum(divided._winner(row) == name and row.outcomes[name].finished for row in divided.whole),
            **self._speedup(name, self.default),
            **self._extremes(name),
            "gap": float(np.mean(gaps)) if gaps else None,
            "primal_dual_integral": shifted_mean((outcome.primal_dual_integral for outcome in unsolved), 1.0),
            "crashed": sum(row.outcomes[name].status == CRASHED for row in self.rows),
            "rule_calls": sum(outcome.rule_calls for outcome in outcomes),
            "rule_seconds": sum(outcome.rule_seconds for outcome in outcomes),
            "rule_ties": sum(outcome.rule_ties for outcome in outcomes),
            **divided._parts(entrant, divided._speedup, "speedup"),
        }
        if self.objective != TIME:
            both_finished = all(row.outcomes[each].finished for row in self.whole for each in (name, self.default))
            found["aim"] = {
                **self._factor(name, self.default),
                "worst": self._worst(name, self.objective),
                **divided._parts(entrant, divided._factor, "factor"),
                "decides": not (self.objective.name == "gap" and both_finished),
            }
            values = [outcome.objective for outcome in outcomes if outcome.objective is not None]
            found["best_objective"] = float(np.mean(values)) if values and len(values) == len(outcomes) else None
        return found

    def _is_undecided(self, row: Row, name: str) -> bool:
        """Whether only the budget stopped it, and so soon after the default had finished that luck may explain it."""
        own, default = row.outcomes[name], row.outcomes[self.default]
        is_close = default.finished and own.seconds < _CLOSE * default.seconds
        return row.shortened and own.status == "timelimit" and is_close

    def _winner(self, row: Row) -> str:
        return min(self.rivals, key=lambda name: TIME.rank(row.outcomes[name]))

    def _values(self, name: str, reference: str, objective: Objective) -> np.ndarray:
        return np.array([objective.reported(row.outcomes[name], row.outcomes[reference]) for row in self.whole])

    def _times(self, name: str, reference: str) -> np.ndarray:
        if name not in self.rivals:  # the ceiling's solves are not meant to finish
            return np.array([row.outcomes[name].seconds for row in self.whole])
        return self._values(name, reference, TIME)

    def _speedup(self, name: str, reference: str) -> Figures:
        theirs = self._times(reference, reference)
        ours = self._times(name, reference)
        before = shifted_mean(theirs, TIME.shift)
        after = shifted_mean(ours, TIME.shift)
        speedup = before / after if before and after else None
        return {"speedup": speedup, "ci95": speedup_interval(theirs, ours, self.groups)}

    def _factor(self, name: str, reference: str) -> Figures:
        """The objective's value, and by what factor it is smaller than the reference's."""
        objective = self.objective
        theirs = self._values(reference, reference, objective)
        ours = self._values(name, reference, objective)
        before = max(shifted_mean(theirs, objective.shift) or 0.0, 0.0)
        after = max(shifted_mean(ours, objective.shift) or 0.0, 0.0)
        factor = max(before, objective.floor) / max(after, objective.floor)
        return {"value": after, "factor": factor, "ci95": speedup_interval(theirs, ours, self.groups, objective)}

    def _parts(self, entrant: Entrant, gain: Callable[[str, str], Figures], key: str) -> Figures:
        """The formula is credited only with its gain over the best of SCIP's own branching rules."""
        name = entrant.name
        for unhinted in names_of(self.entrants, Role.WITHOUT_MEMORY, name):
            return {"parts": {"parameters": gain(unhinted, self.default), "memory": gain(name, unhinted)}}

        with_parameters = names_of(self.entrants, Role.PARAMETERS, name)
        with_memory = names_of(self.entrants, Role.PARAMETERS_AND_MEMORY, name)
        stock_rows = with_memory or with_parameters
        baselines = names_of(self.entrants, Role.BASELINE)
        if entrant.rule.is_formula_alone and baselines:
            stock_rows = [self.default, *baselines]
        if not stock_rows:
            return {}
        unhinted = next(iter(with_parameters), self.default)
        best = min(stock_rows, key=lambda row: gain(name, row)[key] or 0.0)
        parts = {"parameters": gain(unhinted, self.default), "formula": gain(name, best), "stock": best}
        if with_memory:
            parts["memory"] = gain(with_memory[0], unhinted)
        return {"parts": parts}

    def _extremes(self, name: str) -> Figures:
        """What a mean hides."""
        cases = [(row.instance, row.outcomes[name], row.outcomes[self.default]) for row in self.whole]
        lost_solutions, lost_solves = set[str](), set[str]()
        for instance, outcome, default in cases:
            if outcome.objective is None and default.objective is not None:
                lost_solutions.add(instance)
            if default.finished and not outcome.finished:
                lost_solves.add(instance)
        return {
            "total_seconds": sum(outcome.seconds for _, outcome, _ in cases),
            "worst": self._worst(name, TIME),
            "with_solution": sum(outcome.objective is not None or outcome.status == CAPPED for _, outcome, _ in cases),
            "lost_solutions": sorted(lost_solutions),
            "lost_solves": sorted(lost_solves),
            "fell_back": sum(outcome.fell_back is not None for _, outcome, _ in cases),
            "at_limit": _solutions_at_limit(cases),
        }

    def _worst(self, name: str, objective: Objective) -> Figures | None:
        if not self.whole:
            return None
        ours = self._values(name, self.default, objective)
        theirs = self._values(self.default, self.default, objective)
        worst = int(np.argmax((ours + objective.shift) / (theirs + objective.shift)))
        row = self.whole[worst]
        found = {"instance": row.instance, "value": float(ours[worst]), "default": float(theirs[worst])}
        return found | {"capped": True} if row.outcomes[self.default].status == CAPPED else found


def _hit_limit(outcome: Outcome) -> bool:
    return not outcome.finished and outcome.status != CAPPED


def _solutions_at_limit(cases: Sequence[tuple[str, Outcome, Outcome]]) -> Figures | None:
    """Where neither the policy nor the default finished, their times tie, and their best solutions tell them apart.

    The policy's loss is a share of the objective value, and of the gap. The second is blind to a constant in the
    objective, and the first to a weak bound. Both are means, and negative for a gain.
    """
    losses, of_gap, worse = list[float](), list[float](), set[str]()
    for instance, own, default in cases:
        if not (_hit_limit(own) and _hit_limit(default)) or own.objective is None or default.objective is None:
            continue
        sign, size = -1 if own.maximising else 1, max(abs(own.objective), abs(default.objective))
        excess = sign * (own.objective - default.objective)
        if abs(excess) <= _TOLERANCE * max(size, 1.0):
            excess, size = 0.0, 1.0
        bound = max((sign * each.bound for each in (own, default) if each.bound is not None), default=-np.inf)
        gap = max(sign * own.objective, sign * default.objective) - bound
        losses.append(excess / size)
        of_gap.append(excess / gap if gap > 0 else 0.0)
        if excess > 0:
            worse.add(instance)
    if not losses:
        return None
    means = {"loss": float(np.mean(losses)), "loss_of_gap": float(np.mean(of_gap))}
    return {"cases": len(losses), "worse": sorted(worse), **means}


def refutes(finder: Outcome, prover: Outcome) -> bool:
    """Whether one solve found a solution that the other had proved impossible."""
    if finder.objective is None and finder.status != "unbounded":
        return False
    sign = -1 if finder.maximising else 1
    value = -np.inf if finder.objective is None else sign * finder.objective
    proved = np.inf if prover.status == "infeasible" else -np.inf if prover.bound is None else sign * prover.bound
    return bool(value + _TOLERANCE * max(1.0, abs(finder.objective or 0.0)) < proved)


def contradictions(rows: Iterable[Row]) -> list[str]:
    """Cases on which one policy refutes another."""
    found = []
    for row in rows:
        for (finder, a), (prover, b) in itertools.permutations(row.outcomes.items(), 2):
            if refutes(a, b):
                claim = "infeasible" if b.status == "infeasible" else f"the bound {b.bound:.10g}"
                got = "it unbounded" if a.objective is None else f"{a.objective:.10g}"
                found.append(f"On {row.instance}, {title(finder)} found {got} but {title(prover)} proved {claim}")
                break
    return found
