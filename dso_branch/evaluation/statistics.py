"""From paired solves to figures that can be trusted, and to a verdict in words."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.policies import DEFAULT, ROOT
from dso_branch.evaluation.solving import Outcome
from dso_branch.runtime.progress import counted
from dso_branch.solver.scip import CRASHED

TIME_SHIFT, NODE_SHIFT = 1.0, 10.0
FEWEST_FOR_PROOF = 5
"""A bootstrap interval from fewer instances is far too narrow, so none is given."""
_RESAMPLES = 10_000
_TOLERANCE = 1e-5

Figures = dict[str, Any]


def shifted_mean(values: Iterable[float], shift: float) -> float | None:
    logs = np.log(np.array(list(values), float) + shift)
    return float(np.exp(logs.mean()) - shift) if len(logs) else None


def speedup_interval(default: np.ndarray, other: np.ndarray, groups: Sequence[Any]) -> list[float] | None:
    """The bootstrap 95% interval of the ratio of shifted means. Solves of one group are drawn together."""
    labels, group = np.unique(np.array(groups), return_inverse=True)
    if len(labels) < FEWEST_FOR_PROOF:
        return None
    draws = np.random.default_rng(0).integers(len(labels), size=(_RESAMPLES, len(labels)))
    counts = np.bincount(group)[draws].sum(axis=1)
    means = [np.bincount(group, np.log(times + TIME_SHIFT))[draws].sum(axis=1) / counts for times in (default, other)]
    numerator, denominator = np.maximum(np.exp(means) - TIME_SHIFT, 1e-9)
    # Plain percentiles are too narrow for few instances, so they are moved out as far as a t interval would be.
    tail = ndtr(np.sqrt(len(labels) / (len(labels) - 1)) * stdtrit(len(labels) - 1, 0.025))
    return np.quantile(numerator / denominator, [tail, 1 - tail]).tolist()


def summarise(rows: Sequence[Row], names: Sequence[str]) -> Figures:
    """Each policy's figures. A case on which any policy crashed counts for none of them, and is reported."""
    whole = [row for row in rows if all(outcome.status != CRASHED for outcome in row.outcomes.values())]
    rivals = [name for name in names if name != ROOT.name]
    common = [row for row in whole if all(row.outcomes[name].finished for name in rivals)]
    unsolved = [row for row in whole if row not in common]
    instances = len({row.sha256 for row in whole})
    # Seeds of one instance are no evidence about other instances. With too few, the interval is over seeds alone.
    groups: list[Any] = [row.sha256 for row in whole] if instances >= FEWEST_FOR_PROOF else list(range(len(whole)))
    winners = [min(rivals, key=lambda name, row=row: _rank(row.outcomes[name])) for row in whole]  # type: ignore[misc]
    times = {name: np.array([_counted_seconds(row, name) for row in whole]) for name in names}
    reference = shifted_mean(times[DEFAULT.name], TIME_SHIFT)

    def figures(name: str) -> Figures:
        own, seconds = [row.outcomes[name] for row in whole], shifted_mean(times[name], TIME_SHIFT)
        gaps = [row.outcomes[name].gap for row in unsolved]
        return {
            "name": name,
            "seconds": seconds,
            "nodes": shifted_mean((row.outcomes[name].nodes for row in common), NODE_SHIFT),
            "fair_nodes": shifted_mean((row.outcomes[name].fair_nodes for row in common), NODE_SHIFT),
            "solved": sum(outcome.finished for outcome in own),
            "wins": sum(winner == name and outcome.finished for winner, outcome in zip(winners, own, strict=True)),
            "speedup": reference / seconds if reference and seconds else None,
            "ci95": speedup_interval(times[DEFAULT.name], times[name], groups),
            "gap": float(np.mean([1.0 if gap is None else min(gap, 1.0) for gap in gaps])) if gaps else None,
            "primal_dual_integral": shifted_mean((row.outcomes[name].primal_dual_integral for row in unsolved), 1.0),
            "crashed": sum(row.outcomes[name].status == CRASHED for row in rows),
            "rule_calls": sum(outcome.rule_calls for outcome in own),
            "rule_seconds": sum(outcome.rule_seconds for outcome in own),
        }

    counts = {"instances": instances, "cases": len(whole), "unsolved": len(unsolved), "crashed": len(rows) - len(whole)}
    return counts | {"policies": [figures(name) for name in names]}


