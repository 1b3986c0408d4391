"""From formulas to a rule that was chosen on real solves, and checked on others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dso_branch.data.planning import instances_of
from dso_branch.evaluation.comparison import versions
from dso_branch.evaluation.policies import DEFAULT, Policy
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.instances.sources import FileSplit, source_name
from dso_branch.jobs import runs
from dso_branch.jobs.cases import Sources, case_stream
from dso_branch.jobs.evaluating import compare
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.settings.loading import CONFIG_FILE, Layer, load_sources, save_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import RULE_FILE, Rule, parse
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Pool

RULE_NAME = "rule"
_FORMAT_VERSION = 1
_CHOICE_FILE = "choice.json"


def tune(
    given: runs.Given, instances: Sequence[str], layers: Sequence[Layer], out: Path | None, command: str | None = None
) -> runs.Summary:
    """A run is tuned in its own folder unless `out` is given. Any other rule gets a new folder.

    A rule file races against the contenders of its search, which it lists.
    """
    source = runs.folder_of(given)
    if source and not instances:
        instances = runs.read_summary(source)["paths"]
    inherited = runs.inherited(source, instances, ("collect.", "scip.", "tune.", "seed"))
    settings, sources = load_sources(instances, inherited, *layers)
    rule = runs.deployed(given, layers)
    rules = listed_contenders(rule)[: settings.tune.formulas]
    if source and (source / FINALISTS_FILE).is_file():
        # Tuning a run again starts from its search, and not from the last tuning's choice.
        searched, _ = load_sources(
            instances, runs.inherited(source, runs.read_summary(source)["paths"], ("rule.",)), *layers
        )
        rules = contenders(Finalists.load(source), replace(rule, **searched.rule.model_dump()), settings.tune.formulas)
    case_stream(sources, "valid", 1.0)  # names a bad file before anything is written

    paths = [runs.located(instance) for instance in instances]
    run = out or source
    again = (
        run is not None and (run / runs.SUMMARY_FILE).is_file() and (run == source or _is_tuning_of(run, rules, paths))
    )
    if run is None or not again:
        run = runs.new_folder(run, "+".join(map(source_name, instances)) + "-tuned")
    with storage.exclusive(run):
        summary: runs.Summary = (
            runs.read_summary(run) if again else {"run": str(run), "instances": list(instances), "paths": paths}
        )
        if not again:
            summary |= {"kind": "tuning", "versions": versions(), "started_from": _key(rules)}
            save_settings(settings, run / CONFIG_FILE, sources)
            summary["commands"] = earlier if isinstance(earlier := rule.origin.get("commands"), list) else []
        runs.note_command(summary, command)
        rules[0] = replace(rules[0], origin=rule.origin | {"commands": summary.get("commands")})
        summary["stage"] = "tuning"
        with runs.working_on(run, summary):
            summary |= choose(run, rules, sources, settings)
            if any(test["formula"] != summary["formula"] for test in summary.get("test", {}).values()):
                del summary["test"]
    return summary


def contenders(finalists: Finalists, template: Rule, count: int) -> list[Rule]:
    """In turn from the best by validation reward and from the Pareto front, its most accurate first."""
    front = sorted(finalists.front, key=lambda entry: -entry.valid_top1)
    # The front's tail is short and cheap, and that can pay in real solves. So it is spread over, and not cut off.
    front = [entry for entry in front if entry.valid_graded >= 0.93 * finalists.ranked[0].valid_graded]
    front = front[:: max(1, 2 * len(front) // count)]
    entries = [entry for pair in zip_longest(finalists.ranked, front) for entry in pair if entry]
    return [replace(template, formula=formula) for formula in dict.fromkeys(e.formula for e in entries)][:count]


def listed_contenders(rule: Rule) -> list[Rule]:
    """The rule, and the other formulas that its origin lists, deployed alike."""
    listed = rule.origin.get("contenders")
    others = [replace(rule, formula=parse(str(text))) for text in (listed if isinstance(listed, list) else ())]
    return list(dict.fromkeys([rule, *others]))


def forget_rule(summary: runs.Summary) -> None:
    """Drop what a summary says of a finished rule, which a further search outdates."""
    for name in ("rule", "deployment", "check", "verdict", "recommended", "tuning", "test"):
        summary.pop(name, None)


def choose(run: Path, rules: Sequence[Rule], sources: Sources, settings: Settings) -> dict[str, Any]:
    """Tune, check the choice on test instances, and write it as the run's rule. Returns the summary's entries."""
    from dso_branch.tuning.tuner import Tuner

    own = settings.tune
    limit = own.time_limit or own.seconds / 4
    # Solve times have heavy tails, and one hard instance must not cost a race its time.
    heat_limit = own.time_limit or min(limit, max(own.seconds / 20, 15))
    cases, unseen = case_stream(sources, "valid", heat_limit, tuning=True), case_stream(sources, "test", limit)
    first = [(case.instance.sha256, case.seed, dict(case.scip)) for case in map(cases, range(len(sources)))]
    folder = run / "tuning" / storage.key_of([_key(rules), first, own.model_dump(exclude={"enabled"}), versions()])[:8]
    log.info("Tuning for about %d s; each finished solve is stored in %s.", own.seconds, folder)
    load_native_code()
    with open_pool(settings.jobs, settings.ray) as pool:
        if not (folder / _CHOICE_FILE).is_file():
            tuner = Tuner(folder, cases, own, pool)
            rule = tuner.tune(rules, settings.seed)
            content = {"rule": rule.definition, "check_cases": tuner.check_cases(max(settings.trial_solves, 1))}
            storage.write_document(folder / _CHOICE_FILE, "tuning", _FORMAT_VERSION, content | {"stages": tuner.record})
        choice = storage.read_document(folder / _CHOICE_FILE, "tuning", _FORMAT_VERSION)
        origin = rules[0].origin | {"tuned_on": list(sources), "seen_files": seen_files(sources, rules[0])}
        rule = replace(Rule.from_definition(choice["rule"]), origin=origin)
        found = _check(run, folder, rule, [unseen(index) for index in range(choice["check_cases"])], pool)
    return found | {"tuning": choice["stages"]}


def try_out(run: Path, rule: Rule, sources: Sources, settings: Settings) -> dict[str, Any]:
    """In place of tuning: a few solves of the rule as it is."""
    if not settings.trial_solves:
        return {
            "verdict": "The rule was not tried on real solves.",
            "recommended": False,
            "check": None,
            "tuning": None,
        }
    unseen = case_stream(sources, "test", settings.trial_seconds)
    with open_pool(settings.jobs, settings.ray) as pool:
        cases = [unseen(index) for index in range(settings.trial_solves * len(sources))]
        return _check(run, run / "trial", rule, cases, pool) | {"tuning": None}


def seen_files(sources: Sources, earlier: Rule | None = None) -> list[str]:
    """Short hashes of the files that had a part in a choice, so that `evaluate` can warn of them."""
    splits = [instances_of(name, own, split, 0) for name, own in sources.items() for split in ("train", "valid")]
    hashes = {key[: runs.SHORT_HASH] for split in splits if isinstance(split, FileSplit) for key in split.files}
    before = earlier.origin.get("seen_files") if earlier else None
    return sorted(hashes.union(map(str, before if isinstance(before, list) else ())))


def _check(run: Path, folder: Path, rule: Rule, cases: list[Case], pool: Pool) -> dict[str, Any]:
    check = compare(folder, cases, [DEFAULT, Policy(RULE_NAME, rule)], pool, {"name": "final check"})
    own = check["policies"][1]
    rule = replace(rule, origin=rule.origin | {"verdict": own["verdict"], "recommended": own["recommended"]})
    rule.save(folder / RULE_FILE)
    rule.save(run / RULE_FILE)
    found = {"formula": str(rule.formula), "rule": rule.definition, "deployment": rule.describe(), "check": check}
    return found | {"verdict": own["verdict"], "recommended": own["recommended"]}


def _key(rules: Sequence[Rule]) -> str:
    return storage.key_of([rule.definition for rule in rules])


def _is_tuning_of(run: Path, rules: Sequence[Rule], paths: list[str]) -> bool:
    summary = runs.read_summary(run)
    return summary.get("started_from") == _key(rules) and summary.get("paths") == paths
