"""A budget's clock before its job has a folder, while the models are built or read."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from dso_branch.errors import UserError
from dso_branch.runtime.progress import duration, progress_bar

Item = TypeVar("Item")

_SHARE, _LEAST = 0.5, 15.0
"""Reading may take this share of a budget, or so many seconds."""
_clock: ContextVar[tuple[float, float | None] | None] = ContextVar("clock", default=None)


@contextmanager
def reading(budget: float | None, started: float) -> Iterator[None]:
    token = _clock.set((started, budget))
    try:
        yield
    finally:
        _clock.reset(token)


def in_time(title: str, items: Sequence[Item]) -> Iterator[Item]:
    """The items, with a progress bar. Within `reading`, a budget that they would use up is refused."""
    (started, budget), began = _clock.get() or (0.0, None), time.monotonic()
    with progress_bar(title, len(items), transient=True) as update:
        for done, item in enumerate(items):
            if done and budget and (now := time.monotonic()) - started > max(_SHARE * budget, _LEAST):
                whole = began - started + (now - began) * len(items) / done
                raise UserError(
                    f"{title} has taken half of the budget of {duration(budget)}, for {done} of {len(items)}. "
                    f"Give fewer models, or a --budget well above {duration(2 * whole)}."
                )
            update(done, "")
            yield item
