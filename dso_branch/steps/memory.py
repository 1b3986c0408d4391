"""On a series: solves its latest training models, and keeps what they found as the job's memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from dso_branch.evaluation.solving import Case, solve_relaxation, solve_to_remember
from dso_branch.instances import series
from dso_branch.instances.sources import FileInstance
from dso_branch.runtime.progress import counted, log
from dso_branch.solver import integers, scip
from dso_branch.solver.memory.recalling import agreement, recall
from dso_branch.solver.memory.solves import MOST_SOLVES, Memory, Past
from dso_branch.solver.memory.window import Window, find_window
from dso_branch.solver.rule import Hint, Rule
from dso_branch.steps.job import Job
from dso_branch.steps.step import Step
from dso_branch.tuning.schedule import Claim
from dso_branch.workers import pool

_PLANNED = 10
"""One solve may take this part of the step's time, or more where SCIP usually needs that."""
_QUICK_START = {"presolving": "fast"}
"""These solves are short of time, and need prove nothing."""
_TO_JUDGE = 4
"""So many models are always tried."""
_UNRELATED = 0.1
"""If their solutions agree less than this, by Cohen's kappa, the models share no more than their names."""


class Remembered(BaseModel):
    remembered: list[str] = []
    """The files whose solves are in the memory."""


def remember(job: Job) -> Remembered:
    """The latest first, in case the time runs out. Each solve has the hints of those that are done."""
    files = job.sources[0].to_remember(MOST_SOLVES)
    found = {past.sha256: past for past in (job.memory.solves if job.memory else ())}
    earlier = [past for key, past in found.items() if key not in files]  # a renewal begins with the rule's memory
    waiting = [key for key in files if key not in found]
    seconds = job.allotted * len(job.pool)
    cap = min(job.limit, max(seconds / _PLANNED, min(job.schedule.solve_seconds, seconds / _TO_JUDGE), 1))
    by_relaxations = _window_of_relaxations(job, files, cap)
    window = by_relaxations or (job.memory.window if job.memory and job.settings.tune.shift != 0 else None)

    def in_order() -> list[Past]:
        return [found[key] for key in files if key in found]

    def best_window() -> Window | None:
        return by_relaxations or _window_of(job, in_order(), files, job.settings.tune.shift) or window

    def offer(machine: str) -> pool.Job | None:
        is_late = job.left < cap / 2 and len(files) - len(waiting) >= _TO_JUDGE
        if not waiting or is_late or (not window and _unrelated(in_order(), _TO_JUDGE)):
            return None
        key = waiting.pop()
        # A capped solve may end with its start, and would then agree with the others by name, whatever the model.
        may_start = len(in_order()) >= _TO_JUDGE and not window
        hints: tuple[Hint, ...] = ("starts", "subproblem") if may_start else ("subproblem",)
        rule = Rule(parameters=_QUICK_START, hints=hints, memory=job.memory, safeguard=None)
        return _solve(job, files[key], key, rule, cap)

    for done in job.pool.run(offer):
        if done.result:
            found[done.result.sha256] = done.result
            if len(in_order()) == _TO_JUDGE:
                window = best_window()
            job.keep_memory(Memory.of(earlier + in_order(), window))
            job.run.save()
    window = best_window()
    solves = (earlier + in_order())[-MOST_SOLVES:]
    if not found or (not window and _unrelated(in_order(), 2)):
        cause = "The models' solutions have nothing in common" if found else "No solution was found in the time"
        log.info("%s, so the run keeps no memory.", cause)
        job.keep_memory(None)
        return Remembered()
    job.keep_memory(Memory.of(solves, window))
    log.info("The memory holds %s, up to %s.", counted(len(solves), "solve"), solves[-1].model)
    if window:
        log.info("These models are a rolling horizon, which moves by %s at a time.", counted(window.step, "place"))
        job.choose_cases()
    return Remembered(remembered=[past.model for past in solves])


def record_test_windows(job: Job, rule: Rule, seconds: float) -> list[str]:
    """Solves the last test models in turn, as a job that records them would. Returns the hashes of those models.

    A model is timed with only the solves before its own, so one without a solution gets an empty entry.
    """
    assert job.memory
    memory = job.memory = Memory(job.memory.data)  # with the test windows that it has already
    files = dict([*series.in_order(job.sources[0].file_splits["test"].files).items()][-MOST_SOLVES:])
    recorded = {past.sha256: past for past in memory.solves}
    solves = [past for key, past in recorded.items() if key not in files]
    end = job.run.seconds + seconds
    for at, (key, path) in enumerate(files.items()):
        if key not in recorded:
            cap = min(job.limit, max(2 * (end - job.run.seconds) / (len(files) - at + 1), 1))
            solve = _solve(job, path, key, replace(rule, memory=Memory.of(solves, memory.window)), cap)
            recorded[key] = job.pool.run_one(solve).result or Past.empty(path.name, key)
        solves.append(recorded[key])
    job.keep_memory(Memory.of(solves, memory.window))
    return list(files)


def _solve(job: Job, path: Path, key: str, rule: Rule, cap: float) -> pool.Job:
    """It goes beyond the cap until it has a solution, for as long as SCIP's default usually takes."""
    parameters = {**job.settings.scip, "limits/softtime": cap}
    limit = min(max(cap, job.schedule.solve_seconds), job.limit)
    case = Case(FileInstance(path, listed=key), 0, parameters, limit, job.settings.users_time_limit)
    return pool.Job(case.instance.name, None, solve_to_remember, (case, rule))


def _window_of_relaxations(job: Job, files: dict[str, Path], seconds: float) -> Window | None:
    """Solutions within a gap may differ at random, which can hide a shift. Those of the LP relaxations do not."""
    stated, relaxations, end = job.settings.tune.shift, list[Past](), job.run.seconds + seconds
    if stated == 0:
        return None
    for key, path in reversed(files.items()):
        case = Case(FileInstance(path, listed=key), 0, {}, max(end - job.run.seconds, 0))
        if not (found := job.pool.run_one(pool.Job(case.instance.name, None, solve_relaxation, (case,))).result):
            break
        relaxations.insert(0, found)
    window = _window_of(job, relaxations, files, step=None)
    return window if window and stated in (None, window.step) else None


def _window_of(job: Job, solves: Sequence[Past], files: dict[str, Path], step: int | None) -> Window | None:
    if step == 0 or not solves:
        return None
    with scip.freeing(model := FileInstance(files[solves[-1].sha256]).load()):
        variables, names = integers.originals(scip.address(model))
        plans = recall(solves, names).values
        return find_window(integers.spelled(variables), plans, step, job.settings.tune.shift_index)


def _unrelated(solves: Sequence[Past], fewest: int) -> bool:
    return len(solves) >= fewest and agreement(solves) < _UNRELATED


STEP = Step(
    name="memory",
    title="solving the latest models for the memory",
    result=Remembered,
    run=remember,
    claim=lambda job: Claim(weight=18),
    commands=("train", "renew"),
    wanted=lambda job: job.is_series,
)
