"""The search for formulas that imitate strong branching: from its start or a checkpoint, to its end or a pause."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from dso_branch.data.pooling import Chosen, load_chosen
from dso_branch.errors import Paused
from dso_branch.runtime import interruptions
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.settings.schema import Settings
from dso_branch.steps.collection import samples_of
from dso_branch.steps.job import Job
from dso_branch.steps.step import Step
from dso_branch.tuning.changes import SHORTLIST
from dso_branch.tuning.schedule import Claim

if TYPE_CHECKING:  # torch is loaded only once it is needed
    from dso_branch.search.records import Records
    from dso_branch.search.search import Search

CHECKPOINT_EVERY = 100
"""Iterations."""


class Best(BaseModel):
    """The formula with the best validation reward, and the search that found it. A sweep's has only the first two."""

    model_config = ConfigDict(extra="allow")

    formula: str | None = None
    valid_top1: float | None = None
    length: int | None = None
    train_top1: float | None = None
    valid_reward: float | None = None
    iterations: int | None = None
    seconds: float | None = None
    stopped_by: str | None = None
    train_samples: int | None = None
    valid_samples: int | None = None
    samples_digest: int | None = None

    @classmethod
    def of(cls, state: dict[str, Any]) -> "Best":
        """From a search's state."""
        first = state["finalists"]["ranked"][0]
        return cls(
            **{name: first[name] for name in ("formula", "length", "train_top1", "valid_top1", "valid_reward")},
            iterations=state["iteration"],
            seconds=state["seconds"],
            stopped_by=state["stop_reason"],
            **state["samples"],
        )


class Searched(BaseModel):
    search: Best | None = None
    for_shortlist: str | None = None
    """The formula that most often has a good candidate among its first few."""


def search_formulas(job: Job) -> Searched:
    samples = samples_of(job)
    if not samples:
        return Searched()
    from dso_branch.search.starting import as_a_guest

    with as_a_guest():
        search = _searched(job, samples)
        search.finalists.save(job.run.folder)
        best = Best.of(search.state())
        stored = job.run.result_of(Searched)
        if stored.search != best or not stored.for_shortlist:
            length = max(job.settings.rule.shortlist, SHORTLIST)
            formula = str(search.for_shortlist(*load_chosen(samples), length)) if job.races else None
            job.store(Searched(search=best, for_shortlist=formula))
    job.run.offer(job.contenders()[0])
    return job.run.result_of(Searched)


def _searched(job: Job, samples: Chosen) -> "Search":
    from dso_branch.search import checkpoints
    from dso_branch.search.records import Records
    from dso_branch.search.search import Search
    from dso_branch.search.starting import warm_start

    folder, settings = job.run.folder, _in_time(job)
    if job.order.checkpoint is None:
        state = checkpoints.latest_checkpoint(folder)
    else:
        state = checkpoints.chosen_checkpoint(folder, job.order.checkpoint)
    search = Search(*load_chosen(samples), settings, state=state, warm=None if state else warm_start(settings))
    if state:
        log.info("Going on from iteration %d.", search.iteration)
    with Records(folder, state) as records:
        _iterate(job, search, records)
    return search


def _iterate(job: Job, search: "Search", records: "Records") -> None:
    last = search.iteration + (job.order.pause_after or job.settings.search.iterations)
    with progress_bar("Percent of the search", 100) as update:
        while not search.stop_reason:
            if search.iteration >= last:
                raise Paused
            with interruptions.put_off() as interrupted:
                records.record(search.step())
                is_due = search.stop_reason or search.iteration % CHECKPOINT_EVERY == 0 or search.iteration == last
                if is_due:
                    _checkpoint(job, search, records)
                best = search.finalists.ranked[0]
                job.best = replace(job.best, formula=best.formula)
                update(round(100 * search.progress), f"iteration {search.iteration}, top-1 {best.valid_top1:.1%}")
                if interrupted() and not is_due:
                    _checkpoint(job, search, records)


def _in_time(job: Job) -> Settings:
    """The job's settings, with no more seconds for the search than the schedule has."""
    settings = job.settings
    if job.step in job.schedule.own_limits:
        return settings
    seconds = min(job.allotted, settings.search.seconds or math.inf)
    return settings.model_copy(update={"search": settings.search.model_copy(update={"seconds": seconds})})


def _checkpoint(job: Job, search: "Search", records: "Records") -> None:
    state = search.state()
    best = Best.of(state)
    job.store(Searched(search=best))
    if job.run.summary.rule is None:
        job.run.summary.formula = best.formula
    job.run.save()  # first, so that no later step counts as finished after the search has gone on
    records.checkpoint(state)


def _claim(job: Job) -> Claim:
    seconds = job.settings.search.seconds
    return Claim(weight=2, most=seconds or math.inf, own_limit=seconds or 0.0)


STEP = Step(
    name="search",
    title="searching for formulas",
    result=Searched,
    run=search_formulas,
    claim=_claim,
    commands=("train",),
    reads=("search.iterations", "search.seconds", "search.patience"),
)
