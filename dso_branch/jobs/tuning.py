"""From formulas to a rule that was chosen on real solves, and checked on others."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dso_branch.data.source import Source, load_sources, located, splits_of
from dso_branch.errors import UserError
from dso_branch.evaluation.comparison import versions
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.jobs import checking
from dso_branch.jobs.budget import Budget
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.given import deployed, inherited, remembered
from dso_branch.jobs.runs import Result, Run, new_folder
from dso_branch.runtime import storage
from dso_branch.runtime.progress import listed, log, signs_of_life
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule, parse
from dso_branch.solver.rule_files import Given, predecessors
from dso_branch.tuning.parameter_race import ParameterRace
from dso_branch.tuning.track import Track
from dso_branch.workers import open_pool

_CHOICE_FILE = "choice.json"
_PARAMETER_SHARE = 0.3
"""Of `tune.seconds`, for the first race of SCIP's parameters. What it leaves goes to the formulas."""
_NOT_TUNED = (
    "Tuning could compare nothing, so the rule is not tuned. Either SCIP solves these models without branching, "
    "or the budget had room for too few solves: then give it more time. "
)


@signs_of_life()
def tune(
    given: Given,
    instances: Sequence[str],
    layers: Sequence[Layer],
    out: Path | None,
    command: str | None = None,
    as_is: bool = False,
) -> Result:
    """A run is tuned in its own folder unless `out` is given. Any other rule gets a new folder.

    A rule file races against the contenders of its search, which it lists. One that is taken `as_is` races against
    nothing: it only gets its safeguard's figures, and a check.
    """
    started = time.monotonic()
    source, rule = Run.of(given), deployed(given, layers)
    instances = instances or (source.paths if source else [])
    against_defaults = rule.rivals_defaults or load_settings(None, *layers).tune.scip
    own = inherited(source, instances, against_defaults, ("collect.", "scip.", "tune.", "seed", "objective"))
    settings, sources = load_sources(instances, own, *layers)
    sources = [each.remembering(remembered(given)) for each in sources]
    rules = listed_contenders(rule)[: settings.tune.formulas]
    for file in predecessors(given):
        # A tuning goes on from the rule that it began with, also once a release has replaced that.
        earlier = listed_contenders(deployed(file, layers))[: settings.tune.formulas]
        if out and Run.is_at(out) and _goes_on(Run.open(out), None, earlier, instances):
            rule, rules = earlier[0], earlier
    if source and (source.folder / FINALISTS_FILE).is_file():
        # Tuning a run again starts from its search, and not from the last tuning's choice.
        deployment = load_settings(None, source.hands_on(source.paths, ("rule.",)), *layers, {"tune.scip": False}).rule
        candidates = rule.candidates if rule.formula else source.get("candidates", rule.candidates)
        template = replace(rule, candidates=candidates, deployment=deployment)
        rules = with_practised(source, contenders(Finalists.load(source.folder), template, settings.tune.formulas))
    if as_is:
        rules = [rule]
    elif not settings.tune.scip:
        rules[0].required_formula("tune without --tune-scip")
    check_aim(settings)
    case_stream(sources, "valid", 1.0)  # names a bad file before anything is written

    folder = out or (source.folder if source else None)
    again = bool(folder and Run.is_at(folder) and _goes_on(Run.open(folder), source, rules, instances))
    if folder is None or not again:
        folder = new_folder(folder, "+".join(each.name for each in sources) + "-tuned")
    with storage.exclusive(folder):
        if again:
            run, earlier_splits = Run.open(folder), remembered(given, folder)
            sources = [each.remembering(earlier_splits) for each in sources]
        else:
            run = Run.new(folder, "tuning", instances, started_from=_key(rules), commands=rule.origin.commands or [])
            run.save_config(settings, sources)
        run.note_command(command)
        run.remember_splits(sources)
        rules[0] = replace(rules[0], origin=rule.origin).noting(commands=run.get("commands"))
        run.note(stage="tuning")
        with run.working():
            (budget := Budget(run, settings, started, ("parameters", "tuning"))).measure(sources)
            run.begin("tuning")
            if as_is:
                rule = rules[0].noting(seen_files=seen_files(sources))
                run.note(**checking.try_out(rule, sources, budget, None, as_is=True))
            else:
                race = race_parameters(run, rules[0], sources, budget) if settings.tune.scip else None
                run.note(**choose(run, rules, sources, budget, race))
            if any(test["formula"] != run.get("formula") for test in run.get("test", {}).values()):
                run.forget("test")
    return run.result()


def check_aim(settings: Settings) -> None:
    if settings.objective != "time" and not settings.tune.time_limit:
        raise UserError(
            f"The objective {settings.objective} needs the time at which you stop a solve. Give --time-limit."
        )


