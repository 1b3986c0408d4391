"""One wall-time budget for a whole job, divided by the solve times that it measures."""

import math
import shlex
import time
from collections.abc import Sequence

from dso_branch.data.source import Source
from dso_branch.errors import Failure, UserError
from dso_branch.evaluation.solving import load_native_code
from dso_branch.evaluation.statistics import FEWEST_FOR_PROOF
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.runs import Run
from dso_branch.runtime.progress import duration, log
from dso_branch.settings.schema import Settings
from dso_branch.tuning.first_solves import first_solves
from dso_branch.tuning.journal import Heat, read_heats
from dso_branch.tuning.track import Track
from dso_branch.workers import core_count, open_pool

_WEIGHTS = {"parameters": 30, "collection": 30, "search": 4, "practice": 0, "tuning": 36}
"""Of the time that the smallest final check leaves. A stage that does not run, or ends early, passes its part on."""
_WITH_PRACTICE = {"parameters": 30, "collection": 16, "search": 2, "practice": 34, "tuning": 18}
FEWEST_PRACTISED, _PROPOSING = 8, 10.0
"""Practice needs room for so many models. Before any has run, each is taken to last a whole solve and so long."""
_CHECK_SHARE = 0.6
"""A budget of which the smallest final check would take more has no room to find anything."""
_OVERRUN = 0.1
_STARTING = 20.0


def needed(solve_seconds: float, workers: int, rows: int = 2) -> float:
    """The least budget that can prove a gain. A case of the final check costs as much as `rows` default solves."""
    return _STARTING + solve_seconds * (1 + FEWEST_FOR_PROOF * rows / workers / _CHECK_SHARE)


