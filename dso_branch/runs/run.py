"""A run folder: its summary, its settings and the policy in use."""

import itertools
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dso_branch.data.source import Source, located
from dso_branch.errors import Paused, UserError
from dso_branch.evaluation.stored_solves import versions
from dso_branch.formula.expression import Formula
from dso_branch.instances.families import FAMILIES
from dso_branch.runs import policy
from dso_branch.runs.policy import Policy
from dso_branch.runs.summary import Summary
from dso_branch.runtime import own_features, storage
from dso_branch.runtime.text import read_text
from dso_branch.settings.loading import (
    CONFIG_FILE,
    PAPERS,
    Layer,
    file_layer,
    load_settings,
    save_settings,
    stacked,
)
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import Given, rule_path
from dso_branch.tuning.schedule import Schedule

SUMMARY_FILE = "summary.json"
"""Its format version also vouches for the folder's text and CSV files."""

Result = dict[str, Any]
StepResult = TypeVar("StepResult", bound=BaseModel)


class Run:
    """The only reader and writer of the summary. Whoever changes a run holds its folder's lock."""

    def __init__(self, folder: Path, summary: Summary) -> None:
        self.folder = folder
        self.summary = summary
        self.is_upgraded = bool((summary.model_extra or {}).pop("upgraded", False))
        summary.run = str(folder)
        self._working_since: float | None = None

    @classmethod
    def new(cls, folder: Path, kind: str, instances: Sequence[str], **entries: Any) -> "Run":
        instances = list(dict.fromkeys(instances))
        about = {"kind": kind, "instances": instances, "paths": [*map(located, instances)], "versions": versions()}
        return cls(folder, Summary.model_validate(about | entries))

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not cls.is_at(folder):
            raise UserError(f"{folder} is not a run folder: it has no {SUMMARY_FILE}. Check the path.")
        run = cls(folder, storage.read_record(folder / SUMMARY_FILE, "run", Summary))
        run.refresh()
        return run

    @classmethod
    def of(cls, given: Given) -> "Run | None":
        """The run that a rule was given by, if it was."""
        path = None if isinstance(given, Formula) else rule_path(given)
        return cls.open(path) if path and cls.is_at(path) and (path / CONFIG_FILE).is_file() else None

    @staticmethod
    def is_at(folder: Path | None) -> bool:
        return folder is not None and (folder / SUMMARY_FILE).is_file()

    def refresh(self) -> None:
        """The summary lags behind a promotion that was killed. It has to do where a user's feature is not loaded."""
        with suppress(UserError):
            if in_use := self.policy(with_memory=False):
                self.summary.show(in_use)

    def result(self) -> Result:
        """What the job returns, and `--json` prints."""
        return self.summary.model_dump(mode="json")

    def result_of(self, kind: type[StepResult]) -> StepResult:
        """Of a step. It is empty if the step has not run."""
        try:
            return kind.model_validate(self.summary.model_dump(include=set(kind.model_fields)))
        except ValidationError:
            raise storage.damaged(self.folder / SUMMARY_FILE) from None

    def note(self, result: BaseModel) -> None:
        for name, value in result.model_dump(mode="json").items():
            setattr(self.summary, name, value)

    @property
    def seconds(self) -> float:
        """The time worked so far, by all commands: the clock of its schedule."""
        return self.summary.seconds if self._working_since is None else time.monotonic() - self._working_since

    def save(self, unless_within: float = 0.0) -> None:
        if self.seconds - self.summary.seconds >= unless_within:
            self.summary.seconds = self.seconds
            storage.write_document(self.folder / SUMMARY_FILE, "run", self.result())

    @property
    def config(self) -> Layer:
        """The settings of the job that made it."""
        return file_layer(self.folder / CONFIG_FILE)

    @property
    def current_config(self) -> Layer:
        last_tune = self.summary.last_tune
        return stacked(self.config, last_tune.settings if last_tune else {})

    @property
    def current_paths(self) -> list[str]:
        return (self.summary.last_tune or self.summary).paths

    def settings(self, *layers: Layer) -> Settings:
        return load_settings(None, self.config, *layers)

    def save_config(self, settings: Settings, sources: Sequence[Source]) -> None:
        """That of an earlier release is kept beside it, since it may have settings that are gone."""
        if self.is_upgraded and not (copy := self.folder / f"earlier-{CONFIG_FILE}").exists():
            storage.write_text(copy, read_text(self.folder / CONFIG_FILE))
        save_settings(settings, self.folder / CONFIG_FILE, [source.settings for source in sources])

    def policy(self, with_memory: bool = True) -> Policy | None:
        """The one in use."""
        if not (self.folder / RULE_FILE).is_file():
            return None
        in_use = policy.read(self.folder, self.folder / RULE_FILE, with_memory)
        if in_use.check or in_use.replaces:
            return in_use
        # A rule's file that names neither, as an earlier release's does, takes those that the summary has for it.
        check = self.summary.check if policy.is_check_of(in_use.rule, self.summary.check) else None
        return replace(in_use, check=check, replaces=getattr(self.summary, "replaced", None))

    def promote(self, new: Policy) -> None:
        policy.promote(self.folder, new, self.policy())
        self.summary.show(new)

    def offer(self, rule: Rule) -> None:
        """The best so far. One that has a verdict stays until the next has, since solves may be using it."""
        if not self.has_checked_rule:
            self.promote(Policy(rule))

    @property
    def has_checked_rule(self) -> bool:
        in_use = self.policy(with_memory=False)
        return bool(in_use and in_use.rule.origin.verdict)

    def note_command(self, command: str | None) -> None:
        """The rule's origin lists the commands that made it."""
        if command and command not in self.summary.commands:
            self.summary.commands.append(command)

    def again(self, budget: str = "") -> str:
        """The command that goes on with it."""
        folder = shlex.quote(str(self.folder))
        flags = (f" --budget {budget}" if budget else "") + own_features.flags()
        if self.summary.last_tune:
            return f"dso-branch tune ... --out {folder}{flags}"
        return f"dso-branch train --resume {folder}{flags}"

    @contextmanager
    def working(self, started: float) -> Iterator[bool]:
        """Keeps `status` and `seconds` true to how the block ends. Yields whether the last command failed."""
        summary = self.summary
        failed = summary.status == "failed"
        self._working_since = started - summary.seconds
        summary.status = "running"
        summary.error = None
        summary.plan = summary.plan or Schedule(began=summary.seconds)
        self.save()
        try:
            yield failed
            summary.status = "done"
            self.save()
        except Paused:
            summary.status = "paused"
            self.save()
        except BaseException as error:
            summary.status = "paused"
            if not isinstance(error, KeyboardInterrupt):
                summary.status = "failed"
                summary.error = str(error) or repr(error)
            with suppress(OSError):  # the disk may be full
                self.save()
            raise
        finally:
            self._working_since = None

    def hands_on(self, instances: Sequence[str], sections: tuple[str, ...], against_defaults: bool = False) -> Layer:
        """Its current settings. To other models they carry over only from one folder to another.

        `against_defaults` leaves out the papers' settings where a family, and not the user, brought them in.
        """
        paths = [located(instance) for instance in instances]
        has_families = any(path in FAMILIES for path in self.current_paths)
        if not set(paths) <= set(self.current_paths):
            if has_families or any(path in FAMILIES for path in paths):
                return {}
            sections = tuple(section for section in sections if section != "collect.")
        config = self.current_config
        if seconds := self.config.get("tune.seconds"):  # like a budget, another time was for that one command
            config["tune.seconds"] = seconds
        if against_defaults and has_families and not config.get("tune.scip"):
            config = {name: value for name, value in config.items() if (name, value) not in PAPERS.items()}
        return {name: value for name, value in config.items() if name.startswith(sections)}


def new_folder(out: Path | None, name: str) -> Path:
    """`out` if it is empty or not there, or else a new folder under logs/."""
    if out is None:
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in itertools.count():
            with suppress(FileExistsError):
                (path := Path("logs", f"{stem}-{number}" if number else stem)).mkdir(parents=True)
                return path
    assert out is not None
    if out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        again = f", or go on with `dso-branch train --resume {out}`" if Run.is_at(out) else ""
        raise UserError(f"{out} already exists and is not an empty folder. Choose another --out{again}.")
    out.mkdir(parents=True, exist_ok=True)
    return out