def _counted_seconds(row: Row, name: str) -> float:
    """A solve that hit a limit cannot beat the default's, and ties with it if that hit one too."""
    own, default = row.outcomes[name], row.outcomes[DEFAULT.name]
    if own.finished or name == ROOT.name:
        return own.seconds
    return max(own.seconds, default.seconds) if default.finished else default.seconds


def _rank(outcome: Outcome) -> tuple[bool, float]:
    return not outcome.finished, outcome.seconds


def contradictions(rows: Iterable[Row]) -> list[str]:
    """Cases on which one policy found a solution that another had proved impossible."""
    found = []
    for row in rows:
        for (finder, a), (prover, b) in itertools.permutations(row.outcomes.items(), 2):
            if a.objective is None and a.status != "unbounded":
                continue
            sign = -1 if a.maximising else 1
            value = -np.inf if a.objective is None else sign * a.objective
            proved = np.inf if b.status == "infeasible" else -np.inf if b.bound is None else sign * b.bound
            if value + _TOLERANCE * max(1.0, abs(a.objective or 0.0)) < proved:
                claim = "infeasible" if b.status == "infeasible" else f"the bound {b.bound:.10g}"
                got = "it unbounded" if a.objective is None else f"{a.objective:.10g}"
                found.append(f"On {row.instance}, {finder} found {got} but {prover} proved {claim}")
                break
    return found


def recommended(own: Figures) -> bool:
    return bool(own["rule_calls"] and own["ci95"] and own["ci95"][0] > 1 and not own["crashed"])


def verdict(summary: Figures, name: str) -> str:
    """One policy against SCIP's default, and what to do."""
    policies = {each["name"]: each for each in summary["policies"]}
    own, default, cases, instances = policies[name], policies[DEFAULT.name], summary["cases"], summary["instances"]
    if not cases:
        return "No comparison was completed, so nothing is known about solve time. Keep SCIP's default."
    if not own["rule_calls"]:
        if stopped := cases - own["solved"]:
            return (
                f"The rule was never called: {counted(stopped, 'solve')} of {cases} hit a limit before SCIP branched, "
                "so nothing is known about its speed. Run `dso-branch evaluate` with a longer --time-limit."
            )
        return "The rule was never called: SCIP did not branch on these instances, so no rule can help there."
    where = counted(instances, "instance") + (f" ({cases} solves)" if cases > instances else "")
    if not own["solved"] and not default["solved"]:
        return (
            f"On {where} neither the rule nor SCIP's default finished, so nothing is known about solve time. The mean "
            f"gap left was {own['gap']:.2%} with the rule and {default['gap']:.2%} with the default. Run `dso-branch "
            "evaluate` with a longer --time-limit, or raise the SCIP limit that stopped them."
        )
    text = f"On {where} the rule ran at {own['speedup']:.2f} times the speed of SCIP's default"
    if own["ci95"] is None:
        text += ". So few solves are a hint, not a proof: run `dso-branch evaluate` on more before you rely on it."
    else:
        low, high = own["ci95"]
        text += f" (95% interval {low:.2f} to {high:.2f}): "
        unproved = "it is slower" if high < 1 else "it crashed" if own["crashed"] else "no gain is proved"
        text += "use it." if recommended(own) else f"{unproved}, so keep the default."
        if instances < FEWEST_FOR_PROOF:
            text += " The interval covers other seeds for these very models, and says little about other models."
    if summary["unsolved"]:
        text += f" {summary['unsolved']} hit a limit with some policy, which earns that policy no gain there."
    if summary["crashed"]:
        text += f" {summary['crashed']} more crashed with some policy, and are left out."
    return text
