"""Which instances, with which seeds, an evaluation or a tuning solves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dso_branch.data.source import Source
from dso_branch.evaluation.solving import Case
from dso_branch.evaluation.stored_solves import versions
from dso_branch.instances.families import STREAMS
from dso_branch.instances.sources import FileSplit, Split, check_files
from dso_branch.runtime import storage
from dso_branch.settings.schema import Settings


def evaluation_cases(source: Source) -> list[Case]:
    """The first solve of each instance takes it as it is, and further ones permute it."""
    settings = source.settings
    asked = settings.evaluate
    split = source.all_files if asked.split == "all" and source.folder else source.split("unseen")
    check_files(split)
    count = min(asked.count, split.distinct or asked.count)
    limit = asked.time_limit
    return [
        Case(split[index], _seed(settings, "unseen", index, turn) if turn else 0, settings.scip, limit, limit)
        for turn in range(asked.seeds)
        for index in range(count)
    ]


def case_stream(
    sources: Sequence[Source], stream: str, size: str | None = None, only: Sequence[str] = ()
) -> Callable[[int], Case]:
    """Cases without end, taking the sources in turn. No two have the same seed. `size` is of generated instances.

    `only` has the hashes of the files to take, in their order, if not all.
    """
    return _cases(sources, [_among(_sized(source, size).split(stream), only) for source in sources], stream)


def race_cases(sources: Sequence[Source], size: str | None = None, only: Sequence[str] = ()) -> Callable[[int], Case]:
    """The validation models and then the training models. The former alone are few, and may all be easy."""
    return _cases(sources, [_among(_sized(source, size).for_races(), only) for source in sources], "valid")


def _among(split: Split, only: Sequence[str]) -> Split:
    if isinstance(split, FileSplit) and (files := {key: split.files[key] for key in only if key in split.files}):
        return replace(split, files=files)
    return split


def _sized(source: Source, size: str | None) -> Source:
    return source.collecting(size=size or source.settings.collect.size)


def _cases(sources: Sequence[Source], splits: Sequence[Split], stream: str) -> Callable[[int], Case]:
    for split in splits:
        check_files(split)

    def case(number: int) -> Case:
        index, which = divmod(number, len(splits))
        settings = sources[which].settings
        seed = _seed(settings, stream, index, 0)
        return Case(splits[which][index], seed, settings.scip, math.inf, settings.users_time_limit)

    return case


def case_keys(cases: Callable[[int], Case]) -> Callable[[int], str]:
    """All that a solve of each depends on, but for the rule and the machine."""

    @cache
    def key(number: int) -> str:
        case = cases(number)
        return storage.key_of([case.instance.sha256, case.seed, dict(case.scip), case.users_limit, versions()])

    return key


def _seed(settings: Settings, stream: str, index: int, turn: int) -> int:
    return int(np.random.default_rng([settings.seed, STREAMS.index(stream), index, turn, 1]).integers(1, 2**30))
