"""Rules against SCIP's own, on instances that they were not made from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.comparison import Comparison
from dso_branch.evaluation.policies import BASELINES, DEFAULT, Policy
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.instances.sources import is_family, source_name
from dso_branch.jobs import runs
from dso_branch.jobs.cases import evaluation_cases
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Pool


def evaluate(given: Sequence[runs.Given], instance: str, layers: Sequence[Layer], out: Path | None) -> dict[str, Any]:
    """Each of `given` is a rule or a baseline's name. Without `out`, the results go into the first rule's run."""
    if not given:
        raise UserError("There is no rule to evaluate. Give at least one.")
    run = runs.folder_of(given[0])
    inherited = runs.inherited(run, [instance])
    if any("collect.size" in layer for layer in layers):  # or the run's own dimensions would override it
        inherited = {name: value for name, value in inherited.items() if not name.startswith("collect.dimensions")}
    settings = load_settings(instance, inherited, *layers)
    policies = _policies(given, layers, settings)
    cases = evaluation_cases(instance, settings)
    _warn_of_seen_files(policies, cases)

    name = source_name(instance) + (f"-{settings.collect.size}" if is_family(instance) else "")
    key = storage.key_of([cases[0].instance.sha256, settings.scip, settings.evaluate.time_limit])[:8]
    folder = out or (run or Path("logs")) / "evaluations" / f"{name}-{key}"
    with storage.exclusive(folder), open_pool(settings.jobs, settings.ray) as pool:
        log.info("Each solve is stored in %s. If you stop, the same command goes on from there.", folder)
        return compare(folder, cases, policies, pool, {"name": name})


def compare(
    folder: Path, cases: Sequence[Case], policies: Sequence[Policy], pool: Pool, about: dict[str, Any]
) -> dict[str, Any]:
    about = about | {"scip": dict(cases[0].scip), "time_limit": cases[0].time_limit}
    about["compile_seconds"] = load_native_code() if any(policy.rule for policy in policies) else 0.0
    comparison = Comparison(folder, policies)
    for case in cases:
        comparison.add(case)
    comparison.run(pool)
    return write_results(folder, comparison.rows(), policies, about)


def _policies(given: Sequence[runs.Given], layers: Sequence[Layer], settings: Settings) -> list[Policy]:
    named = [each for each in given if isinstance(each, str) and each in BASELINES]
    policies = {name: BASELINES[name] for name in (DEFAULT.name, *settings.evaluate.baselines, *named)}
    for each in given:
        if each not in named:
            name = f"./{each}" if str(each) in BASELINES else str(each)
            policies[name] = Policy(name, runs.deployed(each, layers))
    return list(policies.values())


def _warn_of_seen_files(policies: Sequence[Policy], cases: Sequence[Case]) -> None:
    for policy in policies:
        seen = policy.rule.origin.get("seen_files") if policy.rule else None
        if isinstance(seen, list) and seen:
            names = {case.instance.name for case in cases if case.instance.sha256[: runs.SHORT_HASH] in seen}
            if names:
                log.warning(
                    "%s was trained or tuned on %d of these models, such as %s, which flatters its figures.",
                    *(policy.name, len(names), min(names)),
                )
