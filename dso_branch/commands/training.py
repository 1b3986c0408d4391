"""`train`: from nothing to a rule, and on from where a run has stopped."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dso_branch.commands import tuning
from dso_branch.commands.inheriting import remembered, seen
from dso_branch.data import accuracy, pooling
from dso_branch.data.collection import NoSamples
from dso_branch.data.planning import plan_sources, plan_splits
from dso_branch.data.source import Source
from dso_branch.errors import UserError
from dso_branch.runs.run import Result, Run, new_folder
from dso_branch.runtime import deadline, interruptions, own_features, storage
from dso_branch.runtime.progress import log, signs_of_life
from dso_branch.settings.loading import PRACTISING, Layer, flatten, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import check as checking
from dso_branch.steps import contenders, racing
from dso_branch.steps import memory as remembering
from dso_branch.steps.job import Job

CHANGEABLE = {
    **dict.fromkeys(("jobs", "ray", "device", "evaluate.", "collect.budget_seconds")),
    **dict.fromkeys(("search.iterations", "search.seconds", "search.patience"), "search"),
    **dict.fromkeys(("budget", "practice."), "practice"),
    **dict.fromkeys(("rule.", "tune.enabled", "tune.seconds", "tune.size", "tune.time_limit"), "tuning"),
    "trial_solves": "safeguard",
}
"""The settings that a resumed run may change, each with the first step that it outdates."""


@dataclass(frozen=True)
class Pause:
    """Limits of one command, and not of the run."""

    iterations: int | None = None
    seconds: float | None = None


@signs_of_life()
def train(
    instances: Sequence[str],
    layers: Sequence[Layer],
    root: Path,
    out: Path | None,
    pause: Pause | None = None,
    command: str | None = None,
    started: float | None = None,
) -> Result:
    """Train one rule for all the families or folders, write its run folder, and return the run's summary."""
    started, given = started or time.monotonic(), load_settings(None, *layers)
    layers = [PRACTISING if given.practises else {}, *layers, {"practice.enabled": given.practises}]
    with deadline.reading(given.budget, started):
        settings, sources = plan_sources(instances, layers, root)
    _check_search(settings)
    if start := settings.search.warm_start:
        earlier = remembered(*(folder for folder in (Path(start), Path(start).parent.parent) if Run.of(folder)))
        sources = [source.remembering(earlier) for source in sources]
    root.mkdir(parents=True, exist_ok=True)
    folder = new_folder(out, "+".join(source.name for source in sources))
    with storage.exclusive(folder):
        new_folder(folder, "")  # another command may have had the lock first
        run = Run.new(folder, "training", instances, samples=str(root.resolve()))
        run.summary.own_features = own_features.digests(own_features.OWN)
        run.note_command(command)
        return _carry_on(run, settings, sources, started, True, pause or Pause(), None)


@signs_of_life()
def resume(
    folder: Path,
    layers: Sequence[Layer],
    pause: Pause | None = None,
    checkpoint: int | None = None,
    command: str | None = None,
    root: Path | None = None,
) -> Result:
    """`root` is where the samples are now, if they have moved. Unless it is given, that is taken to be samples/.

    The run's rule may come from a later `tune`. It stays unless the search goes on or the rule's settings change.
    """
    started = time.monotonic()
    if Run.open(folder).summary.kind != "training":
        raise UserError(f"{folder} was not made by `train`. To go on with it, give its own command again.")
    if Run.open(folder).summary.renewal == "open":
        raise UserError(f"{folder} is being renewed. To go on with that, give its `dso-branch tune` again.")
    with storage.exclusive(folder):
        _check_features(run := Run.open(folder))
        summary, (before, after) = run.summary, (flatten(run.settings(*more).model_dump()) for more in ([], layers))
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        if "check" in summary.finished and summary.status == "done" and not changed and checkpoint is None:
            return run.result()
        for name in (name for name in changed if not name.startswith(tuple(CHANGEABLE))):
            raise UserError(f"A resumed run cannot change {name}. Start a new one, with --from {folder} if you like.")
        if root or not Path(summary.samples or "").is_dir():
            summary.samples = str((root or Path("samples")).resolve())
        with deadline.reading(after["budget"], started):
            settings, sources = plan_sources(summary.paths, [run.config, *layers], Path(summary.samples or ""))
        _check_search(settings, resuming=True)
        if checkpoint is not None:
            from dso_branch.search.checkpoints import chosen_checkpoint

            chosen_checkpoint(folder, checkpoint)
        run.note_command(command if changed else None)
        _reopen(run, changed, checkpoint is not None)
        sources = [source.remembering(remembered(folder)) for source in sources]
        return _carry_on(run, settings, sources, started, bool(changed), pause or Pause(), checkpoint)


