"""Carries out a job: plans its time, and runs each of its steps that is not finished."""

import math
import textwrap
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from dso_branch import upgrade
from dso_branch.data.source import splits_of, warn_of_few_models, warn_of_mixed_kinds
from dso_branch.errors import Failure, UserError
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.runs.run import Run
from dso_branch.runtime.progress import counted, duration, log, telling
from dso_branch.solver.rule import Rule
from dso_branch.steps import check
from dso_branch.steps.job import Command, Job
from dso_branch.steps.step import Step
from dso_branch.steps.table import STEPS
from dso_branch.tuning import schedule, timing
from dso_branch.tuning.differences import differences
from dso_branch.tuning.schedule import Claim, Schedule

_HARMLESS = ("jobs", "ray", "device", "evaluate.")
"""The settings that outdate nothing."""
_TIMING_SHARE = 0.06


def steps_of(command: Command) -> list[Step[Any]]:
    return [step for step in STEPS if command in step.commands]


def unread(changed: Collection[str], command: Command) -> list[str]:
    """Those of the `changed` settings that no single step lists, and that all of them may therefore rest on."""
    listed_by_steps = [name for step in steps_of(command) for name in step.reads]
    return [name for name in changed if not name.startswith((*_HARMLESS, *listed_by_steps))]


def outdated_by(changed: Collection[str], command: Command) -> list[Step[Any]]:
    if unread(changed, command):
        return steps_of(command)
    return [step for step in steps_of(command) if any(name.startswith(step.reads) for name in changed)]


def outdate(run: Run, steps: Sequence[Step[Any]]) -> None:
    """The time that a finished job took does not count against the next."""
    summary = run.summary
    if steps and summary.status == "done":
        summary.plan = None
    summary.finished = [name for name in summary.finished if name not in {step.name for step in steps}]


def carry_out(job: Job, plans_anew: bool) -> None:
    """Within `run.working`. Unless it `plans_anew`, a stopped job goes on by the plan that it had."""
    run, summary = job.run, job.run.summary
    steps = steps_of(job.order.command)
    summary.splits = splits_of(job.sources) or summary.splits
    for step in STEPS:
        run.note(run.result_of(step.result))
    if run.is_upgraded:
        _take_over_solves(job)
    if check.STEP.wanted(job) and check.STEP.name not in summary.finished:
        warn_of_few_models(job.sources)
    warn_of_mixed_kinds(job.sources)

    with ExitStack() as stack:
        stack.callback(job.release_workers)
        stack.enter_context(telling(partial(_progress, job)))
        must_plan = plans_anew or not job.schedule.planned
        for at, step in enumerate(steps):
            is_due = step.name not in summary.finished
            if is_due:
                if must_plan and step.claim and step.wanted(job):
                    _plan(job, steps[at:])
                    must_plan = False
                job.later = {later.name: later.result for later in steps[at + 1 :]}
                _run(job, step)
                summary.finished.append(step.name)
            job.schedule.end(step.name, run.seconds)
            if is_due and step.changes_plan and step.wanted(job):
                _divide(job, steps[at + 1 :], "New plan")
    run.save()
    job.drop_promoted_memory()


def _run(job: Job, step: Step[Any]) -> None:
    """A step that the plan had no room for keeps the result that it has."""
    if not step.wanted(job):
        job.store(step.result())
    elif not step.claim:
        job.run.save()
        job.store(step.run(job))
    elif step.name in job.schedule.planned:
        job.schedule.begin(step.name, job.run.seconds)
        job.step = job.run.summary.stage = step.name
        job.best = job.contenders()[0]
        job.run.save()
        log.info("%s%s.", _title(job), f", for up to {duration(max(job.left, 0))}" if job.allotted else "")
        job.store(step.run(job))


