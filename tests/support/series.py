"""A small series: facility location with the same sites every day, and new demands."""

import numpy as np
import pyscipopt

from dso_branch.solver.memory.solves import Memory, past_of
from dso_branch.solver.memory.window import Window
from dso_branch.solver.presets import expanded

LEAN = {"separating": "off", "heuristics": "fast", "presolving/maxrestarts": 0}


def day(number, sites=12, customers=24, seed=0, skip=(), prefix="open"):
    """`seed` gives another series with the same names, and `skip` leaves sites out."""
    fixed, today = np.random.default_rng(seed), np.random.default_rng([seed, number])
    places, homes = fixed.random((sites, 2)), fixed.random((customers, 2))
    opening, usual = fixed.integers(300, 700, sites), fixed.integers(10, 35, customers)
    demand = (usual * today.uniform(0.9, 1.1, customers)).round()
    capacity = (fixed.uniform(0.6, 1.4, sites) * 2.4 * usual.sum() / sites).round()
    model, there = pyscipopt.Model(), [site for site in range(sites) if site not in skip]
    model.hideOutput()
    is_open = {j: model.addVar(f"{prefix}[{j}]", "B", obj=float(opening[j])) for j in there}
    serves = {
        (i, j): model.addVar(f"serves[{i},{j}]", "B", obj=round(10 * demand[i] * np.linalg.norm(homes[i] - places[j])))
        for i in range(customers)
        for j in there
    }
    unserved = [model.addVar(f"unserved[{i}]", obj=2000) for i in range(customers)]
    for i in range(customers):
        model.addCons(pyscipopt.quicksum(serves[i, j] for j in there) + unserved[i] == 1)
    for j in there:
        model.addCons(
            pyscipopt.quicksum(demand[i] * serves[i, j] for i in range(customers)) <= capacity[j] * is_open[j]
        )
    return model


def remembered(numbers, **options):
    solves = []
    for number in numbers:
        model = day(number, **options)
        model.setParams(expanded(LEAN))
        model.optimize()
        solves.append(past_of(model, f"day{number}.mps", f"hash{number}"))
    return Memory.of(solves)


def saved(folder, rule):
    folder.mkdir(exist_ok=True)
    rule.noting(advice="use it").save(folder / "rule.json")
    rule.memory.save(folder / "memory.npz")
    return folder


def write_days(folder, numbers, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        day(number, **options).writeProblem(str(folder / f"day{number}.mps"), verbose=False)
    return folder


def window(number, hours=24, step=4, machines=8):
    """Which machines run in each hour of a moving window. An hour's data are the same in every window."""
    model, before = pyscipopt.Model(), []
    model.hideOutput()
    for place in range(hours):
        rng = np.random.default_rng(step * number + place)
        on = [
            model.addVar(f"on_{j}_{place}", "B", obj=int(cost)) for j, cost in enumerate(rng.integers(20, 99, machines))
        ]
        outputs = rng.integers(10, 60, machines).tolist()
        model.addCons(pyscipopt.quicksum(a * x for a, x in zip(outputs, on, strict=True)) >= sum(outputs) // 2)
        for now, earlier in zip(on, before, strict=False):
            model.addCons(now - earlier <= model.addVar(obj=4))
        before = on
    return model


def rolled(numbers):
    solves = []
    for number in numbers:
        (model := window(number)).optimize()
        solves.append(past_of(model, f"window{number}", f"hash{number}"))
    return Memory.of(solves, Window(step=4, position=-1))