def searched_rules(run: Run, settings: Settings, sources: Sequence[Source]) -> list[Rule]:
    """The best that a run has before its race of rules. The formulas of `general` stand in for a search on too few."""
    summary = run.summary
    about = {"instances": summary.instances, "commands": summary.commands, "versions": summary.versions}
    plain = _collected_under(run).noting(**about, seed=settings.seed, **seen(sources))
    template = replace(plain, candidates=summary.candidates, deployment=settings.rule)
    first = replace(plain, parameters=_first_race(run).parameters)
    if summary.few_samples or summary.ends_at_root:
        general = load_rule("general")
        borrowed = replace(template, formula=general.formula).noting(contenders=general.origin.contenders)
        return [first] * summary.ends_at_root + contenders.of_rule(borrowed)
    if "search" in summary.finished and summary.chosen_samples:
        return contenders.of_search(run, template, settings.tune.enabled or bool(summary.practice))
    return [first]


def secure_samples(run: Run, plans: pooling.Plans, settings: Settings) -> None:
    """Choose a run's samples, or mend those that it has chosen."""
    summary, chosen = run.summary, run.summary.chosen_samples
    summary.chosen_samples = pooling.mended(chosen, plans, settings) if chosen else pooling.choose(plans, settings)
    summary.candidates = plans[0]["train"].store.description["candidates"]


def _reopen(run: Run, changed: Sequence[str], goes_back: bool) -> None:
    summary = run.summary
    steps = {step for prefix, step in CHANGEABLE.items() if any(name.startswith(prefix) for name in changed)}
    if "check" in summary.finished:  # perhaps that of a later `tune`, which has left steps out
        summary.finished, summary.plan, summary.inputs = [*summary.finished, "practice"], None, None
    if summary.few_samples is not None and {"budget", "collect.budget_seconds"} & {*changed}:
        summary.reopen("collection")
    if "search" in steps or goes_back:  # the later steps are outdated only if it does go on
        summary.finished = [step for step in summary.finished if step != "search"]
    outdated = {"practice": goes_back or "practice" in steps, "tuning": "tuning" in steps}
    for step, is_outdated in (outdated | {"safeguard": "safeguard" in steps and not summary.tuning}).items():
        if is_outdated:
            summary.reopen(step)


def _check_search(settings: Settings, resuming: bool = False) -> None:
    """Whatever can be refused is refused before the samples are collected."""
    tuning.check_aim(settings)
    if settings.device == "cuda" or (settings.search.warm_start and not resuming):
        from dso_branch.steps.search import check_start

        check_start(settings, resuming)


def _check_features(run: Run) -> None:
    now = own_features.digests(before := run.summary.own_features)
    if missing := ", ".join(sorted(before.keys() - now.keys())):
        raise UserError(f"This run uses your own features: {missing}. Give --features the file that defines them.")
    if changed := ", ".join(name for name in before if before[name] != now[name]):
        log.warning("Changed since this run began: %s. Samples that it has chosen keep the earlier values.", changed)


