"""Maximum independent set on a Barabasi-Albert graph, with clique rows."""

import numpy as np

from dso_branch.instances.problem import Problem, unit_row

AFFINITY = 4


def check(nodes: int) -> str | None:
    return None if nodes > AFFINITY else f"it needs more than {AFFINITY} nodes"


def generate(rng: np.random.Generator, nodes: int) -> Problem:
    neighbours = graph(rng, nodes)
    cliques = _clique_partition(neighbours)
    clique_of = {node: i for i, clique in enumerate(cliques) for node in clique}
    rows = [sorted(clique) for clique in cliques if len(clique) > 1]
    rows += [[a, b] for a in range(nodes) for b in sorted(neighbours[a]) if a < b and clique_of[a] != clique_of[b]]
    return Problem([1] * nodes, [unit_row(row, "<=") for row in rows], maximize=True)


def graph(rng: np.random.Generator, nodes: int) -> list[set[int]]:
    """Each node's neighbours. A star starts the graph; later nodes attach in proportion to degree."""
    neighbours: list[set[int]] = [set() for _ in range(nodes)]
    degrees = np.zeros(nodes)
    for node in range(AFFINITY, nodes):
        if node == AFFINITY:
            targets = np.arange(AFFINITY)
        else:
            targets = rng.choice(node, AFFINITY, replace=False, p=degrees[:node] / degrees.sum())
        degrees[targets] += 1
        degrees[node] = AFFINITY
        for target in targets.tolist():
            neighbours[node].add(target)
            neighbours[target].add(node)
    return neighbours


def _clique_partition(neighbours: list[set[int]]) -> list[list[int]]:
    def by_degree(nodes: set[int]) -> list[int]:
        return sorted(nodes, key=lambda node: (-len(neighbours[node]), node))

    unassigned = set(range(len(neighbours)))
    cliques = []
    for centre in by_degree(unassigned):
        if centre not in unassigned:
            continue
        clique = [centre]
        for node in by_degree(neighbours[centre] & unassigned):
            if neighbours[node].issuperset(clique):
                clique.append(node)
        unassigned.difference_update(clique)
        cliques.append(clique)
    return cliques
