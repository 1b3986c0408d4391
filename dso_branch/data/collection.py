"""Fills stores with samples, on all cores and within a time budget."""

import math
import time
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack

from dso_branch.data.episode import CONTINUOUS, OUT_OF_BUDGET, Episode, run_episode, without_samples
from dso_branch.data.planning import Plan, report_mismatch
from dso_branch.errors import UserError
from dso_branch.instances.sources import check_files
from dso_branch.runtime.progress import counted, log, progress_bar
from dso_branch.solver import graph
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.scip import CRASHED
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Job, Pool

PATIENCE = 30
"""A split is given up after this many solves in a row without a sample, or a round of its files if that is more."""

_BUDGET_SHARE = 1 / 3
"""The most that one solve gets of the budget, so that a few models that are far too hard leave time for the rest."""

_MANY_TIES = 0.25

_ENDINGS = {
    "optimal": "solved without a choice to branch on",
    "timelimit": "out of time (collect.instance_seconds)",
    OUT_OF_BUDGET: "out of time (collect.budget_seconds)",
    CRASHED: "lost in a crash of SCIP",
    CONTINUOUS: "purely continuous",
    "inforunbd": "infeasible or unbounded",
}


class NoSamples(UserError):
    """A split that is needed stayed empty."""


def collect(
    plans: Collection[Plan], jobs: int | None, budget_seconds: float, ray: str | None = None, on_time: bool = False
) -> None:
    """Top each store up to its plan. Every solve is stored as it ends, so an interruption loses only those running.

    A job that must be `on_time` counts its wait for another command, and expects splits to stay short of their plans.
    """
    plans, started = [plan for plan in plans if plan.labeller], time.monotonic()
    with ExitStack() as stack:
        for plan in sorted(plans, key=lambda plan: plan.store.folder):
            stack.enter_context(plan.store.writing(started + budget_seconds if on_time else math.inf))
            report_mismatch(plan)
        if budget_seconds > 0 and any(_next_episode(plan, ()) is not None for plan in plans):
            for plan in plans:
                check_files(plan.instances)
            Extractor([], "fractional")  # compiled here once, and not in every worker
            if any(plan.recipe.graphs for plan in plans):
                graph.load_native_code()
            with open_pool(jobs, ray) as pool:
                _run(list(plans), pool, budget_seconds - on_time * (time.monotonic() - started))
    _name_barren_files(plans)
    _warn_of_ties(plans)
    for plan in plans:
        if not on_time and 0 < len(plan.store) < plan.wanted:
            log.warning("%s", shortfall(plan))


def require_samples(plans: Collection[Plan]) -> None:
    for plan in plans:
        if not len(plan.store):
            raise NoSamples(shortfall(plan))


def _run(plans: list[Plan], pool: Pool, budget: float) -> None:
    deadline = time.monotonic() + budget
    running: list[set[int]] = [set() for _ in plans]
    # A solve that a budget cut short is repeated only if it now gets clearly longer, or it would end in the same place.
    longest = [min(_BUDGET_SHARE * budget, plan.recipe.instance_seconds) for plan in plans]
    tried = [
        {index for index, episode in plan.store.episodes.items() if 1.25 * episode.seconds > seconds}
        for plan, seconds in zip(plans, longest, strict=True)
    ]

    def share_under_way(at: int) -> float:
        return (len(plans[at].store) + len(running[at]) * plans[at].recipe.per_instance) / plans[at].wanted

    def offer(machine: str) -> Job | None:
        # The split that lags goes first, so that all have their share when the budget ends.
        for at in sorted(range(len(plans)), key=share_under_way):
            index = _next_episode(plans[at], running[at], tried[at])
            left = min(deadline - time.monotonic(), _BUDGET_SHARE * budget)
            if index is not None and left > 0:
                running[at].add(index)
                instance = plans[at].instances[index]
                return Job(
                    instance.name,
                    (at, index),
                    plans[at].labeller or run_episode,
                    (instance, index, plans[at].recipe, left),
                )
        return None

    with progress_bar("Labelling nodes", sum(plan.wanted for plan in plans)) as update:
        for done in pool.run(offer):
            at, index = done.job.key
            running[at].remove(index)
            tried[at].add(index)
            crashed = without_samples(done.job.name, "", CRASHED, plans[at].recipe)
            plans[at].store.add(index, *(done.result or crashed))
            solves = sum(len(plan.store.episodes) for plan in plans)
            update(sum(min(len(plan.store), plan.wanted) for plan in plans), f"from {counted(solves, 'solve')}")


