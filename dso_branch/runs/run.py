"""A run folder as jobs see it: its summary, its settings and its rule."""

import itertools
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dso_branch.data.source import Source, located
from dso_branch.errors import Paused, UserError
from dso_branch.evaluation.comparison import versions
from dso_branch.formula.expression import Formula
from dso_branch.runs.summary import Summary
from dso_branch.runtime import own_features, storage
from dso_branch.runtime.progress import log
from dso_branch.runtime.text import read_text
from dso_branch.settings.loading import (
    CONFIG_FILE,
    PAPERS,
    SCIP_DEFAULTS,
    Layer,
    file_layer,
    load_settings,
    save_settings,
)
from dso_branch.settings.schema import Settings
from dso_branch.solver.memory.solves import MEMORY_FILE
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import Given, load_rule, rule_path
from dso_branch.tuning.schedule import Schedule

SUMMARY_FILE = "summary.json"
"""Its format version also vouches for the folder's text and CSV files."""
EARLIER_RULES = "earlier-rules"
RULE_NAME = "rule"
"""In a final check."""

Result = dict[str, Any]


class Run:
    """The only reader and writer of the summary. Whoever changes a run holds its folder's lock."""

    def __init__(self, folder: Path, summary: Summary) -> None:
        self.folder, self.summary = folder, summary
        summary.run, self.is_upgraded = str(folder), bool((summary.model_extra or {}).pop("upgraded", False))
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
        return cls(folder, storage.read_record(folder / SUMMARY_FILE, "run", Summary))

    @classmethod
    def of(cls, given: Given) -> "Run | None":
        """The run that a rule was given by, if it was."""
        path = None if isinstance(given, Formula) else rule_path(given)
        return cls.open(path) if path and cls.is_at(path) and (path / CONFIG_FILE).is_file() else None

    @staticmethod
    def is_at(folder: Path | None) -> bool:
        return folder is not None and (folder / SUMMARY_FILE).is_file()

    def result(self) -> Result:
        """What the job returns, and `--json` prints."""
        return self.summary.model_dump(mode="json")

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
        return file_layer(self.folder / CONFIG_FILE)

    def settings(self, *layers: Layer) -> Settings:
        return load_settings(None, self.config, *layers)

    def save_config(self, settings: Settings, sources: Sequence[Source]) -> None:
        """That of an earlier release is kept beside it, since it may have settings that are gone."""
        if self.is_upgraded and not (copy := self.folder / f"earlier-{CONFIG_FILE}").exists():
            storage.write_text(copy, read_text(self.folder / CONFIG_FILE))
        save_settings(settings, self.folder / CONFIG_FILE, [source.settings for source in sources])

    def offer_rule(self, rule: Rule) -> None:
        """The best so far. One that has a verdict stays until the next has, since solves may be using it."""
        if self.summary.verdict is None:
            self.save_rule(rule)

    def save_rule(self, rule: Rule) -> None:
        """A checked rule that this replaces is kept. The memory comes first, so no solve finds a rule without it."""
        path = self.folder / RULE_FILE
        with suppress(UserError):
            old = load_rule(path)
            if old.origin.verdict and (old.key, old.origin.advice) != (rule.key, rule.origin.advice):
                storage.write_text(copy := self.folder / EARLIER_RULES / f"{old.key[:8]}.json", read_text(path))
                if old.memory:
                    old.memory.save(copy.with_suffix(".npz"))
                self.summary.replaced = copy.name
                log.info("The earlier rule is kept in %s, and `dso-branch restore` brings it back.", copy)
        if rule.memory:
            rule.memory.save(self.folder / MEMORY_FILE)
        rule.save(path)

    def note_command(self, command: str | None) -> None:
        """The rule's origin lists the commands that made it."""
        if command and command not in self.summary.commands:
            self.summary.commands.append(command)

    def again(self, budget: str = "") -> str:
        """The command that goes on with it."""
        folder, more = shlex.quote(str(self.folder)), f" --budget {budget}" * bool(budget) + own_features.flags()
        tuning = self.summary.kind != "training" or self.summary.inputs
        return f"dso-branch tune ... --out {folder}{more}" if tuning else f"dso-branch train --resume {folder}{more}"

    @contextmanager
    def working(self, started: float) -> Iterator[bool]:
        """Keeps `status` and `seconds` true to how the block ends. Yields whether the last command failed."""
        summary, failed = self.summary, self.summary.status == "failed"
        self._working_since, summary.error, summary.status = started - summary.seconds, None, "running"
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
            paused = isinstance(error, KeyboardInterrupt)
            summary.status, summary.error = ("paused", None) if paused else ("failed", str(error) or repr(error))
            with suppress(OSError):  # the disk may be full
                self.save()
            raise
        finally:
            self._working_since = None

    def hands_on(self, instances: Sequence[str], sections: tuple[str, ...], against_defaults: bool = False) -> Layer:
        """Its settings, for what it was trained on. From one folder to another, only its SCIP parameters carry.

        `against_defaults` leaves out the papers' settings where a family, and not the user, brought them in.
        """
        own, paths, own_paths = self.config, [*map(located, instances)], self.summary.paths
        if (baseline := self.summary.baseline) is not None:
            own = {name: value for name, value in own.items() if not name.startswith("scip.")}
            own |= SCIP_DEFAULTS | {f"scip.{name}": value for name, value in baseline.items()}
        elif against_defaults and not all(map(os.path.isabs, own_paths)):
            own = {name: value for name, value in own.items() if (name, value) not in PAPERS.items()}
        if not set(paths) <= set(own_paths):
            sections = ("scip.",) if all(map(os.path.isabs, [*own_paths, *paths])) else ()
        return {name: value for name, value in own.items() if name.startswith(sections)}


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
