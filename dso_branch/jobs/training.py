"""From nothing to a rule: collect what is missing, search, tune, and measure the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dso_branch.data import accuracy, pooling
from dso_branch.data.planning import plan_sources
from dso_branch.errors import UserError
from dso_branch.evaluation.comparison import versions
from dso_branch.instances.sources import source_name
from dso_branch.jobs import runs, tuning
from dso_branch.jobs.cases import Sources
from dso_branch.runtime import interruptions, storage
from dso_branch.runtime.progress import log
from dso_branch.search.finalists import Finalists
from dso_branch.settings.loading import CONFIG_FILE, Layer, file_layer, flatten, load_sources, save_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import RULE_FILE, Rule

CHANGEABLE = (
    *("jobs", "ray", "device", "trial_", "tune.", "rule.", "collect.budget_seconds"),
    *("search.iterations", "search.seconds", "search.patience", "search.checkpoint_every"),
)
"""The settings that a resumed run may change: none that its samples or its state depend on."""


@dataclass(frozen=True)
class Pause:
    """Limits of one command, and not of the run."""

    iterations: int | None = None
    seconds: float | None = None


def train(
    instances: Sequence[str],
    layers: Sequence[Layer],
    root: Path,
    out: Path | None,
    pause: Pause | None = None,
    command: str | None = None,
) -> runs.Summary:
    """Train one rule for all the families or folders, write its run folder, and return the run's summary."""
    settings, sources, plans = plan_sources(instances, layers, root)
    _check_search(settings)
    root.mkdir(parents=True, exist_ok=True)
    run = runs.new_folder(out, "+".join(map(source_name, plans)))
    with storage.exclusive(run):
        runs.new_folder(run, "")  # another command may have had the lock first
        summary = new_summary(run, instances, root)
        runs.note_command(summary, command)
        save_settings(settings, run / CONFIG_FILE, sources)
        return _carry_on(run, summary, settings, sources, plans, pause or Pause(), None)


def resume(
    run: Path,
    layers: Sequence[Layer],
    pause: Pause | None = None,
    checkpoint: int | None = None,
    command: str | None = None,
    root: Path | None = None,
) -> runs.Summary:
    """`root` is where the samples are now, if they have moved. Unless it is given, that is taken to be samples/."""
    if runs.read_summary(run).get("kind") != "training":
        raise UserError(f"{run} was not made by `train`. To go on with it, give its own command again.")
    with storage.exclusive(run):
        summary, own = runs.read_summary(run), file_layer(run / CONFIG_FILE)
        if summary["status"] == "done" and "check" in summary and not any(layers) and checkpoint is None:
            return summary  # its rule may come from a later `tune`
        for name, value in (item for layer in layers for item in flatten(layer).items()):
            if not name.startswith(CHANGEABLE) and (name not in own or own[name] != value):
                load_sources(summary["paths"], {name: value})  # an unknown name gets its own message
                raise UserError(f"A resumed run cannot change {name}. Start a new one, with --from {run} if you like.")
        if root or not Path(summary["samples"]).is_dir():
            summary["samples"] = str((root or Path("samples")).resolve())
        settings, sources, plans = plan_sources(summary["paths"], [own, *layers], Path(summary["samples"]))
        _check_search(settings, resuming=True)
        if checkpoint is not None:
            from dso_branch.search.checkpoints import chosen_checkpoint

            chosen_checkpoint(run, checkpoint)
        if any(layers):
            runs.note_command(summary, command)
        save_settings(settings, run / CONFIG_FILE, sources)
        return _carry_on(run, summary, settings, sources, plans, pause or Pause(), checkpoint)


def new_summary(run: Path, instances: Sequence[str], root: Path) -> runs.Summary:
    instances = list(dict.fromkeys(instances))
    summary: runs.Summary = {"run": str(run), "kind": "training", "instances": instances}
    return summary | {"paths": [*map(runs.located, instances)], "samples": str(root.resolve()), "versions": versions()}


def searched_rule(finalists: Finalists, summary: runs.Summary, settings: Settings, sources: Sources) -> Rule:
    origin = {key: summary.get(key) for key in ("instances", "commands", "versions")} | {"seed": settings.seed}
    origin["seen_files"] = tuning.seen_files(sources)
    rule = Rule(finalists.ranked[0].formula, summary["candidates"], **settings.rule.model_dump(), origin=origin)
    origin["contenders"] = [str(each.formula) for each in tuning.contenders(finalists, rule, settings.tune.formulas)]
    return rule


def _check_search(settings: Settings, resuming: bool = False) -> None:
    """Whatever can be refused is refused before the samples are collected."""
    if settings.device == "cuda" or (settings.search.warm_start and not resuming):
        from dso_branch.jobs.searching import check_start

        check_start(settings, resuming)


def _carry_on(
    run: Path,
    summary: runs.Summary,
    settings: Settings,
    sources: Sources,
    plans: pooling.Plans,
    pause: Pause,
    checkpoint: int | None,
) -> runs.Summary:
    def begin(stage: str) -> None:
        summary["stage"] = stage
        runs.write_summary(run, summary)

    log.info("The run is in %s. If it stops, `dso-branch train --resume %s` goes on.", run, run)
    with runs.working_on(run, summary), interruptions.pausing_after(pause.seconds):
        if "chosen_samples" not in summary:
            begin("collection")
        pooling.secure_samples(summary, plans, sources)

        from dso_branch.jobs.searching import run_search  # torch is loaded only once it is needed

        tuning.forget_rule(summary)
        begin("search")
        finalists = run_search(run, summary, settings, pause.iterations, checkpoint)
        rule = searched_rule(finalists, summary, settings, sources)
        rule.save(run / RULE_FILE)
        if settings.tune.enabled:
            begin("tuning")
            summary |= tuning.choose(run, tuning.listed_contenders(rule), sources, settings)
        else:
            begin("trial")
            summary |= tuning.try_out(run, rule, sources, settings)
        summary["test"] = _test_accuracy(run, summary["instances"], plans)
    return summary


def _test_accuracy(run: Path, names: Sequence[str], plans: pooling.Plans) -> dict[str, Any]:
    formula, found = runs.deployed(run, []).formula, {}
    for name, own in zip(names, plans.values(), strict=False):
        store = own["test"].store
        if len(store) and set(formula.features) <= set(store.features):
            found[name] = accuracy.report([formula], store.load(own["test"].wanted, scored_only=True))
    return found
