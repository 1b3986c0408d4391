"""A family or a folder of models with its settings: where a job's instances come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.instances import families, folders, series, twins
from dso_branch.instances.folders import FEWEST_CASES, enough_for
from dso_branch.instances.kinds import kinds
from dso_branch.instances.listing import Folder
from dso_branch.instances.sources import FileSplit, GeneratedSplit, Split, is_family, source_name
from dso_branch.runtime.progress import counted, log
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver import presets
from dso_branch.solver.labels import Teacher
from dso_branch.solver.rule import Rule


@dataclass(frozen=True)
class Source:
    given: str
    """As the user names it."""
    settings: Settings
    folder: Folder | None
    """None for a family."""
    earlier: folders.Earlier = folders.NO_EARLIER
    hinted: Rule | None = None
    """The hints and the memory under which its samples are collected."""
    teacher: Teacher = "strong branching"

    @classmethod
    def load(cls, given: str, *layers: Layer) -> "Source":
        return cls(given, load_settings(given, *layers), None if is_family(given) else Folder(Path(given)))

    @property
    def name(self) -> str:
        return source_name(self.given)

    def split(self, stream: str, seed: int | None = None) -> Split:
        """A folder has no more instances to draw, so its "unseen" ones are its test files."""
        if self.folder:
            return self.file_splits["test" if stream == "unseen" else stream]
        collect = self.settings.collect
        seed = next(each for each in (seed, collect.seed, self.settings.seed) if each is not None)
        return GeneratedSplit(
            self.given, families.dimensions(self.given, collect.size, collect.dimensions), seed, stream
        )

    def for_races(self) -> Split:
        if not self.folder:
            return self.split("valid")
        valid, train = self.file_splits["valid"], self.file_splits["train"]
        return replace(valid, files={**valid.files, **train.files})

    @property
    def is_series(self) -> bool:
        """Whether a run on it keeps a memory."""
        if not (self.folder and self.settings.tune.scip and self.settings.tune.memory):
            return False
        return series.share_names(self.all_files.files)

    @cached_property
    def all_files(self) -> FileSplit:
        assert self.folder
        return folders.all_files(self.folder, self.earlier)

    @cached_property
    def file_splits(self) -> dict[str, FileSplit]:
        assert self.folder
        return folders.split_folder(self.folder, self.earlier, self.is_series, self.settings.trial_solves)

    @property
    def kinds(self) -> list[list[Path]]:
        """The files of each kind of model that the folder has several of."""
        return kinds({model.path: model.outline for model in self.folder.models}) if self.folder else []

    def to_remember(self, most: int) -> dict[str, Path]:
        """The last files before the test files, in order. Those in a test/ folder may be numbered on their own."""
        splits = {name: split.files for name, split in self.file_splits.items()}
        first = min(map(series.natural, splits["test"].values()))
        others = series.in_order({**splits["train"], **splits["valid"]}).items()
        usable = [(key, path) for key, path in others if key not in splits["test"]]
        return dict(([each for each in usable if series.natural(each[1]) < first] or usable)[-most:])

    def remembering(self, earlier: folders.Earlier) -> "Source":
        return replace(self, earlier=earlier)

    def collecting(self, **changes: Any) -> "Source":
        return replace(self, settings=self.settings.collecting(**changes))

    def under(self, rule: Rule) -> "Source":
        """For collecting under a rule's parameters and memory. The user's own parameters win."""
        scip = presets.applicable(rule.parameters, self.settings.scip) | self.settings.scip
        hinted = Rule(hints=rule.hints, memory=rule.memory) if rule.memory else None
        return replace(self, settings=self.settings.model_copy(update={"scip": scip}), hinted=hinted)


def load_sources(instances: Sequence[str], *layers: Layer) -> tuple[Settings, list[Source]]:
    """The settings of a job on one or several families or folders, and each of those."""
    if not instances:
        raise UserError("There are no instances. Give --instance a family or a folder.")
    sources = [Source.load(instance, *layers) for instance in dict.fromkeys(instances)]
    return sources[0].settings if len(sources) == 1 else load_settings(None, *layers), sources


def splits_of(sources: Sequence[Source]) -> dict[str, str]:
    """What a later job must remember: the split of each file that was there before, and then of each of theirs."""
    earlier: dict[str, str] = {}
    current: dict[str, str] = {}
    for source in sources:
        earlier |= source.earlier.splits
        if source.folder:
            for name, split in reversed(source.file_splits.items()):
                current |= {key[: folders.SHORT_HASH]: name for key in split.files}
    return {key: split for key, split in earlier.items() if key not in current} | current


def seen_in(sources: Sequence[Source]) -> dict[str, Any]:
    """The entries of a rule's origin that name the models that had a part in a choice."""
    files = [key for key, split in splits_of(sources).items() if split != "test"]
    signatures: dict[str, str] = {}
    for source in sources:
        signatures |= source.earlier.signatures
        for model in source.folder.models if source.folder else ():
            signatures[model.sha256[: folders.SHORT_HASH]] = twins.as_text(model.signature)
    return {"seen_files": files, "seen_models": {key: signatures[key] for key in files if key in signatures}}


def located(instance: str) -> str:
    """A family's name, or a path that does not depend on the current folder."""
    return instance if instance in families.FAMILIES else str(Path(instance).resolve())


def warn_of_few_models(sources: Sequence[Source]) -> None:
    """Before the work begins, since more time cannot make up for them."""
    tested = [source.split("test").distinct for source in sources]
    if all(tested) and sum(tested) < FEWEST_CASES:
        log.warning(
            "A job on these has %s, and cannot prove a gain with fewer than %d. A folder needs %d different models for "
            "that, of which %d are new to the rule.",
            *(counted(sum(tested), "test model"), FEWEST_CASES, enough_for(FEWEST_CASES), FEWEST_CASES),
        )


def warn_of_mixed_kinds(sources: Sequence[Source]) -> None:
    for source in (source for source in sources if len(source.kinds) > 1):
        log.warning(
            "%s mixes %d kinds of model: %s. One rule seldom suits them all, so train one for each. Give the solver of "
            "each stage its own `save` folder, or put each kind in a folder of its own and give that as --instance. "
            "`dso-branch profile --json` lists their files as `kinds`.",
            source.given,
            len(source.kinds),
            ", ".join(f"{len(files)} like {files[0].name}" for files in source.kinds),
        )
