"""Which settings of the agent propose best in practice, without any new solve.

The stored proofs of finished runs are played back, so that every variant faces the same draws from the regression.
Its proposals are judged by the time that those draws predict. Delete logs/agent_settings after changing the code.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from benchmarks.common import mean_and_error, print_table
from benchmarks.proposers import PROPOSERS
from dso_branch.data.pooling import load_chosen
from dso_branch.evaluation.short_proofs import proof_costs
from dso_branch.jobs.practising import practice_of
from dso_branch.jobs.runs import Run
from dso_branch.runtime import storage
from dso_branch.search.loop import Search
from dso_branch.settings.loading import Layer, load_settings
from dso_branch.tuning.journal import read_heats

_LOGS = Path("logs/agent_settings")
_HEATS, _BOLDNESS, _PROPOSED = 16, 0.3, 3
_COMMON: Layer = {"jobs": 1, "search.seconds": 8, "search.fit_constants": False, "search.simplify": False}
VARIANTS: dict[str, Layer] = {
    "genetic search": PROPOSERS["genetic search"],
    "random search": PROPOSERS["random search"],
    "agent": PROPOSERS["agent"],
    "agent with genetic search": {},
    "the same, learning rate 0.01": {"agent.learning_rate": 0.01},
    "the same, entropy weight 0.3": {"agent.entropy_weight": 0.3},
    "the same, no replay": {"genetic.replay_size": 0},
    "the same, replay weight 0.5": {"genetic.replay_weight": 0.5},
}
"""The first is what the others are compared with."""


def played_back(run: Run, changes: Layer, seed: int) -> dict[str, float]:
    """The mean logarithm of the proposals' predicted times, and the processor seconds of a draw."""
    settings = load_settings(None, _COMMON, changes, {"seed": seed})
    search = Search(*load_chosen(run.chosen_samples or {}), settings)
    for _ in search.run():
        pass
    practice = practice_of(run, search)
    habits, rng, costs, started = practice.habits, np.random.default_rng(seed), [], time.process_time()
    for heat in read_heats(next((run.folder / "practice").iterdir()))[:_HEATS]:
        if (proofs := proof_costs(heat.solves)) is not None:
            practice.record([rule.required_formula("time") for rule in heat.entrants[1 : len(heat.solves)]], proofs)
            weights = practice.model.draw(rng, _BOLDNESS)
            found, _ = search.pursue(*habits.labelled(weights), [], settings.practice.iterations)
            costs.append(practice.model.unit * np.mean(habits.of(habits.distinct(found, _PROPOSED)) @ weights))
    return {"cost": float(np.mean(costs)), "seconds": (time.process_time() - started) / len(costs)}


def kept(folder: Path, changes: Layer, seed: int) -> dict[str, float]:
    if not (path := _LOGS / f"{folder.name}-{seed}-{storage.key_of(changes)[:8]}.json").exists():
        storage.write_text(path, json.dumps(played_back(Run.open(folder), changes, seed)))
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="of `train`, with practice")
    parser.add_argument("--seeds", type=int, default=2)
    given = parser.parse_args()
    results = {
        name: [kept(run, changes, seed) for run in given.runs for seed in range(given.seeds)]
        for name, changes in VARIANTS.items()
    }
    rows, first = [], next(iter(results.values()))
    for name, own in results.items():
        gains = np.array([base["cost"] - each["cost"] for base, each in zip(first, own, strict=True)])
        by_run = np.exp(gains.reshape(-1, given.seeds).mean(axis=1))
        overall, error = mean_and_error(gains)
        mean = f"{np.exp(overall):.3f} ± {error:.3f}"
        rows.append([name, *(f"{gain:.3f}" for gain in by_run), mean, f"{np.mean([e['seconds'] for e in own]):.2f}"])
    print_table(["Proposer", *(run.name for run in given.runs), "All", "Seconds a draw"], rows)


if __name__ == "__main__":
    main()
