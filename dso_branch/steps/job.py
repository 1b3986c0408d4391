"""One `train` or `tune`: a table of steps, carried out on a schedule. A finished step is not done again."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

from dso_branch import upgrade
from dso_branch.data.source import Source, splits_of
from dso_branch.errors import Failure, UserError
from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.solving import load_native_code
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.runs.run import Run
from dso_branch.runtime.progress import counted, duration, listed, log, telling
from dso_branch.settings.schema import Settings
from dso_branch.solver.memory.solves import MEMORY_FILE
from dso_branch.solver.rule import HINTS, Rule, Safeguard
from dso_branch.solver.rule_files import memory_in
from dso_branch.tuning import schedule, timing
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Runner
from dso_branch.workers import core_count, open_pool
from dso_branch.workers.pool import Pool

Steps = Mapping[str, Callable[["Job"], None]]
"""In the order of `schedule.WEIGHTS`. Each reads the summary, and leaves its result there."""

_TITLES = {
    "memory": "solving the latest models for the memory",
    "parameters": "racing SCIP's parameters",
    "collection": "collecting samples",
    "search": "searching for formulas",
    "practice": "practising in SCIP",
    "tuning": "racing the best rules",
    "safeguard": "fitting the safeguard",
    "check": "the final check",
}
NEXT_MEMORY = f"next-{MEMORY_FILE}"
"""Of a renewal, during which solves go on with the rule in use."""
_TIMING_SHARE, _SAVED_EVERY = 0.06, 5.0


class Job:
    def __init__(
        self, run: Run, settings: Settings, sources: Sequence[Source], contenders: Callable[[], list[Rule]]
    ) -> None:
        """`contenders` gives the rules that the race of rules begins with, the best first, as far as they are known."""
        self.run, self.summary, self.settings, self.sources = run, run.summary, settings, sources
        self._contenders, self.objective = contenders, OBJECTIVES[settings.objective]
        self.memory_file = run.folder / (NEXT_MEMORY if run.summary.renewal == "open" else MEMORY_FILE)
        self.memory = memory_in(run.folder, self.memory_file) if self.memory_file.exists() else None
        self.limit = settings.users_time_limit or math.inf
        self.cases = case_stream(sources, "valid", settings.tune.size)
        self.step, self.best = "", Rule()
        self._pools = ExitStack()
        self._pool: Pool | None = None
        if run.is_upgraded:
            self._take_over_solves()

    def contenders(self) -> list[Rule]:
        return [replace(rule, memory=self.memory) for rule in self._contenders()]

    def rule(self, definition: Mapping[str, Any]) -> Rule:
        return replace(Rule.from_definition(definition), memory=self.memory)

    @property
    def schedule(self) -> schedule.Schedule:
        assert self.summary.plan
        return self.summary.plan

    @property
    def left(self) -> float:
        """The seconds that the step still has."""
        return self.schedule.step_left(self.step, self.run.seconds)

    @property
    def allotted(self) -> float:
        return self.schedule.given[self.step][1]

    @property
    def pool(self) -> Pool:
        """Steps that follow each other share their workers."""
        if self._pool is None:
            load_native_code()
            self._pool = self._pools.enter_context(open_pool(self.settings.jobs, self.settings.ray))
        return self._pool

    def release_workers(self) -> None:
        self._pools.close()
        self._pool = None

    @cached_property
    def history(self) -> History:
        return History(self.run.folder / "history", case_keys(self.cases))

    def runner(self) -> Runner:
        return Runner(self.history, self.cases, self.pool, lambda: self.left, lambda: self.run.save(_SAVED_EVERY))

    def raced(self, rule: Rule) -> Rule:
        """As it is raced. What its safeguard knew of other parameters or models no longer holds."""
        limit = None if self.settings.objective == "time" else self.settings.users_time_limit
        return replace(rule, memory=self.memory, safeguard=rule.safeguard and Safeguard(tuned_time_limit=limit))

    def carry_out(self, steps: Steps, changed: bool) -> None:
        """Within `run.working`. Unless the job has `changed`, a stopped one goes on by the plan that it had."""
        self.summary.splits = splits_of(self.sources) or self.summary.splits
        ahead = [*steps][next((at for at, step in enumerate(steps) if step not in self.summary.finished), len(steps)) :]
        with self._pools, telling(self._progress):
            if ahead and (changed or ahead[0] not in self.schedule.planned):
                self._plan(ahead)
            for step in (step for step in ahead if step not in self.summary.finished):
                if step in self.schedule.planned:
                    seconds, self.step = self.schedule.begin(step, self.run.seconds), step
                    self.summary.stage, self.best = step, self.contenders()[0]
                    self.run.save()
                    log.info("%s%s.", self._title(), f", for up to {duration(max(self.left, 0))}" * bool(seconds))
                    steps[step](self)
                self.summary.finished = [*dict.fromkeys([*self.summary.finished, step])]

    def _plan(self, steps: list[str]) -> None:
        plan, settings = self.schedule, self.settings
        plan.budget, self.summary.stage, self.step = settings.budget, "first solves", ""
        self.run.save()
        workers = len(self.pool) if settings.budget else settings.jobs or core_count()
        plan.solve_seconds = self._time_solves(workers, steps) if settings.budget else 0.0
        plan.divide(self.run.seconds, steps, settings, len(self.sources), workers)
        known = f"SCIP takes about {plan.solve_seconds:.3g} s on a model. " * bool(plan.solve_seconds)
        parts = ", ".join(f"{_TITLES[step]} {duration(seconds)}" for step, seconds in plan.planned.items() if seconds)
        log.info("%sPlan: %s.%s", known, parts, " A step that ends early passes its time on." * bool(plan.budget))

    def _time_solves(self, workers: int, steps: list[str]) -> float:
        """Refuses a budget in which not even quick models could prove a gain, unless most of the job is done."""
        settings, left = self.settings, self.schedule.left(self.run.seconds)
        if not {"parameters", "collection", "tuning"} & {*steps} and self.summary.first_solves:
            return float(self.summary.first_solves["seconds"])
        longest = schedule.longest_solve(left, workers, settings)
        if settings.objective != "time" and longest >= self.limit:
            longest = math.inf  # the race could not use a capped solve
        runner = replace(self.runner(), left=lambda: self.schedule.left(self.run.seconds) + 10)
        solves = timing.time_solves(runner, self.raced(Rule()), longest, self.limit, _TIMING_SHARE * left)
        if not solves and self.history.of(self.raced(Rule())):
            raise Failure("SCIP crashed on each of the first models. Try them with `dso-branch solve`.")
        self.summary.first_solves, seconds = where_time_goes(solves), timing.mean_seconds(solves, self.limit)
        if seconds is not None:
            return seconds
        assert settings.budget
        guess = min(3 * longest, self.limit)
        enough = duration(self.run.seconds - self.schedule.began + schedule.enough_budget(guess, workers, settings))
        raise UserError(
            f"A budget of {duration(settings.budget)} is too short to prove a gain: SCIP finished none of "
            f"{counted(len(solves), 'model')}, in up to {longest:.3g} s. Go on with `{self.run.again(enough)}`, which "
            f"is enough for solves of {guess:.3g} s. Or aim at the gap, in a new run with --objective gap "
            f"--time-limit {longest / 3:.2g}."
        )

    def _title(self) -> str:
        steps = [*self.schedule.planned]
        return f"Step {steps.index(self.step) + 1} of {len(steps)}, {_TITLES[self.step]}"

    def _progress(self) -> str:
        left = f"about {duration(self.schedule.left(self.run.seconds))} left in all"
        if not self.step:
            return f"Timing SCIP on a few models; {left}" if self.schedule.budget else ""
        best = (self.best.formula, listed(self.best.parameters), *(HINTS[hint] for hint in self.best.hints))
        parts = (textwrap.shorten(str(part), 90) for part in best if part)
        return f"{self._title()}; {left}. Best so far: {' with '.join(parts) or 'the default'}"

    def _take_over_solves(self) -> None:
        """Those of a race that an earlier release had not finished. Their machine is not known."""
        if self.settings.scip == self.run.settings().scip and not self.history.batches:
            for old in (old for folder in self.run.folder.glob("tuning/*") for old in upgrade.batches(folder)):
                if old["instance"] == self.cases(old["case"]).instance.name:
                    self.history.adopt(old)