def contenders(finalists: Finalists, template: Rule, count: int) -> list[Rule]:
    """In turn from the best by validation reward and from the Pareto front, its most accurate first."""
    front = sorted(finalists.front, key=lambda entry: -entry.valid_top1)
    # The front's tail is short and cheap, and that can pay in real solves. So it is spread over, and not cut off.
    front = [entry for entry in front if entry.valid_graded >= 0.93 * finalists.ranked[0].valid_graded]
    front = front[:: max(1, 2 * len(front) // count)]
    entries = [entry for pair in zip_longest(finalists.ranked, front) for entry in pair if entry]
    return [replace(template, formula=formula) for formula in dict.fromkeys(e.formula for e in entries)][:count]


def with_practised(run: Run, rules: Sequence[Rule]) -> list[Rule]:
    """The best of the run's practice first. The best imitator comes second, so that even a short race has it."""
    practised = [replace(rules[0], formula=parse(text)) for text in run.practised]
    return list(dict.fromkeys([*practised[:1], rules[0], *practised[1:], *rules[1:]]))


def listed_contenders(rule: Rule) -> list[Rule]:
    """The rule, and the other formulas that its origin lists, deployed alike."""
    others = [replace(rule, formula=parse(text)) for text in rule.origin.contenders or ()]
    return list(dict.fromkeys([rule, *others] if rule.formula else others or [rule]))


def race_parameters(run: Run, start: Rule, sources: Sequence[Source], budget: Budget) -> dict[str, Any]:
    """SCIP's parameters for the branching of `start`, from its own. Returns them with what the race found."""
    settings, from_default = budget.settings, not start.acts
    start = checking.uncalibrated(start, settings)
    seconds = budget.seconds("parameters", _PARAMETER_SHARE * settings.tune.seconds)
    cases = case_stream(sources, "valid", 0.0, settings.tune.size)
    folder = _folder(run.folder, [start], [*map(cases, range(len(sources)))], settings, "parameters-")
    if not (folder / _CHOICE_FILE).is_file():
        log.info("Choosing SCIP's parameters for about %d s; each finished solve is stored in %s.", seconds, folder)
        load_native_code()
        with open_pool(settings.jobs, settings.ray) as pool:
            track = Track(folder, cases, pool, seconds)
            limit = settings.tune.time_limit or max(seconds / 3, 3 * budget.solve_seconds)
            race = ParameterRace(start, settings.scip, 0, limit, OBJECTIVES[settings.objective])
            for heat in budget.first_heats if from_default else ():
                race.record(replace(heat, entrants=[start]))
            found = {"parameters": dict(race.run(track, seconds).parameters), **race.findings(), "seconds": track.spent}
            found["from_default"] = from_default
        storage.write_document(folder / _CHOICE_FILE, "tuning", found)
        log.info("SCIP's parameters: %s.", listed(found["parameters"]) or "no change won")
    return storage.read_document(folder / _CHOICE_FILE, "tuning")


def choose(
    run: Run, rules: Sequence[Rule], sources: Sequence[Source], budget: Budget, race: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Tune, check the choice on test instances, and write it as the run's rule. Returns the summary's entries.

    `race` is what `race_parameters` found.
    """
    from dso_branch.tuning.tuner import Tuner

    settings, origin = budget.settings, rules[0].origin
    own, objective = settings.tune, OBJECTIVES[settings.objective]
    seconds = budget.seconds("tuning", own.seconds)
    cases, usual_limit = case_stream(sources, "valid", 0.0, own.size), own.time_limit or seconds / 4
    fewest, most = checking.fewest_cases(settings), checking.most_cases(sources)
    rules = [checking.uncalibrated(rule, settings) for rule in rules]
    if race:
        rules = [replace(rule, parameters=race["parameters"]) for rule in rules]
        seconds -= 0 if budget.total else min(race["seconds"], seconds / 2)
    folder = _folder(run.folder, rules, [*map(cases, range(len(sources)))], settings)
    log.info("Tuning for about %d s; each finished solve is stored in %s.", seconds, folder)
    load_native_code()
    with open_pool(settings.jobs, settings.ray) as pool:
        if not (folder / _CHOICE_FILE).is_file():
            own = own.model_copy(update={"seconds": (1 - checking.CALIBRATION_SHARE) * seconds})
            tuner = Tuner(
                folder, cases, own, pool, budget.solve_seconds or (race["seconds_before"] if race else 0.0), objective
            )
            rule = tuner.tune(rules, settings.seed)
            content = {"rule": rule.definition, "check_cases": tuner.check_cases(fewest, most), "stages": tuner.record}
            storage.write_document(folder / _CHOICE_FILE, "tuning", content)
        choice = storage.read_document(folder / _CHOICE_FILE, "tuning")
        rule = replace(Rule.from_definition(choice["rule"]), origin=origin).noting(seen_files=seen_files(sources))
        if compared := choice["stages"].get("compared", True) or (race and race["compared"]):
            rule = rule.noting(tuned_on=[source.given for source in sources])
        limit = checking.budgets_limit(budget, rule, pool) or usual_limit
        rule = checking.calibrated(rule, sources, budget, pool, race, limit, checking.CALIBRATION_SHARE * seconds)
        counts = (fewest, max(fewest, most if budget.total else choice["check_cases"]))
        preface = "" if compared else _NOT_TUNED
        found = checking.check(rule, sources, budget, pool, race, folder, limit, counts, budget.deadline, preface)
    return found | {"tuning": choice["stages"]}


def seen_files(sources: Sequence[Source]) -> list[str]:
    return sorted(key for key, split in splits_of(sources).items() if split != "test")


def _folder(run: Path, rules: Sequence[Rule], first: Sequence[Case], settings: Settings, prefix: str = "") -> Path:
    """Named after all that a tuning depends on, so that the same command finds its heats again."""
    cases = [(case.instance.sha256, case.seed, dict(case.scip)) for case in first]
    # A race of parameters goes on under a larger budget, where a tuning begins anew.
    aims = settings.model_dump(include={"objective"} if prefix else {"objective", "budget"})
    key = storage.key_of([_key(rules), cases, settings.tune.model_dump(exclude={"enabled"}) | aims, versions()])
    return run / "tuning" / f"{prefix}{key[:8]}"


def _key(rules: Sequence[Rule]) -> str:
    return storage.key_of([rule.definition | rule.own_code for rule in rules])


def _goes_on(run: Run, source: Run | None, rules: Sequence[Rule], instances: Sequence[str]) -> bool:
    if source and run.folder == source.folder:
        return True
    return run.get("started_from") == _key(rules) and run.paths == [*map(located, dict.fromkeys(instances))]
