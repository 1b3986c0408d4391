"""Which instances, with which seeds, an evaluation or a tuning solves."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from dso_branch.data.planning import instances_of
from dso_branch.evaluation.solving import Case
from dso_branch.instances import folders
from dso_branch.instances.families import STREAMS
from dso_branch.instances.sources import Split, check_files, is_family
from dso_branch.settings.schema import Settings

Sources = Mapping[str, Settings]
"""Families or folders, each with its own settings."""


def evaluation_cases(instance: str, settings: Settings) -> list[Case]:
    """The first solve of each instance takes it as it is, and further ones permute it."""
    own = settings.evaluate
    if own.split == "all" and not is_family(instance):
        split: Split = folders.all_files(Path(instance))
    else:
        split = instances_of(instance, settings, "unseen", _instance_seed(settings))
    check_files(split)
    count = min(own.count, split.distinct or own.count)
    return [
        Case(split[index], _seed(settings, "unseen", index, turn) if turn else 0, settings.scip, own.time_limit)
        for turn in range(own.seeds)
        for index in range(count)
    ]


def case_stream(sources: Sources, stream: str, time_limit: float, tuning: bool = False) -> Callable[[int], Case]:
    """Cases without end, taking the sources in turn. No two have the same seed."""
    splits = []
    for instance, settings in sources.items():
        size = (tuning and settings.tune.size) or settings.collect.size
        split = instances_of(instance, settings.collecting(size=size), stream, _instance_seed(settings))
        check_files(split)
        splits.append((settings, split))

    def case(number: int) -> Case:
        index, (settings, split) = number // len(splits), splits[number % len(splits)]
        return Case(split[index], _seed(settings, stream, index, 0), settings.scip, time_limit)

    return case


def _instance_seed(settings: Settings) -> int:
    return settings.seed if settings.collect.seed is None else settings.collect.seed


def _seed(settings: Settings, stream: str, index: int, turn: int) -> int:
    return int(np.random.default_rng([settings.seed, STREAMS.index(stream), index, turn, 1]).integers(1, 2**30))
