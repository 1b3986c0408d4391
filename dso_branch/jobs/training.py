"""From nothing to a rule: choose SCIP's parameters, collect what is missing, search, tune, and measure the result."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dso_branch.data import accuracy, pooling
from dso_branch.data.collection import NoSamples
from dso_branch.data.planning import Plan, plan_sources, plan_splits
from dso_branch.data.source import Source, load_sources
from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.jobs import checking, tuning
from dso_branch.jobs.budget import Budget
from dso_branch.jobs.given import remembered
from dso_branch.jobs.runs import Result, Run, new_folder
from dso_branch.runtime import interruptions, own_features, storage
from dso_branch.runtime.progress import log, signs_of_life
from dso_branch.search.finalists import Finalists
from dso_branch.settings.loading import PRACTISING, Layer, flatten, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule

CHANGEABLE = (
    *("jobs", "ray", "device", "budget", "trial_", "rule.", "collect.budget_seconds"),
    *(f"tune.{name}" for name in ("enabled", "seconds", "formulas", "size", "time_limit", "measure")),
    *(f"practice.{name}" for name in ("enabled", "seconds", "heats")),
    *("search.iterations", "search.seconds", "search.patience", "search.checkpoint_every"),
)
"""The settings that a resumed run may change: none that its samples or its state depend on."""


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
) -> Result:
    """Train one rule for all the families or folders, write its run folder, and return the run's summary."""
    started = time.monotonic()
    if load_settings(None, *layers).practises:
        # Its config then says so: a stored run without that entry is one that does not practise.
        layers = [PRACTISING, *layers, {"practice.enabled": True}]
    settings, sources = plan_sources(instances, layers, root)
    _check_search(settings)
    if start := settings.search.warm_start:
        runs = (folder for folder in (Path(start), Path(start).parent.parent) if Run.of(folder))
        earlier = remembered(*runs)
        sources = [source.remembering(earlier) for source in sources]
    root.mkdir(parents=True, exist_ok=True)
    folder = new_folder(out, "+".join(source.name for source in sources))
    with storage.exclusive(folder):
        new_folder(folder, "")  # another command may have had the lock first
        run = Run.new(folder, "training", instances, samples=str(root.resolve()))
        run.note_command(command)
        if own_features.OWN:
            run.note(own_features=own_features.digests(own_features.OWN))
        return _carry_on(run, _budget(run, settings, started), sources, pause or Pause(), None)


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
    if Run.open(folder).get("kind") != "training":
        raise UserError(f"{folder} was not made by `train`. To go on with it, give its own command again.")
    with storage.exclusive(folder):
        run = Run.open(folder)
        own = {"tune.scip": False, "objective": "time", "practice.enabled": False} | run.config
        given = {name: value for layer in layers for name, value in flatten(layer).items()}
        changed = {name: value for name, value in given.items() if name not in own or own[name] != value}
        if run.get("status") == "done" and run.has_verdict and not changed and checkpoint is None:
            return run.result()
        _check_features(run)
        for name in (name for name in changed if not name.startswith(CHANGEABLE)):
            load_sources(run.paths, {name: changed[name]})  # an unknown name gets its own message
            raise UserError(f"A resumed run cannot change {name}. Start a new one, with --from {folder} if you like.")
        if root or not Path(run.get("samples")).is_dir():
            run.note(samples=str((root or Path("samples")).resolve()))
        settings, sources = plan_sources(run.paths, [own, *layers], Path(run.get("samples")))
        _check_search(settings, resuming=True)
        sources = [source.remembering(remembered(folder)) for source in sources]
        if checkpoint is not None:
            from dso_branch.search.checkpoints import chosen_checkpoint

            chosen_checkpoint(folder, checkpoint)
        if any(layers):
            run.note_command(command)
        retuning = "tune." if settings.tune.enabled else "trial_" if not run.get("tuning") else "rule."
        if checkpoint is not None or any(
            name.startswith(("rule.", "budget", "practice.", retuning)) for name in changed
        ):
            run.forget()
        return _carry_on(run, _budget(run, settings, started), sources, pause or Pause(), checkpoint)


def secure_samples(run: Run, plans: pooling.Plans, settings: Settings) -> None:
    """Choose a run's samples, or mend those that it has chosen."""
    if run.chosen_samples:
        run.note(chosen_samples=pooling.mended(run.chosen_samples, plans, settings))
        return
    started = time.monotonic()
    chosen = pooling.choose(plans, settings)
    run.note(chosen_samples=chosen, candidates=plans[0]["train"].store.description["candidates"])
    run.note(collect_seconds=time.monotonic() - started)


def searched_rule(finalists: Finalists, run: Run, settings: Settings, sources: Sequence[Source]) -> Rule:
    rule = _with_origin(Rule(finalists.ranked[0].formula, run.get("candidates"), settings.rule), run, settings, sources)
    others = tuning.contenders(finalists, rule, settings.tune.formulas)
    return rule.noting(contenders=[str(each.formula) for each in others])


def _with_origin(rule: Rule, run: Run, settings: Settings, sources: Sequence[Source]) -> Rule:
    about = {name: run.get(name) for name in ("instances", "commands", "versions")}
    return rule.noting(**about, seed=settings.seed, seen_files=tuning.seen_files(sources))


