"""`tune`: from any rule to one that was chosen on real solves, and checked on others."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dso_branch.data.source import load_sources, located, splits_of
from dso_branch.errors import UserError
from dso_branch.evaluation.comparison import versions
from dso_branch.instances.folders import SEEN
from dso_branch.jobs import checking, contenders, racing, remembering, renewing
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.given import deployed
from dso_branch.jobs.inheriting import inherited, remembered
from dso_branch.jobs.job import NEXT_MEMORY, Job, Steps
from dso_branch.jobs.runs import Result, Run, new_folder
from dso_branch.runtime import deadline, storage
from dso_branch.runtime.progress import signs_of_life
from dso_branch.search.finalists import FINALISTS_FILE
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.advice import KEEP
from dso_branch.solver.memory import MEMORY_FILE
from dso_branch.solver.rule_files import Given, load_rule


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
    """A run is tuned in its own folder unless `out` is given. Any other rule gets a new folder.

    A rule file races against the contenders of its search, which it lists. One that is taken `as_is` races against
    nothing: it only gets its safeguard's figures, and a check. A run's rule is renewed from the first time that it
    is given newer models.
    """
    started = started or time.monotonic()
    source, rule = Run.of(given), deployed(given, layers)
    instances = instances or (source.summary.paths if source else [])
    against_defaults = rule.rivals_defaults or load_settings(None, *layers).tune.scip
    is_applied, earlier = rule.acts and rule.origin.verdict and rule.origin.advice != KEEP, remembered(given)
    in_use = source if source and source.summary.splits and is_applied and not as_is else None
    with deadline.reading(load_settings(None, *layers).budget, started):
        newer = bool(in_use) and renewing.has_newer_models(instances, earlier)
    renewed = in_use if in_use and (newer or in_use.summary.renewal) else None
    sections = ("collect.", "scip.", "tune.", "seed", "objective")
    own = inherited(source, renewed.summary.paths if renewed else instances, against_defaults, sections)
    settings, sources = load_sources(instances, own, *layers)
    rules = [rule] if as_is else contenders.of_rule(rule)
    if renewed:
        rules = [*dict.fromkeys([rule, *rules])]
    elif source and (source.folder / FINALISTS_FILE).is_file() and not as_is:
        # Tuning a run again starts from its search, and not from the last tuning's choice.
        usual = source.hands_on(source.summary.paths, ("rule.",))
        deployment = load_settings(None, usual, *layers, {"tune.scip": False}).rule
        candidates = rule.candidates if rule.formula else source.summary.candidates
        rules = contenders.of_search(source, replace(rule, candidates=candidates, deployment=deployment))
    if not (as_is or renewed or settings.tune.scip):
        rules[0].required_formula("tune without --tune-scip")
    check_aim(settings)

    folder = out or (source.folder if source else None)
    run = Run.open(folder) if folder and Run.is_at(folder) else None
    again = run and ((source and run.folder == source.folder) or _is_tuning_of(run, rule.key, instances))
    if newer:  # so that the race and the check take the newer ones first
        earlier = {key: SEEN for key, split in earlier.items() if split != "test"}
    elif run and again:
        earlier = remembered(given, run.folder)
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
        if renewed and not again:
            run.save_rule(load_rule(given))
        elif rule.memory and not renewed:
            rule.memory.save(folder / MEMORY_FILE)
        aims = [each.settings.model_dump(exclude={"jobs", "ray", "budget"}) for each in sources]
        key = storage.key_of([[each.key for each in rules if not renewed], as_is, aims, splits_of(sources), versions()])
        summary = run.summary
        changed = summary.inputs != key or not summary.plan or summary.plan.budget != settings.budget
        if summary.inputs != key or (changed and summary.status == "done"):
            summary.inputs, summary.plan = key, None
            summary.reopen("tuning")
            summary.renewal = "open" if renewed else None
            if renewed:
                summary.finished = [step for step in summary.finished if step != "memory"]
            if renewed and rule.memory:
                rule.memory.save(folder / NEXT_MEMORY)
        rules[0] = rules[0].noting(commands=summary.commands, seen_files=contenders.seen_files(sources))
        steps: Steps = {
            **({"memory": remembering.remember} if renewed and len(sources) == 1 and sources[0].is_series else {}),
            **({} if as_is else {"tuning": racing.race_rules}),
            "safeguard": racing.fit_safeguard,
            "check": partial(renewing.check, source=renewed.folder)
            if renewed
            else partial(checking.check, as_is=as_is),
        }
        with run.working(started) as failed_before:
            Job(run, settings, sources, lambda: rules).carry_out(steps, changed or failed_before)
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
