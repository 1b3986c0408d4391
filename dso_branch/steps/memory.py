"""The first step on a series: solves its latest training models, and keeps what they found as the run's memory."""

from collections.abc import Sequence

from dso_branch.evaluation.solving import Case, solve_to_remember
from dso_branch.instances.sources import FileInstance
from dso_branch.runtime.progress import counted, log
from dso_branch.solver.memory.solves import MOST_SOLVES, Memory, Past, agreement
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.workers import pool

_PLANNED = 10
"""One solve may take this part of the step's time."""
_TO_JUDGE, _UNRELATED = 4, 0.1
"""If so many solutions agree less than this, the models share no more than their names. So many are always tried."""


def remember(job: Job) -> None:
    """The latest first, in case the time runs out. Each solve has the hints of those that are done."""
    files, path = job.sources[0].to_remember(MOST_SOLVES), job.memory_file
    found = {past.sha256: past for past in (job.memory.solves if job.memory else ())}
    waiting = [key for key in files if key not in found]
    cap = min(job.limit, max(job.allotted * len(job.pool) / _PLANNED, 1))

    earlier = [past for key, past in found.items() if key not in files]  # a renewal begins with the rule's memory

    def in_order() -> list[Past]:
        return [found[key] for key in files if key in found]

    def offer(machine: str) -> pool.Job | None:
        late = job.left < cap / 2 and len(files) - len(waiting) >= _TO_JUDGE
        if not waiting or late or _unrelated(in_order(), _TO_JUDGE):
            return None
        instance = FileInstance(files[waiting.pop()])
        case = Case(instance, 0, job.settings.scip, cap, job.settings.users_time_limit)
        rule = Rule(hints=("starts", "subproblem"), memory=job.memory, safeguard=None)
        return pool.Job(instance.name, None, solve_to_remember, (case, rule))

    for done in job.pool.run(offer):
        if done.result:
            found[done.result.sha256] = done.result
            job.memory = Memory.of(earlier + in_order())
            job.memory.save(path)
            job.run.save()
    if not found or _unrelated(in_order(), 2):
        cause = "The models' solutions have nothing in common" if found else "No solution was found in the time"
        log.info("%s, so the run keeps no memory.", cause)
        path.unlink(missing_ok=True)
        job.memory = None
    else:
        job.summary.remembered = [past.model for past in earlier + in_order()][-MOST_SOLVES:]
        count = counted(len(job.summary.remembered), "solve")
        log.info("The memory holds %s, up to %s.", count, job.summary.remembered[-1])


def _unrelated(solves: Sequence[Past], fewest: int) -> bool:
    return len(solves) >= fewest and agreement(solves) < _UNRELATED
