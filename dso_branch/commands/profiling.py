"""Before any training: where SCIP's time goes, what a rule could gain, and what it would take to find one."""

import math
import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Any

from dso_branch.data.source import Source, warn_of_few_models, warn_of_mixed_kinds
from dso_branch.errors import Failure
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.solving import load_native_code
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.instances.sources import is_family
from dso_branch.runtime import deadline
from dso_branch.runtime.progress import duration, log, signs_of_life
from dso_branch.settings.loading import SCIP_DEFAULTS, Layer, load_settings
from dso_branch.solver.rule import Rule
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Request, Runner
from dso_branch.tuning.schedule import advised_budget
from dso_branch.tuning.timing import mean_seconds
from dso_branch.workers import open_pool

_WORTHWHILE = 0.2
"""The share of the time in heuristics, cuts and presolving from which choosing SCIP's parameters tends to pay."""
_MOST_SOLVES = 8


@signs_of_life()
def profile(instance: str, layers: Sequence[Layer], flags: Sequence[str] = ()) -> dict[str, Any]:
    """It solves training models, from SCIP's defaults. `flags` are the user's, which the next command needs too."""
    started = time.monotonic()
    layers = [SCIP_DEFAULTS, *layers]
    source = Source.load(instance, *layers)
    settings = source.settings
    total = settings.budget or 120
    with deadline.reading(total, started):
        cases = case_stream([source], "train")
    warn_of_mixed_kinds([source])
    log.info("Solving a few models, for at most %s.", duration(total))
    load_native_code()
    end = max(started + 0.95 * total, time.monotonic() + total / 2)
    with open_pool(settings.jobs, settings.ray) as pool:
        runner = Runner(History(None, str), cases, pool, lambda: math.inf)

        def requests() -> Iterator[Request]:
            """One on each worker, and more while there is room for a whole one. No single model takes all the time."""
            for case in range(_MOST_SOLVES):
                times = [solve.outcome.seconds for solve in runner.solves(Rule()).values()]
                if case < len(pool) or time.monotonic() + 0.9 * max(times, default=0) < end:
                    yield Request(case, [Rule()], max(min(end - time.monotonic(), 0.45 * total), 0))

        runner.run_all(requests())
        solves = [*runner.solves(Rule()).values()]
    if not solves:
        raise Failure("SCIP crashed on each model. Try them with `dso-branch solve`.")

    found = where_time_goes(solves)
    shares = found["shares"]
    before_branching = sum((solve.root or solve.outcome).seconds for solve in solves)
    ceiling = sum(solve.outcome.seconds for solve in solves) / max(before_branching, 1e-9)
    worthwhile = shares["heuristics"] + shares["separation"] + shares["presolving"] >= _WORTHWHILE
    command = ["dso-branch", "train", "--instance", instance, *flags]
    if worthwhile:
        command.append("--tune-scip")
    elif is_family(instance):  # or it would start from the papers' settings, unlike these solves
        command[4:4] = ["--scip", "default"]
    aim: Layer = {"tune.scip": worthwhile}
    if seconds := mean_seconds(solves, math.inf):
        budget = advised_budget(seconds, len(solves), len(pool), load_settings(None, aim))
    else:  # nothing tells how long a solve would take
        limit = max(round(found["seconds"] / 2), 1)
        command += ["--objective", "gap", "--time-limit", str(limit)]
        budget = advised_budget(limit, math.inf, len(pool), load_settings(None, aim | {"objective": "gap"}))
    warn_of_few_models([Source.load(instance, *layers, aim)])
    return {
        "name": source.name,
        "kinds": [[str(path) for path in files] for files in source.kinds],
        **found,
        "only_bounds": found["finished"] < len(solves),
        "branching_ceiling": max(ceiling, 1.0),
        "tune_scip": worthwhile,
        "budget": budget,
        "command": shlex.join([*command, "--budget", duration(budget)]),
    }
