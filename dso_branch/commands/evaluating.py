"""Rules against SCIP's own, on instances that they were not made from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.commands.given import deployed
from dso_branch.commands.inheriting import inherited, remembered
from dso_branch.data.source import Source
from dso_branch.errors import Failure, UserError, require_whole
from dso_branch.evaluation.cases import evaluation_cases
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.results import TABLE_FILE, compare
from dso_branch.evaluation.roles import BASELINES, baseline, with_parts
from dso_branch.evaluation.solving import Case
from dso_branch.instances.folders import SHORT_HASH
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, signs_of_life
from dso_branch.settings.loading import Layer
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import Given
from dso_branch.workers import open_pool


@signs_of_life()
def evaluate(given: Sequence[Given], instance: str, layers: Sequence[Layer], out: Path | None) -> dict[str, Any]:
    """Each of `given` is a rule or a baseline's name. Without `out`, the results go into the first rule's run."""
    require_whole("`evaluate`", "scipy")
    if not given:
        raise UserError("There is no rule to evaluate. Give at least one.")
    baselines = [each for each in given if isinstance(each, str) and each in BASELINES]
    others = [each for each in given if each not in baselines]
    # A path that is spelt like a baseline needs another name in the results.
    rules = {f"./{each}" if str(each) in BASELINES else str(each): deployed(each, layers) for each in others}
    run = Run.of(given[0])
    source = Source.load(instance, *_defaults(run, rules, instance, layers), *layers)
    source = source.remembering(remembered(*others))
    settings = source.settings
    cases = evaluation_cases(source)
    entrants = [baseline(name) for name in dict.fromkeys([stock.DEFAULT, *settings.evaluate.baselines, *baselines])]
    for name, rule in rules.items():
        entrants += with_parts(name, rule)
    _warn_of_seen_files(rules, cases)
    _say_which_files(source, cases)

    name = source.name if source.folder else f"{source.name}-{settings.collect.size}"
    key = storage.key_of([cases[0].instance.sha256, settings.scip, settings.evaluate.time_limit])[:8]
    folder = out or (run.folder if run else Path("logs")) / "evaluations" / f"{name}-{key}"
    with storage.exclusive(folder), open_pool(settings.jobs, settings.ray) as pool:
        log.info("Each solve is stored in %s. If you stop, the same command goes on from there.", folder)
        result = compare(folder, cases, entrants, pool, name, OBJECTIVES[settings.objective])
    if wrong := result["contradictions"]:
        verdicts = [row["verdict"] for row in result["policies"] if "verdict" in row] or [f"{wrong[0]}."]
        raise Failure(f"{' '.join(dict.fromkeys(verdicts))} Every solve is in {folder / TABLE_FILE}.")
    return result


def _defaults(run: Run | None, rules: dict[str, Rule], instance: str, layers: Sequence[Layer]) -> list[Layer]:
    """The layers below the user's: the run's settings and objective, and the baselines that suit the rules."""
    against_defaults = any(rule.rivals_defaults for rule in rules.values())
    of_run = inherited(run, [instance], against_defaults)
    check = run.summary.check if run else None
    if check and check["objective"] != "time" and check["cases"]:
        of_run |= {"objective": check["objective"], "evaluate.time_limit": check["time_limit"]}
    if any("collect.size" in layer for layer in layers):  # or the run's own dimensions would override it
        of_run = {name: value for name, value in of_run.items() if not name.startswith("collect.dimensions")}
    if not against_defaults:
        return [of_run]
    # A rule with parameters has rows of its own, which say more than the usual baselines and cost less.
    has_formula_alone = any(rule.is_formula_alone for rule in rules.values())
    return [of_run, {"evaluate.baselines": [stock.PSCOST] if has_formula_alone else []}]


def _say_which_files(source: Source, cases: Sequence[Case]) -> None:
    if not source.folder:
        return
    settings = source.settings.evaluate
    solved = len(cases) // settings.seeds
    total = source.all_files.distinct
    offered = total if settings.split == "all" else source.split("test").distinct
    said = [f"Solving {solved} of the {total} models."]
    if offered < total:
        said.append(f"Held out for testing: {offered}; `train` and `tune` use the others.")
        said.append("For rules that were not made from them, the setting evaluate.split=all solves those too.")
    if settings.count < total:
        said.append(f"The setting evaluate.count, now {settings.count}, is the most that are solved.")
    if solved < total:
        log.warning("%s", " ".join(said))


def _warn_of_seen_files(rules: dict[str, Rule], cases: Sequence[Case]) -> None:
    for name, rule in rules.items():
        seen = set(rule.origin.seen_files or ())
        if not seen:  # a generated instance would have to be made for its hash
            continue
        instances = [case.instance for case in cases]
        names = {instance.name for instance in instances if seen & {instance.sha256[:SHORT_HASH], *instance.twins}}
        if names:
            log.warning(
                "%s was trained or tuned on %d of these models, such as %s, which flatters its figures.",
                name,
                len(names),
                min(names),
            )