def _check_search(settings: Settings, resuming: bool = False) -> None:
    """Whatever can be refused is refused before the samples are collected."""
    tuning.check_aim(settings)
    if settings.device == "cuda" or (settings.search.warm_start and not resuming):
        from dso_branch.jobs.searching import check_start

        check_start(settings, resuming)


def _check_features(run: Run) -> None:
    before = run.get("own_features", {})
    now = own_features.digests(before)
    if missing := ", ".join(sorted(before.keys() - now.keys())):
        raise UserError(f"This run uses your own features: {missing}. Give --features the file that defines them.")
    if changed := ", ".join(name for name in before if before[name] != now[name]):
        log.warning("Changed since this run began: %s. Samples that it has chosen keep the earlier values.", changed)


def _budget(run: Run, settings: Settings, started: float) -> Budget:
    later = ["practice"] * settings.practises + ["tuning"] * settings.tune.enabled
    return Budget(run, settings, started, ["parameters", "collection", "search", *later])


def _carry_on(run: Run, budget: Budget, sources: list[Source], pause: Pause, checkpoint: int | None) -> Result:
    settings = budget.settings
    run.save_config(settings, sources)
    again = f"dso-branch train --resume {run.folder}{own_features.flags()}"
    log.info("The run is in %s. If it stops, `%s` goes on.", run.folder, again)
    with run.working(), interruptions.pausing_after(pause.seconds):
        run.remember_splits(sources)
        budget.measure(sources)
        # A later `tune` may race the parameters anew, but the samples stay those of the first race.
        if settings.tune.scip and not run.get("collected_under"):
            run.begin("choice of parameters")
            race = tuning.race_parameters(run, Rule(), sources, budget)
            run.note(parameter_race=race, collected_under=race)
        race = run.get("collected_under")
        carried = race["parameters"] if race else {}
        plans = [plan_splits(source.under(carried), Path(run.get("samples"))) for source in sources]
        rule = replace(_search(run, plans, budget, sources, pause, checkpoint), parameters=carried)
        if not run.has_verdict:
            run.save_rule(rule)
            if settings.practises and run.chosen_samples:
                run.save_rule(rule := _practised(run, rule, sources, budget))
            if settings.tune.enabled:
                run.begin("tuning")
                run.note(**tuning.choose(run, tuning.listed_contenders(rule), sources, budget, race))
            else:
                run.begin("trial")
                run.note(**checking.try_out(rule, sources, budget, race))
        run.note(test=_test_accuracy(run, plans))
    return run.result()


def _search(
    run: Run, plans: pooling.Plans, budget: Budget, sources: list[Source], pause: Pause, checkpoint: int | None
) -> Rule:
    settings = budget.settings
    if not run.chosen_samples:
        run.begin("collection")
    seconds = budget.seconds("collection", settings.collect.budget_seconds * len(plans)) / len(plans)
    try:
        secure_samples(run, plans, settings.collecting(budget_seconds=seconds))
    except pooling.FewSamples as error:
        log.warning("%s That is too few to search on, so the formulas of the shipped rule `general` stand in.", error)
        general = load_rule("general")
        rule = _with_origin(Rule(general.formula, deployment=settings.rule), run, settings, sources)
        run.note(search=_unsearched(general.required_formula("stand in"), plans[0]))
        return rule.noting(contenders=general.origin.contenders, formula_from="general")
    except NoSamples as error:
        if not settings.tune.scip:
            raise
        log.warning("%s The rule gets no formula.", error)
        return _with_origin(Rule(), run, settings, sources)

    from dso_branch.jobs.searching import run_search  # torch is loaded only once it is needed

    run.begin("search")
    if budget.total:
        seconds = min(budget.seconds("search", 0), settings.search.seconds or math.inf)
        settings = settings.model_copy(update={"search": settings.search.model_copy(update={"seconds": seconds})})
    return searched_rule(run_search(run, settings, pause.iterations, checkpoint), run, settings, sources)


def _practised(run: Run, rule: Rule, sources: list[Source], budget: Budget) -> Rule:
    from dso_branch.jobs.practising import practise

    run.begin("practice")
    run.note(practice=practise(run, rule, sources, budget))
    rules = tuning.with_practised(run, tuning.listed_contenders(rule))
    return rules[0].noting(contenders=[str(each.formula) for each in rules])


def _unsearched(formula: Formula, plans: Mapping[str, Plan]) -> dict[str, Any]:
    """The entries that a search leaves in the summary, for a formula that stands in for its result."""
    found: dict[str, Any] = {"formula": str(formula), "length": len(formula), "iterations": 0, "seconds": 0.0}
    for split in ("train", "valid"):
        store = plans[split].store
        known = len(store) and set(formula.features) <= set(store.features)
        top1 = accuracy.of_formula(formula, store.load(scored_only=True)).top1 if known else None
        found |= {f"{split}_top1": top1, f"{split}_samples": len(store)}
    return found | {"valid_reward": None, "samples_digest": None, "stopped_by": "too few samples"}


def _test_accuracy(run: Run, plans: pooling.Plans) -> dict[str, Any]:
    formula, found = load_rule(run.folder).formula, {}
    for name, own in zip(run.get("instances"), plans, strict=False):
        store = own["test"].store
        if formula and len(store) and set(formula.features) <= set(store.features):
            found[name] = accuracy.report([formula], store.load(own["test"].wanted, scored_only=True))
    return found
