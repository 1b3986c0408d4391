"""The stages of tuning, and how they share a time budget."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.solving import Case, Terms
from dso_branch.evaluation.statistics import FEWEST_FOR_PROOF, contradictions
from dso_branch.runtime.progress import log
from dso_branch.settings.schema import TuneSettings
from dso_branch.solver.rule import Rule
from dso_branch.tuning import parameter_race, variants
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure, choose_measure
from dso_branch.tuning.pace import Pace
from dso_branch.tuning.parameter_race import ParameterRace
from dso_branch.tuning.race import FEWEST_HEATS, Race, Timing
from dso_branch.tuning.refinement import POPULATION, Refinement
from dso_branch.tuning.track import Entry, Track
from dso_branch.workers.pool import Pool

STAGES = ("timing", "formulas", "deployments", "refinement", "playoff", "formula or none", parameter_race.STAGE)
_MOST_HEATS = 150
"""Of one stage. On tiny models, more would only resolve differences that do not matter."""
_PATIENCE = 30
_CAP = 3.0
_FEWEST_GENERATIONS = 10
_STARTING = 10.0
"""Starting the workers takes seconds, so a budget is stretched to so many."""


class Tuner:
    def __init__(
        self,
        folder: Path,
        cases: Callable[[int], Case],
        settings: TuneSettings,
        pool: Pool,
        default_seconds: float = 0,
        objective: Objective = TIME,
    ) -> None:
        """`default_seconds` is the time of a solve without the rules' parameters, if they have any and it is known."""
        self.settings, self.default_seconds = settings, default_seconds
        self.objective = objective
        self.track = Track(folder, cases, pool, max(settings.seconds, _STARTING))
        self.measure = Measure(objective=objective)
        self.record: dict[str, Any] = {"compared": False}
        """What each stage found, as plain values."""
        self._next_case = 1 + max((heat.case for heat in self.track.stored), default=-1)
        self._passed_over: set[str] = set()
        self._idle_in_a_row = 0
        self._rows = 2

    def tune(self, rules: Sequence[Rule], seed: int) -> Rule:
        """The best rule that the budget finds. The first of `rules` wins where nothing is known."""
        self._rows += bool(rules[0].parameters)
        best = self._choose_formula(rules, seed) if rules[0].formula else rules[0]
        if self.settings.scip:
            best = self._look_again(best)
        ranked_by = "seconds" if self.measure.weights is None else "work"
        self.record |= {"heats": len(self.track.heats), "seconds": self.track.spent}
        self.record |= {"measure": ranked_by, "fit": self.measure.fit}
        return best

    def _choose_formula(self, rules: Sequence[Rule], seed: int) -> Rule:
        plain, scip = rules[0].without_formula, self.settings.scip
        self._run("timing", timing := Timing([rules[0], plain]), 0.5)
        # A short budget takes only the first few.
        formulas = self._race("formulas", [*rules[:2], plain, *rules[2:]], 0.4, reference=plain)
        refining = self._affordable(0.2 if scip else 0.35, POPULATION) >= _FEWEST_GENERATIONS
        share = 0.35 if scip else 0.5 if refining else 1.0
        # Most levers change little on most models, so the luckiest of them must not win on noise.
        best = self._race("deployments", variants.deployments(formulas.winner), share, margin=1.0).winner
        if refining:
            refinement = Refinement(best, seed, len(self.track.pool))
            self._run("refinement", refinement, 0.4 if scip else 0.7)
            self.record["refinement"] = {"generations": refinement.generations, "rule": refinement.winner.definition}
            best = self._race("playoff", [best, refinement.winner], 0.25 if scip else 1.0, margin=1.0).winner
        if scip and (plain in formulas.alive or plain not in formulas.entrants):
            # If that race is too short to decide, the earlier solves do.
            ahead = formulas.alive[0] != plain if len(formulas.heats) >= FEWEST_HEATS else timing.lead >= 0
            best = self._race("formula or none", [best, plain] if ahead else [plain, best], 0.5).winner
        return best

    def check_cases(self, fewest: int, most: int) -> int:
        """How many cases the rest of the budget gives the final check."""
        each, left = self._check_seconds(), self.settings.seconds - self.track.spent
        return int(np.clip(round(left / each), fewest, max(fewest, most))) if each else fewest

    @property
    def _pace(self) -> Pace:
        heats = [heat for heat in self.track.heats if heat.stage != parameter_race.STAGE]
        return Pace(heats, self.settings.seconds, self.settings.time_limit, self.objective == TIME)

    def _check_seconds(self) -> float:
        """Of the budget, for one case of the final check."""
        with_formula = self._pace.heat_seconds(1)
        without = self._pace.heat_seconds(1, formulas=False) or with_formula or self.default_seconds
        default = (self.default_seconds or without) if self._rows > 2 else 0.0
        pscost = without if with_formula else 0.0
        return (with_formula + without + pscost + default) / len(self.track.pool)

    def _end(self) -> float:
        """When the stages must be over, to leave the final check its time."""
        budget = self.track.budget
        return budget - float(
            np.clip(FEWEST_FOR_PROOF * self._check_seconds(), 0.2 * budget, 0.2 * self._rows * budget)
        )

    def _worker_seconds(self, share: float) -> float:
        return share * (self._end() - self.track.spent) * len(self.track.pool)

    def _affordable(self, share: float, entrants: int) -> float:
        each = self._pace.heat_seconds(entrants)
        return self._worker_seconds(share) / each if each else 0.0

    def _race(
        self, name: str, entrants: Sequence[Rule], share: float, margin: float = 0.0, reference: Rule | None = None
    ) -> Race:
        """With as many of the first entrants as the time can tell apart."""
        size, limit = self._pace.plan(len(entrants), self._worker_seconds(share))
        stored = next((heat.entrants for heat in self.track.stored if heat.stage == name), [])
        race = Race(stored if stored and stored[0] == entrants[0] else entrants[:size], margin, reference)
        self._run(name, race, share, limit if limit < self._pace.limit else None)
        self.record[name] = race.standings()
        self.record["compared"] |= len(race.heats) >= FEWEST_HEATS
        return race

    def _look_again(self, rule: Rule) -> Rule:
        """At the parameters, since the best ones for a formula need not be those for SCIP's own branching."""
        begun = [heat.case for heat in self.track.stored if heat.stage == parameter_race.STAGE]
        race = ParameterRace(
            rule, self.track.cases(0).scip, min(begun, default=self._next_case), self._pace.limit, self.objective
        )
        race.run(self.track, self._end())
        self.record[parameter_race.STAGE] = found = race.findings()
        self.record["compared"] |= found["compared"]
        return race.leader

    def _run(self, name: str, stage: Timing | Race | Refinement, share: float, short: float | None = None) -> None:
        """Give the stage `share` of the time that is left. `short` is a limit that few solves will finish in."""
        track, start = self.track, self.track.spent
        begun = sum(heat.stage == name for heat in track.stored)

        def deadline() -> float:
            return start + share * (self._end() - start)

        def take(heat: Heat) -> None:
            if usable := self._usable(heat):
                self.measure = choose_measure(track.heats, self.settings.measure, self.objective)
            stage.record(heat if usable else None, self.measure, (heat.at - start) / max(deadline() - start, 1e-9))

        def propose() -> Entry | None:
            nonlocal begun
            if begun >= _MOST_HEATS or self._idle_in_a_row >= _PATIENCE or (proposal := stage.propose()) is None:
                return None
            (entrants, points), pace = proposal, self._pace
            limit = short or pace.limit
            # A race that stopped short of deciding would have been for nothing, so it takes from the later stages.
            until = self._end() if isinstance(stage, Race) and 0 < begun <= FEWEST_HEATS else deadline()
            if track.now + pace.heat_seconds(len(entrants), limit) / 2 > until:
                return None
            # Where most solves finish, an instance on which the first two do not would only use up the budget.
            terms = Terms(self._end() - track.now, _CAP, 2 if pace.mostly_finish and not short else math.inf)
            if self.objective != TIME:  # a solve that is stopped early would show a smaller integral
                terms = Terms(terms.allowance, share_roots=self.objective.shares_roots)
            for index in range(self._next_case, self._next_case + 10_000):
                if track.cases(index).instance.name not in self._passed_over:
                    self._next_case, begun = index + 1, begun + 1
                    return Entry(index, entrants, limit, terms, points)
            return None

        track.run(name, STAGES[STAGES.index(name) + 1 :], propose, take)

    def _usable(self, heat: Heat) -> bool:
        """An instance that needs no branching, or is far harder than the others, is not taken again."""
        self._idle_in_a_row = 0 if heat.compares else self._idle_in_a_row + 1
        solved = any(outcome.finished for outcome in heat.outcomes)
        unfit = solved if heat.root is None else not solved and len(heat.solves) < len(heat.entrants)
        if unfit and not any(other.compares and other.instance == heat.instance for other in self.track.heats):
            self._passed_over.add(heat.instance)
        outcomes = {f"entrant {i + 1}": outcome for i, outcome in enumerate(heat.outcomes)}
        for text in (wrong := contradictions([Row(heat.instance, "", 0, outcomes)])):
            log.warning("%s. That heat is left out.", text)
        return heat.compares and not wrong
