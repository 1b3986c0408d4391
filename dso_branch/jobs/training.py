"""From nothing to a rule: collect what is missing, search, and measure the result."""

import itertools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dso_branch.data.collection import collect, require_samples
from dso_branch.data.planning import Plan, instances_of, plan_splits
from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.evaluation import accuracy, solving
from dso_branch.instances.sources import source_name
from dso_branch.progress import log, progress_bar
from dso_branch.settings.loading import CONFIG_FILE, Layer, load_settings, save_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver import scip
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.workers import core_count

Plans = Mapping[str, Mapping[str, Plan]]
"""By family or folder, then by split."""


def train(instances: Sequence[str], layers: Sequence[Layer], root: Path, out: Path | None) -> dict[str, Any]:
    """Train one rule for all the families or folders, write its run folder, and return the run's summary."""
    own_settings = {instance: load_settings(instance, *layers) for instance in instances}
    settings = own_settings[instances[0]] if len(own_settings) == 1 else load_settings(None, *layers)
    plans = {instance: plan_splits(instance, own, root) for instance, own in own_settings.items()}
    if settings.device == "cuda":
        from dso_branch.search.loop import check_device

        check_device(settings.device)
    run = _claim_folder(out, "+".join(map(source_name, plans)))
    jobs, started = settings.jobs or core_count(), time.monotonic()

    try:
        for instance, own in own_settings.items():
            collect(plans[instance].values(), jobs, own.collect.budget_seconds)
            require_samples(plans[instance].values())
    except BaseException:
        if out is None:
            run.rmdir()
        raise
    summary: dict[str, Any] = {
        "run": str(run),
        "instances": list(plans),
        "versions": {"dso_branch": version("dso-branch"), "scip": scip.version()},
        "stores": {name: {split: str(plan.store.folder) for split, plan in own.items()} for name, own in plans.items()},
        "collect_seconds": time.monotonic() - started,
    }
    seeds = {own["train"].recipe.seed for own in plans.values()}
    if len(seeds) == 1:
        settings = settings.model_copy(update={"collect": settings.collect.model_copy(update={"seed": seeds.pop()})})
    save_settings(settings, run / CONFIG_FILE, per_family=len(plans) > 1)

    from dso_branch.search.run_folder import write_summary  # torch is loaded only once it is needed

    write_summary(run, summary)
    rule, found = _search(plans, settings, run, summary)
    summary |= found
    summary["results"] = {name: _measure(rule, name, own_settings[name], plans[name], jobs) for name in plans}
    summary["seconds"] = time.monotonic() - started
    write_summary(run, summary)
    return summary


def _claim_folder(out: Path | None, name: str) -> Path:
    if out is None:
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = (Path("logs", f"{stem}-{number}" if number else stem) for number in itertools.count())
        out = next(path for path in names if not path.exists())
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists and is not an empty folder. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise UserError(f"{out} is not writable. Choose another --out.")
    return out


def _pooled(plans: Plans, split: str) -> Samples:
    """The same number of samples from each source, so that each weighs the same."""
    count = min(min(len(own[split].store), own[split].wanted) for own in plans.values())
    parts = [own[split].store.load(count, scored_only=True) for own in plans.values()]
    return parts[0] if len(parts) == 1 else Samples.join(parts)


def _search(plans: Plans, settings: Settings, run: Path, summary: dict[str, Any]) -> tuple[Rule, dict[str, Any]]:
    from dso_branch.search.loop import Search
    from dso_branch.search.run_folder import RunLog, write_checkpoint

    log.info("Searching; the run's records are in %s.", run)
    search, limits = Search(_pooled(plans, "train"), _pooled(plans, "valid"), settings), settings.search
    with RunLog(run) as records, progress_bar("Searching, in percent of its limit", 100) as update:
        for step in search.run():
            records.record(step)
            if step.iteration % limits.checkpoint_every == 0 or search.stop_reason:
                write_checkpoint(run, search.state())
            share = max(step.iteration / limits.iterations, search.seconds / (limits.seconds or float("inf")))
            note = f"iteration {step.iteration}, validation top-1 {search.finalists.ranked[0].valid_top1:.1%}"
            update(min(100, int(100 * share)), note)

    best = search.finalists.ranked[0]
    found = {"formula": str(best.formula), "length": len(best.formula), "valid_top1": best.valid_top1}
    found |= {"train_top1": best.train_top1, "train_samples": search.train.count, "valid_samples": search.valid.count}
    found |= {"iterations": search.iteration, "search_seconds": search.seconds, "stopped_by": search.stop_reason}
    origin = {"instances": summary["instances"], "seed": settings.seed, "versions": summary["versions"]}
    rule = Rule(best.formula, settings.collect.candidates, settings.rule.max_depth, origin)
    rule.save(run / RULE_FILE)
    search.finalists.save(run)
    return rule, found


def _measure(rule: Rule, instance: str, settings: Settings, plans: Mapping[str, Plan], jobs: int) -> dict[str, Any]:
    test = plans["test"]
    unseen = instances_of(instance, settings, "unseen", test.recipe.seed)
    instances = [unseen[index] for index in range(min(settings.trial_solves, unseen.distinct or settings.trial_solves))]
    trials = solving.run_trials(instances, rule, {**settings.scip, "limits/time": settings.trial_seconds}, jobs)
    return {
        "test": accuracy.report([rule.formula], test.store.load(test.wanted, scored_only=True)),
        "trials": [asdict(trial) for trial in trials],
        "verdict": solving.verdict(trials),
    }
