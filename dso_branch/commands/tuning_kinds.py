"""What sets the three kinds of `tune` apart: a race, a rule that is taken as it is, and a renewal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dso_branch.commands.inheriting import remembered
from dso_branch.data.source import Source
from dso_branch.instances import folders
from dso_branch.instances.sources import is_family
from dso_branch.runs.run import Run
from dso_branch.search.finalists import FINALISTS_FILE
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.advice import KEEP
from dso_branch.solver.memory.solves import MEMORY_FILE
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import Given, load_rule
from dso_branch.steps import check as checking
from dso_branch.steps import contenders, racing
from dso_branch.steps import memory as remembering
from dso_branch.steps import promotion as renewing
from dso_branch.steps.job import NEXT_MEMORY, Steps


@dataclass(frozen=True)
class Tuning:
    """A rule races against the contenders of its search, which its run or its file lists."""

    given: Given
    rule: Rule

    def settings_of(self, instances: Sequence[str]) -> Sequence[str]:
        """The models whose settings a run hands on."""
        return instances

    def rules(self, settings: Settings, layers: Sequence[Layer]) -> list[Rule]:
        """A run starts from its search again, and not from the last tuning's choice."""
        rule, source = self.rule, Run.of(self.given)
        rules = contenders.of_rule(rule)
        if source and (source.folder / FINALISTS_FILE).is_file():
            usual = source.hands_on(source.summary.paths, ("rule.",))
            deployment = load_settings(None, usual, *layers, {"tune.scip": False}).rule
            candidates = rule.candidates if rule.formula else source.summary.candidates
            rules = contenders.of_search(source, replace(rule, candidates=candidates, deployment=deployment))
        if not settings.tune.scip:
            rules[0].required_formula("tune without --tune-scip")
        return rules

    def keys(self, rules: Sequence[Rule]) -> list[str]:
        """If they change, a stopped job begins anew."""
        return [rule.key for rule in rules]

    def splits(self, *runs: Path) -> folders.Earlier:
        """Of the files that were seen before."""
        return remembered(self.given, *runs)

    def move_in(self, run: Run, is_new: bool) -> None:
        if self.rule.memory:
            self.rule.memory.save(run.folder / MEMORY_FILE)

    def reopen(self, run: Run) -> None:
        run.summary.reopen("tuning")
        run.summary.renewal = None

    def steps(self, sources: Sequence[Source]) -> Steps:
        return {"tuning": racing.race_rules, "safeguard": racing.fit_safeguard, "check": checking.check}


class AsIs(Tuning):
    """The rule races against nothing: it only gets its safeguard's figures, and a check."""

    def rules(self, settings: Settings, layers: Sequence[Layer]) -> list[Rule]:
        return [self.rule]

    def steps(self, sources: Sequence[Source]) -> Steps:
        return {"safeguard": racing.fit_safeguard, "check": partial(checking.check, as_is=True)}


@dataclass(frozen=True)
class Renewal(Tuning):
    """The rule stays in use until a new one is proved better."""

    source: Run
    has_newer_models: bool

    def settings_of(self, instances: Sequence[str]) -> Sequence[str]:
        return self.source.summary.paths

    def rules(self, settings: Settings, layers: Sequence[Layer]) -> list[Rule]:
        return [*dict.fromkeys([self.rule, *contenders.of_rule(self.rule)])]

    def keys(self, rules: Sequence[Rule]) -> list[str]:
        """None, or a renewal that had replaced the rule would not count as done."""
        return []

    def splits(self, *runs: Path) -> folders.Earlier:
        """The race and the check take the newer models first."""
        if not self.has_newer_models:
            return super().splits(*runs)
        earlier = super().splits()
        return replace(earlier, splits={key: folders.SEEN for key, split in earlier.splits.items() if split != "test"})

    def move_in(self, run: Run, is_new: bool) -> None:
        if is_new:
            run.save_rule(load_rule(self.given))

    def reopen(self, run: Run) -> None:
        super().reopen(run)
        run.summary.renewal = "open"
        run.summary.finished = [step for step in run.summary.finished if step != "memory"]
        if self.rule.memory:
            self.rule.memory.save(run.folder / NEXT_MEMORY)

    def steps(self, sources: Sequence[Source]) -> Steps:
        first = {"memory": remembering.remember} if len(sources) == 1 and sources[0].is_series else {}
        return {**first, **super().steps(sources), "check": partial(renewing.check, source=self.source.folder)}


def kind_of(given: Given, rule: Rule, instances: Sequence[str], as_is: bool) -> Tuning:
    """A run's rule that is in use is renewed from the first time that it is given newer models."""
    if as_is:
        return AsIs(given, rule)
    source = Run.of(given)
    if source and source.summary.splits and rule.acts and rule.origin.verdict and rule.origin.advice != KEEP:
        newer = _has_newer_models(instances, remembered(given))
        if newer or source.summary.renewal:
            return Renewal(given, rule, source, newer)
    return Tuning(given, rule)


def _has_newer_models(instances: Sequence[str], earlier: folders.Earlier) -> bool:
    for each in (each for each in instances if not is_family(each)):
        files = dict(folders.all_files(Path(each), earlier).files)
        if len(earlier.splits_of(files)) < len(files):
            return True
    return False
