"""A rolling horizon. Its variables are named by their place in a window, so an earlier plan fits after a shift."""

import re
import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

_NUMBER = re.compile(r"~~[0-9A-F]{2}|#[0-9]+$|([0-9]+)")
"""Neither an escape of the readers' nor the running number that linopy appends is an index."""
_LABEL = re.compile(r"#[0-9]+$")
_STEM = re.compile(r"[A-Za-z]*")
_MOST_DIGITS = 9
_ROW = 2**32
"""More than twice the largest index, so that no shift reaches another row."""
_POSITIONS = (-1, -2, -3, 0, 1, 2)
_FEWEST_STEPS, _MOST_LOOKUPS = 48, 10**7
"""Bound the search for the step: numbered variables may need a large one."""
_EXPLAINED = 0.25
"""The share of the differences between successive plans that a shift must explain."""
_SIGNIFICANT, _CLEAR = 3.0, 2.0
"""In standard deviations: the lead of a window over none, and of a plan's shift over the presumed one."""
_MOST_WINDOWS = 16
"""So far from today's is a plan looked for."""


class Window(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    step: Annotated[int, Field(ge=1, lt=10**_MOST_DIGITS)]
    """By which the index moves from one model to the next."""
    position: int
    """Of the index among the numbers in a name, as Python counts: -1 is the last."""
    exceptions: Mapping[int, int | None] = {}
    """By the hash of a name's first word: another position, or None if such variables have no place in the window."""


class Places:
    """Of a model's variables in the window. Those whose names differ only in the index form a row."""

    def __init__(self, names: Sequence[str], window: Window) -> None:
        rows: dict[tuple[str, str], int] = {}
        codes = np.full(len(names), -1)
        for at, name in enumerate(names):
            position = window.exceptions.get(stem_of(name), window.position) if window.exceptions else window.position
            numbers = [found for found in _NUMBER.finditer(name) if found[1]]
            if position is None or not -len(numbers) <= position < len(numbers):
                continue
            index = numbers[position]
            if len(index[0]) <= _MOST_DIGITS:
                row = (name[: index.start()], _LABEL.sub("", name[index.end() :]))
                codes[at] = rows.setdefault(row, len(rows)) * _ROW + int(index[0])
        self.has_place = codes >= 0
        self._order = np.argsort(codes)[(~self.has_place).sum() :]
        self._codes = codes[self._order]
        self.horizon = int(np.ptp(self._codes % _ROW)) + 1 if len(self._codes) else 0

    def later(self, shift: int) -> np.ndarray:
        """For each variable, the one that is `shift` places further on, or -1. One without a place stays itself."""
        found = np.arange(len(self.has_place))
        there = np.searchsorted(self._codes, self._codes + shift).clip(max=len(self._codes) - 1)
        found[self._order] = np.where(self._codes[there] == self._codes + shift, self._order[there], -1)
        return found


def find_window(
    names: Sequence[str], plans: np.ndarray, step: int | None = None, position: int | None = None
) -> Window | None:
    """That under which each of the `plans` best continues the one before it. What the user has stated is kept.

    The plans are rows of values, in the order of the names, with NaN for what is not known.
    """
    if step and position is not None:
        return Window(step=step, position=position)
    stems, stem_at = np.unique([stem_of(name) for name in names], return_inverse=True)
    positions = _POSITIONS if position is None else (position,)
    places = [Places(names, Window(step=1, position=each)) for each in positions]
    longest = min(max(each.horizon for each in places) - 1, max(_MOST_LOOKUPS // max(plans.size, 1), _FEWEST_STEPS))
    steps = [step] if step else range(1, longest + 1)
    if not steps:
        return None

    def gains_bystem_of(own: Places, shift: int) -> np.ndarray:
        if shift >= own.horizon:
            return np.zeros(len(stems))
        later = own.later(shift)
        gains = sum((_gains(new, old, later) for old, new in pairwise(plans)), np.zeros(len(names)))
        return np.bincount(stem_at, gains, len(stems))

    by_step = np.array([[gains_bystem_of(own, shift) for own in places] for shift in steps])
    totals = by_step.max(axis=1).clip(min=0).sum(axis=1)
    differences = float(np.nansum(_apart(plans[1:], plans[:-1])))
    if not step and totals.max() <= max(_EXPLAINED * differences, _SIGNIFICANT * np.sqrt(differences)):
        return None

    gains = by_step[totals.argmax()]
    usual = int(gains.sum(axis=1).argmax())
    exceptions = {
        int(stem): positions[own.argmax()] if own.max() > 0 else None
        for stem, own in zip(stems, gains.T, strict=True)
        if max(own.max(), 0) > own[usual]
    }
    return Window(step=steps[totals.argmax()], position=positions[usual], exceptions=exceptions)


def shifts(places: Places, step: int, plans: np.ndarray, today: np.ndarray) -> list[int]:
    """For each of the `plans`, the latest last. `today` is a guess at today's values, such as the LP's.

    A plan is presumed to be one step further back than the next. But windows get skipped and repeated, so it takes
    another shift if that fits clearly better. One that has left the window stays as it is, unless one does.
    """
    most = min((places.horizon - 1) // step, _MOST_WINDOWS)
    later = {shift: places.later(shift) for shift in range(0, most * step + 1, step)}
    found, presumed = [], step
    for plan in plans[::-1]:
        gains = {shift: _gains(today, plan, its_later) for shift, its_later in later.items()}
        usual = presumed if presumed in later else 0
        best = max(gains, key=lambda shift: gains[shift].sum())
        lead = gains[best] - gains[usual]
        shift = best if lead.sum() > _CLEAR * np.linalg.norm(lead) else usual
        found.append(shift)
        presumed = shift + step if presumed in later else presumed
    return found[::-1]


def _gains(new: np.ndarray, old: np.ndarray, later: np.ndarray) -> np.ndarray:
    """For each variable, how much nearer the old plan is after the shift than by name."""
    return np.nan_to_num(_apart(new, old) - _apart(new, np.append(old, np.nan)[later]))


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(abs(first - second), 1))


def stem_of(name: str) -> int:
    """The hash of its first word. Neither a memory nor a cache holds names."""
    found = _STEM.match(name)
    return zlib.crc32(found[0].encode()) if found else 0