def _next_episode(plan: Plan, running: Collection[int], tried: Collection[int] = ()) -> int | None:
    """The next solve that is needed however the running ones turn out, so any number of workers do the same ones.

    A solve that a budget cut short is done again, unless it is among those `tried`.
    """
    most = barren = 0
    files, episodes = plan.instances.distinct, plan.store.episodes
    for index in range(plan.instances.most_solves):
        if most >= plan.wanted or barren >= max(PATIENCE, files):
            break
        episode, first_visit = episodes.get(index), index % files if files else index
        if index in running or (episode is None and first_visit in running):
            most, barren = most + plan.recipe.per_instance, barren + 1
        elif first_visit < index and _hopeless(episodes.get(first_visit)):
            continue
        elif episode is None or (
            episode.ended == OUT_OF_BUDGET and index not in tried and most + episode.samples < plan.wanted
        ):
            return index
        else:
            most, barren = most + episode.samples, 0 if episode.samples else barren + 1
    return None


def _hopeless(episode: Episode | None) -> bool:
    """Whether another seed would not help. It may where the root was enough."""
    return episode is not None and not episode.samples and episode.ended != "optimal"


def _name_barren_files(plans: Collection[Plan]) -> None:
    episodes = [episode for plan in plans if plan.instances.distinct for episode in plan.store.episodes.values()]
    fruitful = {episode.sha256 for episode in episodes if episode.samples}
    barren: dict[str, set[str]] = {}
    for episode in episodes:
        if episode.sha256 not in fruitful:
            barren.setdefault(_ENDINGS.get(episode.ended, episode.ended), set()).add(episode.instance)
    for ending, names in barren.items():
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        log.warning("No samples from %s%s: %s.", ", ".join(sorted(names)[:10]), more, ending)


def _warn_of_ties(plans: Collection[Plan]) -> None:
    tied = [node for plan in plans for part in plan.store.unscaled_parts(plan.wanted) for node in part.tied]
    if sum(tied) > _MANY_TIES * len(tied):
        log.warning(
            "At %d of %s, strong branching gave all candidates the same score. Such ties teach nothing, and count as "
            "hits in every accuracy. SCIP ignores gains below 1e-6, so scale up an objective whose costs are tiny. "
            "Without an objective, or with a bound that does not move, only `tune` can tell rules apart.",
            *(sum(tied), counted(len(tied), "sample")),
        )


def shortfall(plan: Plan) -> str:
    """Why a split has fewer samples than were asked for, and what to do about it."""
    episodes = plan.store.episodes.values()
    text = f"The {plan.recipe.split} split has {len(plan.store)} of {plan.wanted} samples"
    text += f", from {counted(len(episodes), 'solve')}"
    barren = Counter(_ENDINGS.get(episode.ended, episode.ended) for episode in episodes if not episode.samples)
    text += "".join(f"; {count} {'was' if count == 1 else 'were'} {ending}" for ending, count in barren.items())
    if _next_episode(plan, ()) is not None:
        return f"{text}. The time budget ran out: give it more time, by --budget or collect.budget_seconds."
    if barren[_ENDINGS["timelimit"]]:
        return f"{text}. Raise collect.instance_seconds, or use easier instances."
    return f"{text}. A rule can only help where SCIP branches: use more or harder instances."
