"""The table of generated families, and the random streams that keep their splits apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dso_branch.errors import UserError, unknown
from dso_branch.instances import cauctions, facilities, indset, setcover
from dso_branch.instances.problem import Problem

SIZES = ("easy", "medium", "hard")
SPLITS = ("train", "valid", "test")
STREAMS = (*SPLITS, "unseen")
"""Each stream draws its own instances. No sample ever comes from an "unseen" one."""


@dataclass(frozen=True)
class Family:
    generate: Callable[..., Problem]
    check: Callable[..., str | None]
    """Why the generator cannot make these dimensions, if it cannot."""
    dimensions: Mapping[str, tuple[int, int, int]]
    """Each dimension's easy, medium and hard value."""


FAMILIES = {
    "setcover": Family(setcover.generate, setcover.check, {"rows": (500, 1000, 2000), "columns": (1000, 1000, 1000)}),
    "cauctions": Family(cauctions.generate, cauctions.check, {"items": (100, 200, 300), "bids": (500, 1000, 1500)}),
    "facilities": Family(
        facilities.generate, facilities.check, {"customers": (100, 200, 400), "sites": (100, 100, 100)}
    ),
    "indset": Family(indset.generate, indset.check, {"nodes": (750, 1000, 1500)}),
}


def dimensions(family: str, size: str = "easy", overrides: Mapping[str, int] | None = None) -> dict[str, int]:
    """The checked dimensions of a family's named size, with `overrides` on top."""
    if family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    if size not in SIZES:
        raise unknown("size", size, SIZES)
    chosen = {name: values[SIZES.index(size)] for name, values in FAMILIES[family].dimensions.items()}
    for name, value in (overrides or {}).items():
        if name not in chosen:
            raise unknown(f"{family} dimension", name, chosen)
        chosen[name] = value
    if reason := FAMILIES[family].check(**chosen):
        raise UserError(f"Cannot generate {family} with {chosen}: {reason}. Change collect.dimensions.")
    return chosen


def generate(family: str, shape: Mapping[str, int], seed: int, stream: str, index: int) -> Problem:
    """Instance number `index` of a stream. It depends on these arguments alone."""
    key = (STREAMS.index(stream), index, *(shape[name] for name in sorted(shape)))
    return FAMILIES[family].generate(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key)), **shape)