def _carry_on(
    run: Run, settings: Settings, sources: list[Source], started: float, changed: bool, pause: Pause, at: int | None
) -> Result:
    table: dict[str, tuple[object, Callable[[Job], None]]] = {
        "memory": (len(sources) == 1 and sources[0].is_series, remembering.remember),
        "parameters": (settings.tune.scip, racing.race_parameters),
        "collection": (True, _collect),
        "search": (True, partial(_search, pause.iterations, at)),
        "practice": (settings.practises, _practise),
        "tuning": (settings.tune.enabled, racing.race_rules),
        "safeguard": (settings.tune.enabled or settings.trial_solves, racing.fit_safeguard),
        "check": (True, checking.check),
    }
    job = Job(run, settings, sources, partial(searched_rules, run, settings, sources))
    run.save_config(settings, sources)
    log.info("The run is in %s. If it stops, `%s` goes on.", run.folder, run.again())
    with run.working(started) as failed_before, interruptions.pausing_after(pause.seconds):
        run.summary.practice = run.summary.practice if settings.practises else None
        job.carry_out({step: work for step, (wanted, work) in table.items() if wanted}, changed or failed_before)
        run.summary.test = _test_accuracy(job)
    return run.result()


def _plans(job: Job) -> pooling.Plans:
    rule = replace(_collected_under(job.run), memory=job.memory)
    return [plan_splits(source.under(rule), Path(job.summary.samples or "")) for source in job.sources]


def _first_race(run: Run) -> Rule:
    return Rule.from_definition(race.rule) if (race := run.summary.parameter_race) else Rule()


def _collected_under(run: Run) -> Rule:
    return Rule(parameters=run.summary.collected_under, hints=_first_race(run).hints)


def _collect(job: Job) -> None:
    if job.summary.ends_at_root:
        log.info("Most solves end at the root, so the time goes to the race, with the formulas of the rule `general`.")
        return
    if not racing.has_time_for_formulas(job):
        log.info("The budget has too few solves left to prove a formula, so they go to the race. Give more for one.")
        job.summary.few_samples = 0
        return
    job.release_workers()
    plans, job.summary.few_samples = _plans(job), None
    try:
        secure_samples(job.run, plans, job.settings.collecting(budget_seconds=max(job.left, 0) / len(plans)))
    except (pooling.FewSamples, NoSamples) as error:
        job.summary.few_samples = count = min(len(own["train"].store) for own in plans)
        if not (count or job.settings.tune.scip):
            raise
        stand_in = "That is too few to search on, so the formulas of the shipped rule `general` stand in."
        log.warning("%s %s", error, stand_in if count else "The rule gets no formula.")


def _has_samples(job: Job) -> bool:
    """Mends those that were damaged or have moved."""
    if job.summary.chosen_samples:
        job.release_workers()
        seconds = min(job.settings.collect.budget_seconds, job.schedule.left(job.run.seconds) / 4)
        secure_samples(job.run, _plans(job), job.settings.collecting(budget_seconds=seconds))
    return bool(job.summary.chosen_samples)


def _search(pause_after: int | None, checkpoint: int | None, job: Job) -> None:
    if _has_samples(job):
        from dso_branch.steps.search import run_search  # torch is loaded only once it is needed

        run_search(job, pause_after, checkpoint)
        job.summary.finished.append("search")
        job.run.offer_rule(job.contenders()[0])


def _practise(job: Job) -> None:
    job.summary.practice = None
    if _has_samples(job):
        from dso_branch.steps.practice import practise

        job.summary.practice = practise(job)
        job.run.offer_rule(job.contenders()[0])


def _test_accuracy(job: Job) -> Result:
    formula, found = load_rule(job.run.folder).formula, {}
    for name, own in zip(job.summary.instances, _plans(job), strict=False):
        store = own["test"].store
        if formula and len(store) and set(formula.features) <= set(store.features):
            found[name] = accuracy.report([formula], store.load(own["test"].wanted, scored_only=True))
    return found
