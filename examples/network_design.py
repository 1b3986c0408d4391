"""Fixed-charge network design, trained from Python: open arcs so that every commodity gets through at least cost."""

import logging

import numpy as np
import pyscipopt
from pyscipopt import quicksum

import dso_branch


def build(number: int, nodes: int = 11, arcs: int = 50, commodities: int = 12) -> pyscipopt.Model:
    rng, model = np.random.default_rng(number), pyscipopt.Model(f"network-{number}")
    pairs = [(i, j) for i in range(nodes) for j in range(nodes) if i != j]
    ring = [(i, (i + 1) % nodes) for i in range(nodes)]  # dear but roomy, so that every model is feasible
    others = [pairs[k] for k in rng.permutation(len(pairs)) if pairs[k] not in ring][: arcs - nodes]
    trips = [pairs[k] for k in rng.choice(len(pairs), commodities, replace=False)]
    demands = rng.integers(5, 26, commodities).tolist()

    flow = {}
    for arc in ring + others:
        capacity, charge = (sum(demands), 3) if arc in ring else (int(rng.integers(15, 45)), 1)
        is_open, cost = model.addVar(vtype="B", obj=charge * int(rng.integers(100, 200))), int(rng.integers(1, 6))
        flow[arc] = [model.addVar(ub=demand, obj=cost) for demand in demands]
        model.addCons(quicksum(flow[arc]) <= capacity * is_open)
    for k, ((source, sink), demand) in enumerate(zip(trips, demands, strict=True)):
        for node in range(nodes):
            net = quicksum(((i == node) - (j == node)) * x[k] for (i, j), x in flow.items() if node in (i, j))
            model.addCons(net == demand * ((node == source) - (node == sink)))
    return model


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    short = {"collect.budget_seconds": 90, "collect.node_probability": 0.5, "search.seconds": 10, "tune.seconds": 90}
    run = dso_branch.train(build, count=100, settings=short)["run"]
    result = dso_branch.evaluate(run, build, count=100, settings={"evaluate.baselines": ["pscost"]})
    for policy in result["policies"]:
        line = "{name}: {seconds:.2f} s, speed-up {speedup:.2f} ({ci95[0]:.2f} to {ci95[1]:.2f}), {nodes:.0f} nodes"
        print(line.format_map(policy))
    print(result["policies"][-1]["verdict"])
