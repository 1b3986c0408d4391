"""A few solves by SCIP as it comes, which show how long it takes and where the time goes."""

from dso_branch.evaluation.solving import Terms
from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.parameter_race import STAGE
from dso_branch.tuning.track import Entry, Track


def first_solves(track: Track, limit: float, most: int) -> list[Heat]:
    """One on each worker, and more while the track's budget has room for a whole one. A race can start from them."""
    begun = 1 + max((heat.case for heat in track.stored), default=-1)

    def propose() -> Entry | None:
        nonlocal begun
        times = [outcome.seconds for heat in track.heats for outcome in heat.outcomes]
        if begun >= most or (begun >= len(track.pool) and track.now + 1.5 * max(times, default=0) > track.budget):
            return None
        begun += 1
        own = (
            limit if begun <= len(track.pool) else min(limit, max(track.budget - track.now, 3 * max(times, default=0)))
        )
        return Entry(begun - 1, [Rule()], own, Terms(profiled=True))

    track.run(STAGE, (), propose, lambda heat: None, "Solving a few models")
    return [heat for heat in track.heats if heat.solves and heat.solves[0].profile]
