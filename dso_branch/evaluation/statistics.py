"""From paired solves to figures that can be trusted."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from dso_branch.evaluation.baselines import DEFAULT, ROOT, parameters_row, row_without_memory, stock_rows
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.solver.scip import CRASHED

NODE_SHIFT = 10.0
FEWEST_CASES = 8
"""Of different models, for a recommendation. Fewer miss a rare large loss too often."""
FEWEST_FOR_INTERVAL = 5
"""A bootstrap interval from fewer instances is far too narrow, so none is given."""
_RESAMPLES = 10_000
_TOLERANCE = 1e-5

Figures = dict[str, Any]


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


def summarise(
    rows: Sequence[Row], names: Sequence[str], objective: Objective = TIME, alone: Collection[str] = ()
) -> Figures:
    """Each policy's figures. A case on which any policy crashed counts for none of them, and is reported.

    `alone` names the rules that have a formula and no parameters.
    """
    whole = [row for row in rows if all(outcome.status != CRASHED for outcome in row.outcomes.values())]
    rivals = [name for name in names if name != ROOT]
    common = [row for row in whole if all(row.outcomes[name].finished for name in rivals)]
    unsolved = [row for row in whole if row not in common]
    instances = len({row.sha256 for row in whole})
    # Seeds of one instance are no evidence about other instances. With too few, the interval is over seeds alone.
    groups: list[Any] = [row.sha256 for row in whole] if instances >= FEWEST_FOR_INTERVAL else list(range(len(whole)))
    winners = [min(rivals, key=lambda name, row=row: TIME.rank(row.outcomes[name])) for row in whole]  # type: ignore[misc]

    def times(name: str, reference: str) -> np.ndarray:
        pairs = [(row.outcomes[name], row.outcomes[reference]) for row in whole]
        return np.array([own.seconds if name == ROOT else TIME.reported(own, other) for own, other in pairs])

    def gain(name: str, reference: str) -> Figures:
        theirs, ours = times(reference, reference), times(name, reference)
        before, after = shifted_mean(theirs, TIME.shift), shifted_mean(ours, TIME.shift)
        return {"speedup": before / after if before and after else None, "ci95": speedup_interval(theirs, ours, groups)}

    def aimed(name: str, reference: str) -> Figures:
        """The objective's value, and by what factor it is smaller than the reference's."""
        theirs, ours = (
            np.array([objective.reported(row.outcomes[each], row.outcomes[reference]) for row in whole])
            for each in (reference, name)
        )
        before, after = (max(shifted_mean(each, objective.shift) or 0.0, 0.0) for each in (theirs, ours))
        factor = max(before, objective.floor) / max(after, objective.floor)
        return {"value": after, "factor": factor, "ci95": speedup_interval(theirs, ours, groups, objective)}

    def parts(name: str, compared: Callable[[str, str], Figures], key: str) -> Figures:
        """The formula is credited only with its gain over the best of SCIP's own branching rules."""
        if (bare := row_without_memory(name)) in names:
            return {"parts": {"parameters": compared(bare, DEFAULT), "memory": compared(name, bare)}}
        stock, hinted = stock_rows(name, names), parameters_row(name, DEFAULT, True)
        bare = parameters_row(name) if parameters_row(name) in names else DEFAULT
        if bare == DEFAULT and hinted not in names and not (name in alone and len(stock) > 1):
            return {}
        best = min(stock, key=lambda row: compared(name, row)[key] or 0.0)
        found = {"parameters": compared(bare, DEFAULT), "formula": compared(name, best), "stock": best}
        return {"parts": found | ({"memory": compared(hinted, bare)} if hinted in names else {})}

    def figures(name: str) -> Figures:
        own = [row.outcomes[name] for row in whole]
        gaps = [row.outcomes[name].gap for row in unsolved]
        found = {
            "name": name,
            "seconds": shifted_mean(times(name, DEFAULT), TIME.shift),
            "nodes": shifted_mean((row.outcomes[name].nodes for row in common), NODE_SHIFT),
            "fair_nodes": shifted_mean((row.outcomes[name].fair_nodes for row in common), NODE_SHIFT),
            "solved": sum(outcome.finished for outcome in own),
            "wins": sum(winner == name and outcome.finished for winner, outcome in zip(winners, own, strict=True)),
            **gain(name, DEFAULT),
            **_extremes(whole, name),
            "gap": float(np.mean([1.0 if gap is None else min(gap, 1.0) for gap in gaps])) if gaps else None,
            "primal_dual_integral": shifted_mean((row.outcomes[name].primal_dual_integral for row in unsolved), 1.0),
            "crashed": sum(row.outcomes[name].status == CRASHED for row in rows),
            "rule_calls": sum(outcome.rule_calls for outcome in own),
            "rule_seconds": sum(outcome.rule_seconds for outcome in own),
            "rule_ties": sum(outcome.rule_ties for outcome in own),
        }
        found |= parts(name, gain, "speedup")
        if objective != TIME:
            values = [outcome.objective for outcome in own if outcome.objective is not None]
            found["aim"] = aimed(name, DEFAULT) | {"worst": _worst(whole, name, objective)}
            found["aim"] |= parts(name, aimed, "factor")
            ended = all(row.outcomes[each].finished for row in whole for each in (name, DEFAULT))
            found["aim"]["decides"] = not (objective.name == "gap" and ended)
            found["best_objective"] = float(np.mean(values)) if values and len(values) == len(own) else None
        return found

    counts = {"instances": instances, "cases": len(whole), "unsolved": len(unsolved), "crashed": len(rows) - len(whole)}
    return counts | {"objective": objective.name, "policies": [figures(name) for name in names]}


def _extremes(rows: Sequence[Row], name: str) -> Figures:
    """What a mean hides."""
    cases = [(row.instance, row.outcomes[name], row.outcomes[DEFAULT]) for row in rows]
    return {
        "total_seconds": sum(own.seconds for _, own, _ in cases),
        "worst": _worst(rows, name, TIME),
        "with_solution": sum(own.objective is not None for _, own, _ in cases),
        "lost_solutions": sorted({at for at, own, its in cases if own.objective is None and its.objective is not None}),
        "lost_solves": sorted({at for at, own, its in cases if its.finished and not own.finished}),
        "fell_back": sum(own.fell_back is not None for _, own, _ in cases),
        "at_limit": _solutions_at_limit(cases),
    }


def _solutions_at_limit(cases: Sequence[tuple[str, Outcome, Outcome]]) -> Figures | None:
    """Where neither the policy nor the default finished, their times tie, and their best solutions tell them apart.

    The policy's loss is a share of the objective value, and of the gap. The second is blind to a constant in the
    objective, and the first to a weak bound. Both are means, and negative for a gain.
    """
    losses, of_gap, worse = list[float](), list[float](), set[str]()
    for instance, own, default in cases:
        if own.finished or default.finished or own.objective is None or default.objective is None:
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


def _worst(rows: Sequence[Row], name: str, objective: Objective) -> Figures | None:
    def values(row: Row) -> Figures:
        own, default = (objective.reported(row.outcomes[each], row.outcomes[DEFAULT]) for each in (name, DEFAULT))
        return {"instance": row.instance, "value": own, "default": default}

    def ratio(case: Figures) -> float:
        return float((case["value"] + objective.shift) / (case["default"] + objective.shift))

    return max(map(values, rows), key=ratio, default=None)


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
                found.append(f"On {row.instance}, {finder} found {got} but {prover} proved {claim}")
                break
    return found
