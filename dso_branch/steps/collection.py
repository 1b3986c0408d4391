"""Labels nodes, under the parameters that won the first race, and chooses the search's samples."""

import statistics
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from dso_branch.data import pooling
from dso_branch.data.collection import NoSamples
from dso_branch.data.planning import plan_splits
from dso_branch.runtime.progress import log
from dso_branch.settings.schema import Settings
from dso_branch.solver.extractor import Candidates
from dso_branch.steps import tuning
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.step import Step
from dso_branch.steps.teacher import Taught
from dso_branch.tuning.evidence import FEWEST
from dso_branch.tuning.schedule import Claim


class Collected(BaseModel):
    chosen_samples: pooling.Chosen = {}
    few_samples: int | None = None
    """The number of training samples, if they were too few to search on."""
    candidates: Candidates = "fractional"

    def secured(self, plans: pooling.Plans, settings: Settings) -> "Collected":
        """Chooses samples, or mends those that are chosen if they were damaged or have moved."""
        if self.chosen_samples:
            chosen = pooling.mended(self.chosen_samples, plans, settings)
        else:
            chosen = pooling.choose(plans, settings)
        return Collected(chosen_samples=chosen, candidates=plans[0]["train"].store.description["candidates"])


def collect(job: Job) -> Collected:
    collected = job.run.result_of(Collected)
    if collected.chosen_samples:  # more time does not change them, since the search's checkpoints rest on them
        return collected
    if job.run.result_of(FirstRace).ends_at_root:
        log.info("Most solves end at the root, so the time goes to the race, with the formulas of the rule `general`.")
        return Collected()
    if not _has_time_for_formulas(job):
        log.info("The budget has too few solves left to prove a formula, so they go to the race. Give more for one.")
        return Collected(few_samples=0)
    job.release_workers()
    plans = plans_of(job)
    try:
        return collected.secured(plans, job.settings.collecting(budget_seconds=max(job.left, 0) / len(plans)))
    except (pooling.FewSamples, NoSamples) as error:
        count = min(len(by_split["train"].store) for by_split in plans)
        if not (count or job.settings.tune.scip):
            raise
        stand_in = "That is too few to search on, so the formulas of the shipped rule `general` stand in."
        log.warning("%s %s", error, stand_in if count else "The rule gets no formula.")
        return Collected(few_samples=count)


def samples_of(job: Job) -> pooling.Chosen:
    """For a later step. They are empty if there is nothing to search on."""
    collected = job.run.result_of(Collected)
    if collected.chosen_samples:
        job.release_workers()
        seconds = job.settings.collect.budget_seconds
        if job.settings.budget:
            seconds = min(seconds, job.left_in_all / 4)
        collected = collected.secured(plans_of(job), job.settings.collecting(budget_seconds=seconds))
        job.run.note(collected)
    return collected.chosen_samples


def plans_of(job: Job) -> pooling.Plans:
    rule = replace(job.run.result_of(FirstRace).for_collecting, memory=job.memory)
    teacher = job.run.result_of(Taught).teacher
    root = Path(job.run.summary.samples or "")
    return [plan_splits(replace(source.under(rule), teacher=teacher), root) for source in job.sources]


def _has_time_for_formulas(job: Job) -> bool:
    """Whether the race of rules can solve a formula, a stock rival and one more on the fewest cases."""
    first_race = job.run.result_of(FirstRace).parameter_race
    race_seconds = job.schedule.planned.get(tuning.STEP.name)
    if job.step in job.schedule.own_limits or first_race is None or race_seconds is None:
        return True
    times = [solve.outcome.seconds for solve in job.runner().solves(job.rule(first_race.rule)).values()]
    return not times or 3 * FEWEST * statistics.mean(times) < race_seconds * len(job.pool)


STEP = Step(
    name="collection",
    title="collecting samples",
    result=Collected,
    run=collect,
    claim=lambda job: Claim(weight=16, own_limit=job.settings.collect.budget_seconds * len(job.sources)),
    commands=("train",),
    reads=("budget", "collect.budget_seconds"),
)
