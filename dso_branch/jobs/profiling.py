"""Before any training: where SCIP's time goes, what a rule could gain, and what it would take to find one."""

import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.data.source import Source
from dso_branch.errors import Failure
from dso_branch.evaluation.solving import load_native_code
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.instances.sources import is_family
from dso_branch.jobs.budget import needed
from dso_branch.jobs.cases import case_stream
from dso_branch.runtime.progress import duration, log, signs_of_life
from dso_branch.settings.loading import SCIP_DEFAULTS, Layer
from dso_branch.tuning.first_solves import first_solves
from dso_branch.tuning.track import Track
from dso_branch.workers import open_pool

_WORTHWHILE = 0.2
"""The share of the time in heuristics, cuts and presolving from which choosing SCIP's parameters tends to pay."""
_MOST_SOLVES = 8


@signs_of_life()
def profile(instance: str, layers: Sequence[Layer], flags: Sequence[str] = ()) -> dict[str, Any]:
    """It solves training models, from SCIP's defaults. `flags` are the user's, which the next command needs too."""
    started, source = time.monotonic(), Source.load(instance, SCIP_DEFAULTS, *layers)
    settings, cases = source.settings, case_stream([source], "train", 0.0)
    total = settings.budget or 120
    log.info("Solving a few models, for at most %s.", duration(total))
    load_native_code()
    with tempfile.TemporaryDirectory() as folder, open_pool(settings.jobs, settings.ray) as pool:
        seconds = max(0.95 * total - (time.monotonic() - started), total / 2)
        solves = [
            heat.solves[0] for heat in first_solves(Track(Path(folder), cases, pool, seconds), seconds, _MOST_SOLVES)
        ]
    if not solves:
        raise Failure("SCIP crashed on each model. Try them with `dso-branch solve`.")

    found = where_time_goes(solves)
    bounds, shares = found["finished"] < len(solves), found["shares"]
    before_branching = sum((solve.root or solve.outcome).seconds for solve in solves)
    ceiling = sum(solve.outcome.seconds for solve in solves) / max(before_branching, 1e-9)
    worthwhile = shares["heuristics"] + shares["separation"] + shares["presolving"] >= _WORTHWHILE
    command = ["dso-branch", "train", "--instance", instance, *flags]
    if worthwhile:
        command.append("--tune-scip")
    elif is_family(instance):  # or it would start from the papers' settings, unlike these solves
        command[4:4] = ["--scip", "default"]
    budget = max(1.5 * needed(found["seconds"], len(pool), 2 if worthwhile else 3), 180)
    if not found["finished"]:  # nothing tells how long a solve would take
        command += ["--objective", "gap", "--time-limit", str(limit := max(round(found["seconds"] / 2), 1))]
        budget = max(1.5 * needed(limit, len(pool), 4), 180)
    found |= {"only_bounds": bounds, "branching_ceiling": max(ceiling, 1.0), "tune_scip": worthwhile, "budget": budget}
    return {"name": source.name, **found, "command": shlex.join([*command, "--budget", duration(budget)])}
