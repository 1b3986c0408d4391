"""A rule as a user's own solves get it: by its verdict, with its run's latest memory, and recorded if they ask."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pyscipopt

from dso_branch.errors import NewerFormat, UserError
from dso_branch.formula.expression import Formula
from dso_branch.records import store
from dso_branch.records.recorder import Recorder
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import plugin
from dso_branch.solver.advice import for_user
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import Given, rule_path


@dataclass(frozen=True)
class Use:
    rule: Rule
    run: Path | None = None
    recorder: Recorder | None = None

    @classmethod
    def of(cls, rule: Rule, given: Given, force: bool, safeguard: bool, record: bool) -> "Use":
        path = None if isinstance(given, Formula) else rule_path(given)
        run = path and (
            path.absolute() if path.is_dir() else path.absolute().parent if path.name == RULE_FILE else None
        )
        if record and not run:
            raise UserError(f"Solves are recorded in a run, and {given} is none. Give the folder that has {RULE_FILE}.")
        rule = for_user(rule, given, force, safeguard)
        return cls(rule, run, Recorder(run, rule) if record and run else None)

    def attach(self, model: pyscipopt.Model, keep: Collection[str], watched: bool) -> plugin.Handle:
        rule = self.rule
        try:
            if self.run and rule.uses_memory:
                rule = replace(rule, memory=store.current_memory(self.run, rule.memory))
        except NewerFormat as error:
            notice_once(f"{error} The rule goes on with the memory that it was checked with.")
        return plugin.attach_for_user(model, rule, keep, watched)

    def __call__(self, model: pyscipopt.Model, keep: Collection[str]) -> plugin.Handle:
        """For a model that the user's program solves."""
        handle = self.attach(model, keep, watched=False)
        if self.recorder:
            self.recorder.watch(model, handle)
        return handle