class Budget:
    """Without `settings.budget`, it gives each stage the time that the stage's own setting names."""

    def __init__(self, run: Run, settings: Settings, started: float, stages: Sequence[str]) -> None:
        """`started` is when this command began. What a stopped one spent on the same job counts too."""
        self.run, self.settings, self.total = run, settings, settings.budget
        self.stages = [stage for stage in stages if stage != "parameters" or settings.tune.scip]
        plan = run.get("plan") or {}
        # A tuning of a finished run is a job of its own.
        before = plan["after"] if plan.get("stages") == self.stages else run.get("seconds", 0.0)
        self.deadline = started + (self.total or math.inf) - (run.get("seconds", 0.0) - before)
        self.plan = {"budget": self.total, "stages": self.stages, "after": before}
        if self.total:
            self.plan = plan if all(plan.get(key) == value for key, value in self.plan.items()) else self.plan
            run.note(plan=self.plan)

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def solve_seconds(self) -> float:
        """Of SCIP's default; 0 without a budget."""
        return float(self.run.get("first_solves")["seconds"]) if self.total else 0.0

    @property
    def first_heats(self) -> list[Heat]:
        return read_heats(self.run.folder / self.run.get("first_solves")["folder"]) if self.total else []

    def measure(self, sources: Sequence[Source]) -> None:
        """Time SCIP's default and show the plan, or refuse a budget that could prove nothing."""
        if not self.total or "tuning" in self.plan:
            return
        if not (known := self.run.get("first_solves")) or known["cut_short"]:
            self.run.begin("first solves")
            self.run.note(first_solves=self._timed(sources))
        known = self.run.get("first_solves")
        begun = any(stage in self.plan for stage in self.stages)
        if not begun and (
            known["cut_short"] or self._needed(known["seconds"]) - known["seconds"] > self.left + _STARTING
        ):
            raise self._refusal()
        room = self.left - self._check_seconds()
        shares = {stage: self._share(stage, self.stages) for stage in self.stages}
        parts = [f"{stage} {duration(max(room, 0) * share)}" for stage, share in shares.items() if share]
        log.info(
            "SCIP takes about %.3g s on a model. Plan for the %s that are left: %s, final check %s or more.",
            *(known["seconds"], duration(max(self.left, 0)), ", ".join(parts), duration(self._check_seconds())),
        )

    def seconds(self, stage: str, otherwise: float) -> float:
        """For a stage that begins now. Races keep their own clock, so after a resume they get the same again."""
        if not self.total:
            return otherwise
        if stage not in self.plan or stage == "collection":
            check = self._check_seconds()
            own = max(self.left - check, 0) * self._share(stage, self.stages[self.stages.index(stage) :])
            self.plan[stage] = max(self.left if stage == "tuning" else own, 1.0)
            self.run.save()
        return float(self.plan[stage])

    def check_limit(self, rows: int, workers: int) -> float | None:
        """For each solve of a final check that begins now, and the same after a resume. None without a budget.

        It keeps the job within `_OVERRUN` if every solve hits it, unless that would stop solves of the usual length.
        """
        if not self.total:
            return None
        if "check_limit" not in self.plan:
            spare = _OVERRUN * self.total
            fewest_cases = (self.left + spare) / math.ceil(FEWEST_FOR_PROOF * rows / workers)
            last_case = spare / math.ceil(rows / workers)
            self.plan["check_limit"] = max(min(fewest_cases, last_case), 2 * self.solve_seconds + _STARTING)
            self.run.save()
        return float(self.plan["check_limit"])

    def can_practise(self, seconds: float) -> bool:
        race = self.run.get("collected_under")
        workers = self.run.get("first_solves")["workers"] if self.total else self.settings.jobs or core_count()
        each = _PROPOSING + (race["seconds_after"] if race else self.solve_seconds)
        return bool(seconds * workers >= FEWEST_PRACTISED * each)

    def _share(self, stage: str, among: Sequence[str]) -> float:
        part = _WITH_PRACTICE["practice"] / sum(_WITH_PRACTICE[each] for each in self.stages)
        practising = "practice" in self.stages and self.can_practise(part * ((self.total or 0) - self._check_seconds()))
        weights = _WITH_PRACTICE if practising else _WEIGHTS
        return weights[stage] / (sum(weights[each] for each in among) or 1)

    @property
    def _rows(self) -> int:
        """A rule with parameters has three rows. Together they should be as quick as the default, except at a limit."""
        return (2 if self.settings.objective == "time" else 4) if self.settings.tune.scip else 3

    def _needed(self, solve_seconds: float) -> float:
        return needed(solve_seconds, self.run.get("first_solves")["workers"], self._rows)

    def _check_seconds(self) -> float:
        workers, race = self.run.get("first_solves")["workers"], self.run.get("parameter_race")
        case = self.solve_seconds + 3 * race["seconds_after"] if race else self._rows * self.solve_seconds
        return float(FEWEST_FOR_PROOF * case / workers)

    def _timed(self, sources: Sequence[Source]) -> dict[str, object]:
        own = self.settings.tune
        load_native_code()
        with open_pool(self.settings.jobs, self.settings.ray) as pool:
            affordable = max(self.left, _STARTING) / (needed(1, len(pool), self._rows) - _STARTING)
            limit = min(1.5 * affordable, own.time_limit or math.inf)
            folder = f"tuning/first-solves-{duration(self.total or 0)}"
            track = Track(self.run.folder / folder, case_stream(sources, "valid", 0.0, own.size), pool, affordable / 2)
            solves = [heat.solves[0] for heat in first_solves(track, limit, 4)]
        if not solves:
            raise Failure("SCIP crashed on each of the first models. Try them with `dso-branch solve`.")
        found = where_time_goes(solves)
        users = min(own.time_limit or math.inf, float(self.settings.scip.get("limits/time", math.inf)))
        stopped = sum(solve.outcome.status == "timelimit" for solve in solves)
        cut_short = limit < users and 2 * stopped > len(solves)
        return found | {
            "folder": folder,
            "workers": len(pool),
            "limit": limit,
            "cut_short": cut_short,
            "users_limit": users if users < math.inf else None,
        }

    def _refusal(self) -> UserError:
        known, folder = self.run.get("first_solves"), shlex.quote(str(self.run.folder))
        assert self.total
        seconds = (known["users_limit"] or 3 * known["limit"]) if known["cut_short"] else known["seconds"]
        enough = duration(self.total - self.left + 1.25 * self._needed(seconds))
        how = f"`dso-branch train --resume {folder} --budget {enough}`"
        if self.run.get("kind") != "training" or "collection" not in self.stages:
            how = f"--out {folder} --budget {enough} in the same command"
        text = f"A budget of {duration(self.total)} is too short to prove a gain: "
        if not known["cut_short"]:
            return UserError(f"{text}SCIP takes about {seconds:.3g} s on a model. Go on with {how}.")
        return UserError(
            f"{text}SCIP had not finished after {known['limit']:.3g} s. Go on with {how}, which is enough for "
            f"solves of up to {seconds:.3g} s. Or aim at the gap, in a new run with "
            f"--objective gap --time-limit {known['limit'] / 3:.2g}."
        )