def _plan(job: Job, steps: Sequence[Step[Any]]) -> None:
    """Without a budget of the user's, it is `tune.seconds` and what the steps' own settings add."""
    settings = job.settings
    is_derived = settings.budget is None
    plan = job.run.summary.plan = Schedule(budget=settings.budget or settings.tune.seconds, began=job.schedule.began)
    job.step = ""
    job.run.summary.stage = "first solves"
    job.run.save()
    if not is_derived or any(claim.own_limit is None for claim in _claims(job, steps).values()):
        plan.solve_seconds = _time_solves(job, plan.budget if is_derived else job.left_in_all)
    if is_derived:
        plan.began = job.run.seconds
    _divide(
        job, steps, f"SCIP takes about {plan.solve_seconds:.3g} s on a model. Plan" if plan.solve_seconds else "Plan"
    )


def _claims(job: Job, steps: Sequence[Step[Any]]) -> dict[str, Claim]:
    return {step.name: step.claim(job) for step in steps if step.claim and step.wanted(job)}


def _divide(job: Job, steps: Sequence[Step[Any]], heading: str) -> None:
    job.schedule.divide(job.run.seconds, _claims(job, steps), own_limits=job.settings.budget is None)
    seconds = job.schedule.planned
    parts = [f"{step.title} {duration(seconds[step.name])}" for step in steps if seconds.get(step.name)]
    log.info("%s: %s.", heading, ", ".join(parts))


def _time_solves(job: Job, seconds: float) -> float:
    """Of SCIP's default. A user's budget in which no model ends is refused, unless part of the job is done."""
    settings, workers = job.settings, len(job.pool)
    longest = schedule.longest_solve(seconds, workers, settings)
    if settings.objective != "time" and longest >= job.limit:
        longest = math.inf  # the race could not use a capped solve
    end = job.run.seconds + seconds + 10
    runner = replace(job.runner(), left=lambda: end - job.run.seconds)
    default = job.raced(Rule())
    solves = timing.time_solves(runner, default, longest, job.limit, _TIMING_SHARE * seconds)
    if not solves and job.history.of(default):
        raise Failure("SCIP crashed on each of the first models. Try them with `dso-branch solve`.")
    job.run.summary.first_solves = where_time_goes(solves)
    if (mean := timing.mean_seconds(solves, job.limit)) is not None:
        return mean

    guess = min(3 * longest, job.limit)
    done = [step for step in steps_of(job.order.command) if step.name in job.run.summary.finished and step.wanted(job)]
    if done or not settings.budget:
        return guess
    enough = duration(job.run.seconds - job.schedule.began + schedule.enough_budget(guess, workers, settings))
    raise UserError(
        f"A budget of {duration(settings.budget)} is too short to prove a gain: SCIP finished none of "
        f"{counted(len(solves), 'model')}, in up to {longest:.3g} s. Go on with `{job.run.again(enough)}`, which "
        f"is enough for solves of {guess:.3g} s. Or aim at the gap, in a new run with --objective gap "
        f"--time-limit {longest / 3:.2g}."
    )


def _title(job: Job) -> str:
    planned = list(job.schedule.planned)
    title = next(step.title for step in STEPS if step.name == job.step)
    return f"Step {planned.index(job.step) + 1} of {len(planned)}, {title}"


def _progress(job: Job) -> str:
    if not job.step:
        return "Timing SCIP on a few models"
    rule = job.best
    parts = (rule.formula, differences(Rule(), replace(rule, formula=None)))
    best = " with ".join(textwrap.shorten(str(part), 120) for part in parts if part)
    return f"{_title(job)}; about {duration(job.left_in_all)} left in all. Best so far: {best or 'the default'}"


def _take_over_solves(job: Job) -> None:
    """Those of a race that an earlier release had not finished. Their machine is not known."""
    if job.settings.scip != job.run.settings().scip or job.history.batches:
        return
    for folder in job.run.folder.glob("tuning/*"):
        for batch in upgrade.batches(folder):
            if batch["instance"] == job.cases(batch["case"]).instance.name:
                job.history.adopt(batch)
