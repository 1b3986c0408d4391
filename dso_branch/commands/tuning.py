"""`tune`: from any rule to one that was chosen on real solves, and checked on others."""

import time
from collections.abc import Sequence
from pathlib import Path

from dso_branch.commands.given import deployed
from dso_branch.commands.inheriting import inherited, seen
from dso_branch.commands.tuning_kinds import kind_of
from dso_branch.data.source import load_sources, located, splits_of
from dso_branch.errors import UserError, require_whole
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.comparison import versions
from dso_branch.runs.run import Result, Run, new_folder
from dso_branch.runtime import deadline, storage
from dso_branch.runtime.progress import signs_of_life
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule_files import Given
from dso_branch.steps.job import NEXT_MEMORY, Job


@signs_of_life()
def tune(
    given: Given,
    instances: Sequence[str],
    layers: Sequence[Layer],
    out: Path | None,
    command: str | None = None,
    as_is: bool = False,
    started: float | None = None,
) -> Result:
    """A run is tuned in its own folder unless `out` is given. Any other rule gets a new folder."""
    require_whole("`tune`", "scipy")
    started = started or time.monotonic()
    source, rule, asked = Run.of(given), deployed(given, layers), load_settings(None, *layers)
    instances = instances or (source.summary.paths if source else [])
    with deadline.reading(asked.budget, started):
        kind = kind_of(given, rule, instances, as_is)
    sections = ("collect.", "scip.", "tune.", "seed", "objective")
    own = inherited(source, kind.settings_of(instances), rule.rivals_defaults or asked.tune.scip, sections)
    settings, sources = load_sources(instances, own, *layers)
    rules = kind.rules(settings, layers)
    check_aim(settings)

    folder = out or (source.folder if source else None)
    run = Run.open(folder) if folder and Run.is_at(folder) else None
    again = run and ((source and run.folder == source.folder) or _is_tuning_of(run, rule.key, instances))
    earlier = kind.splits(run.folder) if run and again else kind.splits()
    sources = [each.remembering(earlier) for each in sources]
    with deadline.reading(settings.budget, started):
        case_stream(sources, "valid")  # names a bad file before anything is written
    if folder is None or not again:
        folder = new_folder(folder, "+".join(each.name for each in sources) + "-tuned")
    with storage.exclusive(folder):
        if not again:
            run = Run.new(folder, "tuning", instances, started_from=rule.key, commands=rule.origin.commands or [])
            run.save_config(settings, sources)
        else:
            run = Run.open(folder)
        run.note_command(command)
        kind.move_in(run, is_new=not again)
        aims = [each.settings.model_dump(exclude={"jobs", "ray", "budget"}) for each in sources]
        key = storage.key_of([kind.keys(rules), as_is, aims, splits_of(sources), versions()])
        summary = run.summary
        changed = summary.inputs != key or not summary.plan or summary.plan.budget != settings.budget
        if summary.inputs != key or (changed and summary.status == "done"):
            summary.inputs, summary.plan = key, None
            kind.reopen(run)
        rules[0] = rules[0].noting(commands=summary.commands, **seen(sources))
        with run.working(started) as failed_before:
            Job(run, settings, sources, lambda: rules).carry_out(kind.steps(sources), changed or failed_before)
            (folder / NEXT_MEMORY).unlink(missing_ok=True)
    return run.result()


def check_aim(settings: Settings) -> None:
    if settings.objective != "time" and not settings.tune.time_limit:
        raise UserError(
            f"The objective {settings.objective} needs the time at which you stop a solve. Give --time-limit."
        )


def _is_tuning_of(run: Run, key: str, instances: Sequence[str]) -> bool:
    same_models = run.summary.paths == [*map(located, dict.fromkeys(instances))]
    return run.summary.kind == "tuning" and run.summary.started_from in (key, None) and same_models
