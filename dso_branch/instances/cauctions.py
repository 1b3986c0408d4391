"""Combinatorial auctions: the "arbitrary" scheme of Leyton-Brown, Pearson and Shoham (2000)."""

import numpy as np

from dso_branch.instances.problem import Problem, unit_row

MAX_VALUE = 100
DEVIATION = 0.5
ADD_ITEM_PROBABILITY = 0.7
ADDITIVITY = 0.2
MAX_SUBSTITUTES = 5
BUDGET_FACTOR = 1.5
RESALE_FACTOR = 0.5

Bundle = tuple[int, ...]


def check(items: int, bids: int) -> str | None:
    return None if items >= 2 and bids >= 1 else "it needs at least 2 items and 1 bid"


def generate(rng: np.random.Generator, items: int, bids: int) -> Problem:
    resale = rng.uniform(1, MAX_VALUE, items)
    compatibility = np.triu(rng.random((items, items)), k=1)
    compatibility += compatibility.T
    compatibility /= compatibility.sum(axis=0)

    prices: list[float] = []
    bids_on_item: list[list[int]] = [[] for _ in range(items)]
    while len(prices) < bids:
        offers = _bidder(rng, resale, compatibility, room=bids - len(prices))
        if len(offers) > 2:  # a dummy item lets only one of them win
            bids_on_item.append(list(range(len(prices), len(prices) + len(offers))))
        for bundle, price in offers.items():
            for item in bundle:
                bids_on_item[item].append(len(prices))
            prices.append(price)
    return Problem(prices, [unit_row(row, "<=") for row in bids_on_item if row], maximize=True)


def next_item(rng: np.random.Generator, bundle: list[int], interests: np.ndarray, compatibility: np.ndarray) -> int:
    """An item outside the bundle, drawn in proportion to interest times mean compatibility with the bundle."""
    weights = interests * compatibility[bundle].mean(axis=0)
    weights[bundle] = 0
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def _bidder(rng: np.random.Generator, resale: np.ndarray, compatibility: np.ndarray, room: int) -> dict[Bundle, float]:
    """One bidder's bundles and prices, at most `room` of them."""
    items = len(resale)
    interests = rng.random(items)
    values = resale + MAX_VALUE * DEVIATION * (2 * interests - 1)

    def price(bundle: list[int]) -> float:
        return float(values[bundle].sum() + len(bundle) ** (1 + ADDITIVITY))

    wanted = [int(rng.choice(items, p=interests / interests.sum()))]
    while rng.random() < ADD_ITEM_PROBABILITY and len(wanted) < items:
        wanted.append(next_item(rng, wanted, interests, compatibility))
    if price(wanted) < 0:
        return {}

    substitutes = [[item] for item in wanted]
    for substitute in substitutes:
        while len(substitute) < len(wanted):
            substitute.append(next_item(rng, substitute, interests, compatibility))

    offers = {tuple(sorted(wanted)): price(wanted)}
    for substitute in sorted(substitutes, key=price, reverse=True):
        if len(offers) >= min(room, 1 + MAX_SUBSTITUTES):
            break
        affordable = 0 <= price(substitute) <= BUDGET_FACTOR * price(wanted)
        if affordable and resale[substitute].sum() >= RESALE_FACTOR * resale[wanted].sum():
            offers.setdefault(tuple(sorted(substitute)), price(substitute))
    return offers
