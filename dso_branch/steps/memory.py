"""On a series: solves its latest training models, and keeps what they found as the job's memory."""

from collections.abc import Sequence

from pydantic import BaseModel

from dso_branch.evaluation.solving import Case, solve_to_remember
from dso_branch.instances.sources import FileInstance
from dso_branch.runtime.progress import counted, log
from dso_branch.solver.memory.recalling import agreement
from dso_branch.solver.memory.solves import MOST_SOLVES, Memory, Past
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.steps.step import Step
from dso_branch.tuning.schedule import Claim
from dso_branch.workers import pool

_PLANNED = 10
"""One solve may take this part of the step's time."""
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
    cap = min(job.limit, max(job.allotted * len(job.pool) / _PLANNED, 1))

    def in_order() -> list[Past]:
        return [found[key] for key in files if key in found]

    def offer(machine: str) -> pool.Job | None:
        is_late = job.left < cap / 2 and len(files) - len(waiting) >= _TO_JUDGE
        if not waiting or is_late or _unrelated(in_order(), _TO_JUDGE):
            return None
        key = waiting.pop()
        case = Case(FileInstance(files[key], listed=key), 0, job.settings.scip, cap, job.settings.users_time_limit)
        rule = Rule(hints=("starts", "subproblem"), memory=job.memory, safeguard=None)
        return pool.Job(case.instance.name, None, solve_to_remember, (case, rule))

    for done in job.pool.run(offer):
        if done.result:
            found[done.result.sha256] = done.result
            job.keep_memory(Memory.of(earlier + in_order()))
            job.run.save()
    if not found or _unrelated(in_order(), 2):
        cause = "The models' solutions have nothing in common" if found else "No solution was found in the time"
        log.info("%s, so the run keeps no memory.", cause)
        job.keep_memory(None)
        return Remembered()
    models = [past.model for past in earlier + in_order()][-MOST_SOLVES:]
    log.info("The memory holds %s, up to %s.", counted(len(models), "solve"), models[-1])
    return Remembered(remembered=models)


def _unrelated(solves: Sequence[Past], fewest: int) -> bool:
    return len(solves) >= fewest and agreement(solves) < _UNRELATED


STEP = Step(
    name="memory",
    title="solving the latest models for the memory",
    result=Remembered,
    run=remember,
    claim=lambda job: Claim(weight=12),
    commands=("train", "renew"),
    wanted=lambda job: job.is_series,
)
