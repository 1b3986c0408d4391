"""Real solves, with and without a rule."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass

import pyscipopt

from dso_branch.instances.sources import Instance
from dso_branch.progress import progress_bar
from dso_branch.solver import parameters, plugin
from dso_branch.solver.rule import Rule
from dso_branch.workers import worker_pool

_FINISHED = ("optimal", "infeasible", "unbounded", "inforunbd", "gaplimit")


@dataclass(frozen=True)
class Outcome:
    status: str
    objective: float | None
    """None if no solution was found."""
    nodes: int
    """Over all of SCIP's runs."""
    seconds: float
    """Processor time, with the rule's own cost but without reading the model or loading the rule's code."""
    rule_calls: int
    rule_seconds: float


@dataclass(frozen=True)
class Trial:
    instance: str
    default: Outcome
    rule: Outcome


def solve(model: pyscipopt.Model, rule: Rule | None) -> Outcome:
    handle = plugin.attach(model, rule) if rule else None
    started = time.process_time()
    model.optimizeNogil()
    seconds = time.process_time() - started
    objective = model.getObjVal() if model.getNSols() and model.getStatus() != "unbounded" else None
    calls, rule_seconds = (handle.calls, handle.seconds) if handle else (0, 0.0)
    return Outcome(model.getStatus(), objective, model.getNTotalNodes(), seconds, calls, rule_seconds)


def run_trials(instances: Sequence[Instance], rule: Rule, scip: parameters.Parameters, jobs: int) -> list[Trial]:
    """Solve each instance by SCIP's default branching and by the rule, with every parameter the same."""
    if not instances:
        return []
    plugin.attach(pyscipopt.Model(), rule)  # compiles once here, and not in every worker
    with worker_pool(min(jobs, len(instances))) as pool, progress_bar("Solving", len(instances)) as update:
        futures = [pool.submit(_trial, instance, rule, scip) for instance in instances]
        for done, future in enumerate(as_completed(futures), start=1):
            update(done, future.result().instance)
        return [future.result() for future in futures]


def _trial(instance: Instance, rule: Rule, scip: parameters.Parameters) -> Trial:
    outcomes = []
    for policy in (None, rule):
        model, _ = instance.load()
        parameters.apply(model, {**scip, "misc/catchctrlc": False})
        outcomes.append(solve(model, policy))
        model.free()
    return Trial(instance.name, *outcomes)


def verdict(trials: Sequence[Trial]) -> str:
    if not trials:
        return "The rule was not tried on real solves."
    if not any(trial.rule.rule_calls for trial in trials):
        return "The rule was never called: SCIP did not branch on these instances, so no rule can help there."
    logs = [math.log((trial.default.seconds + 1) / (trial.rule.seconds + 1)) for trial in trials]
    speedup = math.exp(sum(logs) / len(logs))
    result = f"{speedup:.2f} times as fast as" if speedup > 1 else f"slower ({speedup:.2f} times the speed) than"
    text = f"On {len(trials)} unseen instance{'s' * (len(trials) > 1)} the rule was {result} SCIP's default."
    for name, outcomes in (("default", [t.default for t in trials]), ("rule", [t.rule for t in trials])):
        if unfinished := sum(outcome.status not in _FINISHED for outcome in outcomes):
            text += f" The {name} hit a limit on {unfinished}, counted at the time it stopped."
    return text + " So few solves are a hint, not a proof."
