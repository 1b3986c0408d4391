"""Capacitated facility location after Cornuejols, Sridharan and Thizy (1991)."""

import numpy as np

from dso_branch.instances.problem import Problem, Row, unit_row

CAPACITY_RATIO = 5


def check(customers: int, sites: int) -> str | None:
    return None if 1 <= sites <= 20 * customers else "it needs at least 1 site, and at most 20 for each customer"


def generate(rng: np.random.Generator, customers: int, sites: int) -> Problem:
    """The first customers * sites variables are shares of demand, customer by customer; the rest open sites."""
    distances = np.linalg.norm(rng.random((customers, 1, 2)) - rng.random((1, sites, 2)), axis=2)
    demands = rng.integers(5, 36, customers)
    raw_capacities = rng.integers(10, 161, sites)
    fixed_costs = np.floor(rng.integers(100, 111, sites) * np.sqrt(raw_capacities) + rng.integers(0, 91, sites))
    capacities = (raw_capacities * CAPACITY_RATIO * demands.sum() // raw_capacities.sum()).tolist()

    share = np.arange(customers * sites).reshape(customers, sites)
    opened = list(range(share.size, share.size + sites))
    rows = [unit_row(share[i].tolist(), ">=") for i in range(customers)]
    rows += [Row([*share[:, j], opened[j]], [*demands, -capacities[j]], "<=", 0) for j in range(sites)]
    rows.append(Row(opened, capacities, ">=", int(demands.sum())))
    rows += [Row([i * sites + j, opened[j]], [1, -1], "<=", 0) for i in range(customers) for j in range(sites)]
    costs = np.concatenate([(10 * distances * demands[:, None]).ravel(), fixed_costs])
    return Problem(costs.tolist(), rows, continuous=share.size)
