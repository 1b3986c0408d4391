"""Finds today's variables among those of an earlier solve."""

import numpy as np

from dso_branch.solver.integers import Names


def places(earlier: Names, now: Names) -> np.ndarray:
    """For each variable of `now`, its place in `earlier`, or -1.

    Made-up numbers are no names. So with equally many variables the order decides, unless the names all agree.
    """
    in_order = np.arange(len(now.keys))
    if np.array_equal(earlier.keys, now.keys):
        return in_order
    if not len(earlier.keys):
        return np.full(len(now.keys), -1)
    order = np.argsort(earlier.keys)
    found = order[np.searchsorted(earlier.keys, now.keys, sorter=order).clip(max=len(order) - 1)]
    named = earlier.keys[found] == now.keys
    made_up = now.numbered or (earlier.numbered and 2 * named.sum() < len(named))
    return in_order if made_up and len(order) == len(named) and not named.all() else np.where(named, found, -1)


def share_known(earlier: Names, now: Names) -> float:
    return np.count_nonzero(places(earlier, now) >= 0) / max(len(now.keys), 1)
