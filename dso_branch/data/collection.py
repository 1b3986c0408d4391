"""Fills stores with samples, on all cores and within a time budget."""

import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack

from dso_branch.data.episode import OUT_OF_BUDGET, Episode, run_episode
from dso_branch.data.planning import Plan, report_mismatch
from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.progress import log, progress_bar
from dso_branch.solver.extractor import Extractor
from dso_branch.workers import worker_pool

PATIENCE = 30
"""A split is given up after this many solves in a row without a sample, or a round of its files if that is more."""

_ENDINGS = {
    "optimal": "solved without a choice to branch on",
    "timelimit": "out of time (collect.instance_seconds)",
    OUT_OF_BUDGET: "out of time (collect.budget_seconds)",
    "inforunbd": "infeasible or unbounded",
}


def collect(plans: Collection[Plan], jobs: int, budget_seconds: float) -> None:
    """Top each store up to its plan. Every solve is stored as it ends, so an interruption loses only those running."""
    with ExitStack() as stack:
        for plan in sorted(plans, key=lambda plan: plan.store.folder):
            report_mismatch(plan)
            stack.enter_context(plan.store.writing())
        if budget_seconds > 0 and any(_next_episode(plan, ()) is not None for plan in plans):
            for plan in plans:
                for index in range(plan.instances.distinct):
                    plan.instances[index].load()  # names a bad file before the long work starts
            log.info("Loading the feature code (the first use compiles it, which takes under a minute).")
            Extractor([], "fractional")
            _run(list(plans), jobs, time.monotonic() + budget_seconds)
    for plan in plans:
        if 0 < len(plan.store) < plan.wanted:
            log.warning("%s", shortfall(plan))


def require_samples(plans: Collection[Plan]) -> None:
    for plan in plans:
        if not len(plan.store):
            raise UserError(shortfall(plan))


def _run(plans: list[Plan], jobs: int, deadline: float) -> None:
    running: dict[Future[tuple[Episode, Samples]], tuple[Plan, int]] = {}

    def started(plan: Plan) -> list[int]:
        return [index for other, index in running.values() if other is plan]

    def share_under_way(plan: Plan) -> float:
        return (len(plan.store) + len(started(plan)) * plan.recipe.per_instance) / plan.wanted

    with worker_pool(jobs) as pool, progress_bar("Labelling nodes", sum(plan.wanted for plan in plans)) as update:
        while True:
            solves = sum(len(plan.store.episodes) for plan in plans)
            update(sum(min(len(plan.store), plan.wanted) for plan in plans), f"from {solves} solves")
            while len(running) < jobs and (left := deadline - time.monotonic()) > 0:
                # The split that lags goes first, so that all have their share when the budget ends.
                offers = ((plan, _next_episode(plan, started(plan))) for plan in sorted(plans, key=share_under_way))
                offer = next(((plan, index) for plan, index in offers if index is not None), None)
                if offer is None:
                    break
                plan, index = offer
                running[pool.submit(run_episode, plan.instances[index], index, plan.recipe, left)] = offer
            if not running:
                return
            finished = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                if isinstance(future.exception(), BrokenExecutor):
                    names = " or ".join(plan.instances[index].name for plan, index in running.values())
                    raise RuntimeError(f"A worker died on {names}. Finished solves are kept.") from future.exception()
                plan, index = running.pop(future)
                plan.store.add(index, *future.result())


def _next_episode(plan: Plan, running: Collection[int]) -> int | None:
    """The next solve that is needed however the running ones turn out, so any number of workers do the same ones."""
    most = barren = 0
    for index in range(plan.instances.most_solves):
        if most >= plan.wanted or barren >= max(PATIENCE, plan.instances.distinct):
            break
        episode = plan.store.episodes.get(index)
        if index in running:
            most, barren = most + plan.recipe.per_instance, barren + 1
        elif episode is None or (episode.ended == OUT_OF_BUDGET and most + episode.samples < plan.wanted):
            return index
        else:
            most, barren = most + episode.samples, 0 if episode.samples else barren + 1
    return None


def shortfall(plan: Plan) -> str:
    """Why a split has fewer samples than were asked for, and what to do about it."""
    episodes = plan.store.episodes.values()
    text = f"The {plan.recipe.split} split has {len(plan.store)} of {plan.wanted} samples, from {len(episodes)} solves"
    barren = Counter(_ENDINGS.get(episode.ended, episode.ended) for episode in episodes if not episode.samples)
    text += "".join(f"; {count} were {ending}" for ending, count in barren.items())
    if _next_episode(plan, ()) is not None:
        return f"{text}. The time budget ran out: run again to go on, or raise collect.budget_seconds."
    if barren[_ENDINGS["timelimit"]]:
        return f"{text}. Raise collect.instance_seconds, or use easier instances."
    return f"{text}. A rule can only help where SCIP branches: use more or harder instances."
