"""`train`: from nothing to a rule, and on from where a run has stopped."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dso_branch.commands.inheriting import remembered
from dso_branch.commands.tuning import check_aim
from dso_branch.data.planning import plan_sources
from dso_branch.data.source import Source
from dso_branch.errors import UserError
from dso_branch.runs.run import Result, Run, new_folder
from dso_branch.runtime import deadline, interruptions, own_features, storage
from dso_branch.runtime.progress import log, signs_of_life
from dso_branch.settings.loading import PRACTISING, Layer, changes, flatten, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.steps import contenders, promotion, running, search
from dso_branch.steps.job import NEXT_MEMORY, Job, Order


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
    started = started or time.monotonic()
    asked = load_settings(None, *layers)
    layers = [PRACTISING if asked.practises else {}, *layers, {"practice.enabled": asked.practises}]
    with deadline.reading(asked.budget, started):
        settings, sources = plan_sources(instances, layers, root)
    _check_search(settings)
    if warm_start := settings.search.warm_start:
        folders = (Path(warm_start), Path(warm_start).parent.parent)
        earlier = remembered(*(folder for folder in folders if Run.of(folder)))
        sources = [source.remembering(earlier) for source in sources]
    root.mkdir(parents=True, exist_ok=True)
    folder = new_folder(out, "+".join(source.name for source in sources))
    with storage.exclusive(folder):
        new_folder(folder, "")  # another command may have had the lock first
        run = Run.new(folder, "training", instances, samples=str(root.resolve()))
        run.summary.own_features = own_features.digests(own_features.OWN)
        run.note_command(command)
        run.save_config(settings, sources)
        return _carry_out(run, settings, sources, started, pause or Pause())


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

    The run's rule may come from a later `tune`. It stays unless the search goes on or the race's settings change.
    """
    started = time.monotonic()
    Run.open(folder)  # taking the lock would make the folder
    with storage.exclusive(folder):
        run = Run.open(folder)
        summary = run.summary
        _check_resumable(run)
        asked = run.settings(*layers)
        changed = changes(flatten(run.settings().model_dump()), flatten(asked.model_dump()))
        if promotion.STEP.name in summary.finished and summary.status == "done" and not changed and checkpoint is None:
            return run.result()
        for name in running.unread(changed, "train"):
            raise UserError(f"A resumed run cannot change {name}. Start a new one, with --from {folder} if you like.")
        if root or not Path(summary.samples or "").is_dir():
            summary.samples = str((root or Path("samples")).resolve())
        with deadline.reading(asked.budget, started):
            settings, sources = plan_sources(summary.paths, [run.config, *layers], Path(summary.samples or ""))
        _check_search(settings, resuming=True)
        outdated = running.outdated_by(changed, "train")
        if checkpoint is not None:
            from dso_branch.search.checkpoints import chosen_checkpoint

            chosen_checkpoint(folder, checkpoint)
            outdated.append(search.STEP)
        running.outdate(run, outdated)
        if summary.last_tune:
            _set_aside_last_tune(run)
        if changed:
            run.note_command(command)
        run.save()  # before the settings, so that no outdated step counts as finished under them
        run.save_config(settings, sources)
        earlier = remembered(folder)
        sources = [source.remembering(earlier) for source in sources]
        return _carry_out(run, settings, sources, started, pause or Pause(), bool(changed), checkpoint)


def _carry_out(
    run: Run,
    settings: Settings,
    sources: list[Source],
    started: float,
    pause: Pause,
    changed: bool = True,
    checkpoint: int | None = None,
) -> Result:
    found = partial(contenders.of_training, run, settings, sources)
    job = Job(run, settings, sources, Order("train", found, pause_after=pause.iterations, checkpoint=checkpoint))
    log.info("The run is in %s. If it stops, `%s` goes on.", run.folder, run.again())
    with run.working(started) as failed_before, interruptions.pausing_after(pause.seconds):
        running.carry_out(job, plans_anew=changed or failed_before)
    return run.result()


def _set_aside_last_tune(run: Run) -> None:
    """Its memory and results are of other models or settings. A training that makes a new rule does not use them."""
    (run.folder / NEXT_MEMORY).unlink(missing_ok=True)
    if promotion.STEP.name not in run.summary.finished:
        run.summary.last_tune = None
        running.outdate(run, running.steps_of("tune"))


def _check_resumable(run: Run) -> None:
    summary = run.summary
    if summary.kind != "training":
        raise UserError(f"{run.folder} was not made by `train`. To go on with it, give its own command again.")
    if summary.last_tune and summary.last_tune.renews and promotion.STEP.name not in summary.finished:
        raise UserError(f"{run.folder} is being renewed. To go on with that, give its `dso-branch tune` again.")
    before = summary.own_features
    now = own_features.digests(before)
    if missing := ", ".join(sorted(before.keys() - now.keys())):
        raise UserError(f"This run uses your own features: {missing}. Give --features the file that defines them.")
    if changed := ", ".join(name for name in before if before[name] != now[name]):
        log.warning("Changed since this run began: %s. Samples that it has chosen keep the earlier values.", changed)


def _check_search(settings: Settings, resuming: bool = False) -> None:
    """Whatever can be refused is refused before the samples are collected."""
    check_aim(settings)
    if settings.device == "cuda" or (settings.search.warm_start and not resuming):
        from dso_branch.search.starting import check_start

        check_start(settings, resuming)
