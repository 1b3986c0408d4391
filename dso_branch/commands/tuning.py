"""`tune`: from any rule to one that was chosen on real solves, and checked on others.

On newer models it is a renewal: the same steps, after which the rule in use stays unless the new one is proved better.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dso_branch.commands.given import deployed
from dso_branch.commands.inheriting import inherited, remembered
from dso_branch.data.source import Source, load_sources, located, seen_in, splits_of
from dso_branch.errors import UserError, require_whole
from dso_branch.evaluation.cases import race_cases
from dso_branch.evaluation.stored_solves import versions
from dso_branch.instances import folders
from dso_branch.runs.run import Result, Run, new_folder
from dso_branch.runs.summary import LastTune
from dso_branch.runtime import deadline, storage
from dso_branch.runtime.progress import signs_of_life
from dso_branch.search.finalists import FINALISTS_FILE
from dso_branch.settings.loading import Layer, as_stored, changes, flatten, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.memory.solves import Memory
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import Given
from dso_branch.steps import contenders, running
from dso_branch.steps.collection import Collected
from dso_branch.steps.job import NEXT_MEMORY, Job, Order

_INHERITED = ("collect.", "scip.", "tune.", "seed", "objective")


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
    source = Run.of(given)
    rule = deployed(given, layers)
    if source and not instances:
        instances = source.current_paths
    against_defaults = rule.rivals_defaults or load_settings(None, *layers).tune.scip
    settings, sources = load_sources(instances, inherited(source, instances, against_defaults, _INHERITED), *layers)
    check_aim(settings)
    folder = out or (source.folder if source else None)
    goes_on = folder is not None and _goes_on_in(folder, source, rule, instances)

    with deadline.reading(settings.budget, started):
        earlier = remembered(given)
        may_renew = source is not None and not as_is and _is_in_use(source, rule)
        has_newer_models = may_renew and _has_newer_models(sources, earlier)
        if has_newer_models:
            earlier = _for_renewal(earlier)
        elif folder and goes_on:
            earlier = remembered(given, folder)
        sources = [each.remembering(earlier) for each in sources]
        race_cases(sources)  # names a bad file before anything is written
    last_tune = source.summary.last_tune if source else None
    renews = has_newer_models or (may_renew and last_tune is not None and last_tune.renews)
    if as_is:
        rules = [rule]
    elif renews:
        rules = list(dict.fromkeys([rule, *contenders.of_rule(rule)]))
    else:
        rules = _contenders(source, rule, settings, layers)
    order = Order("renew" if renews else "tune", lambda: rules, as_is, records=source.folder if source else None)

    if folder is None or not goes_on:
        folder = new_folder(folder, "+".join(each.name for each in sources) + "-tuned")
    with storage.exclusive(folder):
        if goes_on:
            run = Run.open(folder)
        else:
            run = Run.new(folder, "tuning", instances, started_from=rule.key, commands=rule.origin.commands or [])
            run.save_config(settings, sources)
            if renews and source and (in_use := source.policy()):
                run.promote(in_use)
        run.note_command(command)
        rules[0] = rules[0].noting(commands=run.summary.commands, **seen_in(sources))
        has_changed = _take_order(run, order, settings, sources, layers, _memory_of(source, rule))
        with run.working(started) as failed_before:
            running.carry_out(Job(run, settings, sources, order), plans_anew=has_changed or failed_before)
    return run.result()


def check_aim(settings: Settings) -> None:
    if settings.objective != "time" and not settings.tune.time_limit:
        raise UserError(
            f"The objective {settings.objective} needs the time at which you stop a solve. Give --time-limit."
        )


def _take_order(
    run: Run, order: Order, settings: Settings, sources: list[Source], layers: Sequence[Layer], memory: Memory | None
) -> bool:
    """Makes the models and settings the run's current ones, and outdates its steps. Returns whether any changed."""
    summary = run.summary
    stored = flatten(as_stored(settings, [source.settings for source in sources]))
    changed = changes(flatten(load_settings(None, run.current_config).model_dump()), flatten(settings.model_dump()))
    in_use = run.policy()
    instances = [source.given for source in sources]
    paths = [located(instance) for instance in instances]
    deployment = {name: value for layer in layers for name, value in flatten(layer).items() if name.startswith("rule.")}
    now = LastTune(
        instances=instances,
        paths=paths,
        settings=changes(run.config, stored),
        renews=order.command == "renew",
        inputs=storage.key_of([paths, splits_of(sources), order.command, order.as_is, deployment, versions()]),
        left_in_use=in_use.rule.key if in_use else None,
    )
    last = summary.last_tune
    if last and (last.inputs, last.left_in_use) == (now.inputs, now.left_in_use):
        outdated = running.outdated_by(changed, order.command)
    else:
        outdated = running.steps_of(order.command)
    if len(outdated) == len(running.steps_of(order.command)):
        (memory or Memory.of([])).save(run.folder / NEXT_MEMORY)
        if changed.keys() != {"budget"}:
            summary.plan = None
    running.outdate(run, outdated)
    summary.last_tune = now
    return bool(outdated or changed)


def _goes_on_in(folder: Path, source: Run | None, rule: Rule, instances: Sequence[str]) -> bool:
    """Whether the folder is the rule's own run, or one that the same `tune` has begun."""
    if not Run.is_at(folder):
        return False
    if source and folder.resolve() == source.folder.resolve():
        return True
    summary = Run.open(folder).summary
    same_models = summary.paths == [located(instance) for instance in dict.fromkeys(instances)]
    return summary.kind == "tuning" and summary.started_from in (rule.key, None) and same_models


def _is_in_use(run: Run, rule: Rule) -> bool:
    """Whether it is a checked rule for a user's own models, be it applied or set aside."""
    return bool(run.summary.splits and rule.acts and rule.origin.verdict)


def _has_newer_models(sources: Sequence[Source], earlier: folders.Earlier) -> bool:
    for source in sources:
        if source.folder and source.folder.signatures.keys() - earlier.splits_in(source.folder).keys():
            return True
    return False


def _for_renewal(earlier: folders.Earlier) -> folders.Earlier:
    """The race and the check take the newer models first."""
    return replace(earlier, splits={key: folders.SEEN for key, split in earlier.splits.items() if split != "test"})


def _contenders(source: Run | None, rule: Rule, settings: Settings, layers: Sequence[Layer]) -> list[Rule]:
    """A run starts from its search again, and not from the last tuning's choice."""
    rules = contenders.of_rule(rule)
    if source and (source.folder / FINALISTS_FILE).is_file():
        trained_with = {name: value for name, value in source.config.items() if name.startswith("rule.")}
        deployment = load_settings(None, trained_with, *layers, {"tune.scip": False}).rule
        candidates = rule.candidates if rule.formula else source.result_of(Collected).candidates
        rules = contenders.of_search(source, replace(rule, candidates=candidates, deployment=deployment))
    if not settings.tune.scip:
        rules[0].required_formula("tune without --tune-scip")
    return rules


def _memory_of(source: Run | None, rule: Rule) -> Memory | None:
    """A run has its memory even if its rule makes no use of it."""
    in_use = source.policy() if source else None
    return in_use.rule.memory if in_use else rule.memory
