"""A rule as a user's own solves get it: by its verdict, with its run's latest memory, and recorded if they ask."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyscipopt

from dso_branch.errors import NewerFormat, UserError
from dso_branch.formula.expression import Formula
from dso_branch.instances import saving
from dso_branch.native.python_calls import shielded
from dso_branch.runs import recorded
from dso_branch.runs.recorder import Recorder, Recording, WatchingRecording
from dso_branch.runtime.progress import notice_once
from dso_branch.solver.advice import for_user
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import Given, load_rule, rule_path

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Use:
    rule: Rule
    run: Path | None = None
    recorder: Recorder | None = None
    force: bool = False
    safeguard: bool = True
    saving_in: Path | None = None
    """The folder for the models that pass through an adapter."""

    @classmethod
    def of(cls, rule: Rule, given: Given, force: bool, safeguard: bool, record: bool) -> "Use":
        run = _run_of(given)
        if record and not run:
            raise UserError(f"Solves are recorded in a run, and {given} is none. Give the folder that has {RULE_FILE}.")
        rule = for_user(rule, given, force, safeguard)
        if rule.needs_recording and not record:
            notice_once("This rule gains by the last window's plan. Keep each plan with --record or record=True.")
        return cls(rule, run, Recorder(run, rule) if record and run else None, force, safeguard)

    @classmethod
    def load(cls, given: Given, force: bool, safeguard: bool, record: bool) -> "Use":
        """In a user's program. The rule is read at once, so that a mistake shows where it was made."""
        return cls.of(shielded(lambda: load_rule(given)), given, force, safeguard, record)

    @classmethod
    def in_adapter(cls, given: Given | None, force: bool, safeguard: bool, record: bool, save: Folder | None) -> "Use":
        """Without a rule SCIP's default solves, so that models can be saved before there is one."""
        if given is None and record:
            raise UserError("Solves are recorded in a run. Give its folder as the rule, or leave out `record`.")
        use = cls(Rule(safeguard=None)) if given is None else cls.load(given, force, safeguard, record)
        return replace(use, saving_in=None if save is None else Path(save).absolute())

    def attach_rule(self, model: pyscipopt.Model, keep: Collection[str], watched: bool) -> branching_rule.Handle:
        """`keep` names the parameters and sections that the user sets."""
        rule = self.rule
        try:
            if self.run and rule.uses_memory:
                rule = replace(rule, memory=shielded(partial(recorded.current_memory, self.run, rule.memory)))
        except NewerFormat as error:
            notice_once(f"{error} The rule goes on with the memory that it was checked with.")
        return branching_rule.attach_for_user(model, rule, keep, watched)

    def attach(self, model: pyscipopt.Model) -> branching_rule.Handle:
        """To a model that the user's program solves."""
        handle = self.attach_rule(model, (), watched=False)
        if self.recorder:
            WatchingRecording(self.recorder, handle)
        return handle

    def before_solve(self, model: pyscipopt.Model, keep: Collection[str]) -> branching_rule.Handle:
        """For an adapter, which calls `after_solve` too. The model has the user's options and starts by now."""
        if self.saving_in:
            saving.save(model, self.saving_in)
        handle = self.attach_rule(model, keep, watched=False)
        if self.recorder:
            Recording(self.recorder, handle)
        return handle

    def after_solve(self, handle: branching_rule.Handle) -> None:
        if self.recorder:
            handle.record()

    def current(self) -> "Use":
        """A program may keep an adapter's solver while the run's rule is replaced or withdrawn."""
        if not self.run:
            return self
        try:
            return Use.in_adapter(self.run, self.force, self.safeguard, bool(self.recorder), self.saving_in)
        except UserError as error:
            notice_once(f"{error} The solver goes on with the rule that it was made with.")
            return self


def _run_of(given: Given) -> Path | None:
    """The folder that a rule was given by, or whose rule.json it is."""
    path = None if isinstance(given, Formula) else rule_path(given)
    if path is None:
        return None
    if path.is_dir():
        return path.absolute()
    return path.absolute().parent if path.name == RULE_FILE else None
