"""The stages of tuning, and how they share a time budget."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.solving import Case
from dso_branch.evaluation.statistics import contradictions
from dso_branch.runtime.progress import counted, log, progress_bar
from dso_branch.settings.schema import TuneSettings
from dso_branch.solver.rule import Rule
from dso_branch.tuning import journal, variants
from dso_branch.tuning.heats import Entrant, Result, run_heat
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure, choose_measure
from dso_branch.tuning.race import FEWEST_HEATS, Race, Timing
from dso_branch.tuning.refinement import POPULATION, Refinement
from dso_branch.workers.pool import Job, Pool

STAGES = ("timing", "formulas", "deployments", "refinement", "playoff")
_MOST_HEATS = 150
"""Of one stage. On tiny models, more would only resolve differences that do not matter."""
_PATIENCE = 30
_FEWEST_GENERATIONS = 10
_CHECK_CASES = (8, 40)
"""The final check is given time for the first, within 40% of the budget, and has at most the second."""


class Tuner:
    """Stored heats are played back first, and their time counts as spent."""

    def __init__(self, folder: Path, cases: Callable[[int], Case], settings: TuneSettings, pool: Pool) -> None:
        self.folder, self.cases, self.settings, self.pool = folder, cases, settings, pool
        self._stored = journal.read_heats(folder)
        self._origin = time.monotonic() - max((heat.at for heat in self._stored), default=0.0)
        self._next_case = 1 + max((heat.case for heat in self._stored), default=-1)
        self._barren: set[str] = set()
        self._barren_in_a_row = 0
        self.heats: list[Heat] = []
        self.measure = Measure()
        self.record: dict[str, Any] = {}
        """What each stage found, as plain values."""

    def tune(self, rules: Sequence[Rule], seed: int) -> Rule:
        """The best rule that the budget finds. The first of `rules` wins where nothing is known."""
        self._run("timing", Timing(rules[0]), 0.5)
        best = self._race("formulas", Race(self._field(variants.formulas(rules), 0.4)), 0.4)
        refining = self._affordable(0.35, POPULATION) >= _FEWEST_GENERATIONS
        share = 0.5 if refining else 1.0
        # Most levers change little on most models, so the luckiest of them must not win on noise.
        best = self._race("deployments", Race(self._field(variants.deployments(best), share), margin=1.0), share)
        if refining:
            refinement = Refinement(best, seed)
            self._run("refinement", refinement, 0.7)
            self.record["refinement"] = {"generations": refinement.generations, "rule": refinement.winner.definition}
            best = self._race("playoff", Race([best, refinement.winner], margin=1.0), 1.0)
        ranked_by = "seconds" if self.measure.weights is None else "work"
        self.record |= {"heats": len(self.heats), "seconds": self._spent, "measure": ranked_by, "fit": self.measure.fit}
        return best

    def check_cases(self, fewest: int) -> int:
        """How many cases the rest of the budget gives the final check."""
        pair = self._pair_seconds()
        return int(np.clip((self.settings.seconds - self._spent) / pair, fewest, _CHECK_CASES[1])) if pair else fewest

    @property
    def _spent(self) -> float:
        return self.heats[-1].at if self.heats else 0.0

    def _heat_seconds(self, entrants: int, default: bool = False) -> float:
        """The expected time of a heat, from those so far that were not given up; 0 at first."""
        timed = [heat for heat in self.heats if any(lap.outcome.finished for lap in heat.laps)]
        roots = [heat.root.seconds for heat in timed if heat.root]
        trees = [
            lap.outcome.seconds - heat.root.seconds
            for heat in timed
            for entrant, lap in zip(heat.entrants, heat.laps, strict=False)
            if heat.root and (entrant is None) == default
        ]
        return float(np.mean(roots) + entrants * np.mean(trees)) if trees else 0.0

    def _pair_seconds(self) -> float:
        """Of the budget, for one case of the final check."""
        with_rule = self._heat_seconds(1)
        return (with_rule + (self._heat_seconds(1, default=True) or with_rule)) / len(self.pool)

    def _end(self) -> float:
        """When the stages must be over, to leave the final check its time."""
        budget = self.settings.seconds
        return budget - float(np.clip(_CHECK_CASES[0] * self._pair_seconds(), 0.2 * budget, 0.4 * budget))

    def _affordable(self, share: float, entrants: int) -> float:
        each = self._heat_seconds(entrants)
        return share * (self._end() - self._spent) * len(self.pool) / each if each else 0.0

    def _field(self, entrants: Sequence[Entrant], share: float) -> Sequence[Entrant]:
        """As many of the first entrants as the time can tell apart. Losers drop out, so later heats cost less."""
        sizes = range(len(entrants), 1, -1)
        return entrants[: next((size for size in sizes if self._affordable(share, size) >= FEWEST_HEATS + 1), 1)]

    def _race(self, name: str, race: Race, share: float) -> Rule:
        self._run(name, race, share)
        self.record[name] = race.standings()
        return race.winner

    def _run(self, name: str, stage: Timing | Race | Refinement, share: float) -> None:
        """Give the stage `share` of the time that is left."""
        start, begun = self._spent, 0

        def deadline() -> float:
            return start + share * (self._end() - start)

        def take(heat: Heat) -> None:
            self.heats.append(heat)
            if self._usable(heat):
                self.measure = choose_measure(self.heats, self.settings.measure)
                stage.record(heat, self.measure, (heat.at - start) / max(deadline() - start, 1e-9))

        def offer(machine: str) -> Job | None:
            nonlocal begun
            now = time.monotonic() - self._origin
            if stage.over or begun >= _MOST_HEATS or self._barren_in_a_row >= _PATIENCE:
                return None
            entrants, points = stage.propose()
            if now + self._heat_seconds(len(entrants)) / 2 > deadline():
                return None
            for index in range(self._next_case, self._next_case + 10_000):
                if (case := self.cases(index)).instance.name not in self._barren:
                    self._next_case, begun = index + 1, begun + 1
                    arguments = (case, entrants, self._end() - now)
                    return Job(case.instance.name, (index, entrants, points), run_heat, arguments)
            return None

        for heat in self._stored:
            if heat.stage == name:
                take(heat)
                begun += 1
        if any(STAGES.index(heat.stage) > STAGES.index(name) for heat in self._stored):
            return
        with progress_bar(f"Tuning: {name}, in seconds of the budget", round(self.settings.seconds)) as update:
            for done in self.pool.run(offer):
                (index, entrants, points), result = done.job.key, done.result or Result(None, [])
                now = time.monotonic() - self._origin
                heat = Heat(name, index, done.job.name, entrants, points, result.root, result.laps, now)
                journal.write_heat(self.folder, heat)
                take(heat)
                update(round(now), f"{counted(len(self.heats), 'heat')}, {len(entrants)} in the last")

    def _usable(self, heat: Heat) -> bool:
        """An instance that needs no branching, or that no entrant solves, is not taken again."""
        telling = any(lap.outcome.finished for lap in heat.laps)
        self._barren_in_a_row = 0 if telling else self._barren_in_a_row + 1
        if not telling and not any(other.complete and other.instance == heat.instance for other in self.heats[:-1]):
            self._barren.add(heat.instance)
        outcomes = {f"entrant {i + 1}": lap.outcome for i, lap in enumerate(heat.laps)}
        for text in (wrong := contradictions([Row(heat.instance, "", 0, outcomes)])):
            log.warning("%s. That heat is left out.", text)
        return heat.complete and telling and not wrong
