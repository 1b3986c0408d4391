"""Runs kernels side by side. They release the GIL, so plain threads do, and no second OpenMP runtime meets torch's."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "dso-branch")


def in_threads(task: Callable[[int], T], count: int) -> list[T]:
    """`task(0)`, ..., `task(count - 1)`, all at once."""
    others = [_pool(count - 1).submit(task, part) for part in range(1, count)]
    return [task(0), *(future.result() for future in others)]
