"""A run folder as jobs see it: its summary, its settings and its rule."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dso_branch.data.pooling import Chosen
from dso_branch.data.source import Source, located, splits_of
from dso_branch.errors import Paused, UserError
from dso_branch.evaluation.comparison import versions
from dso_branch.formula.expression import Formula
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.settings.loading import CONFIG_FILE, PAPERS, SCIP_DEFAULTS, Layer, file_layer, save_settings
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import Given, load_rule, rule_path

SUMMARY_FILE = "summary.json"
"""Its format version also vouches for the folder's text and CSV files."""
RULE_NAME = "rule"
"""In a final check."""

Result = dict[str, Any]

_OF_THE_RULE = ("rule", "deployment", "check", "verdict", "recommended", "advice", "practice", "tuning", "test")


class Run:
    """The only reader and writer of the summary. Whoever changes a run holds its folder's lock."""

    def __init__(self, folder: Path, entries: Result) -> None:
        self.folder, self._entries = folder, entries | {"run": str(folder)}
        self._working_since: float | None = None

    @classmethod
    def new(cls, folder: Path, kind: str, instances: Sequence[str], **entries: Any) -> "Run":
        instances = list(dict.fromkeys(instances))
        about = {"kind": kind, "instances": instances, "paths": [*map(located, instances)], "versions": versions()}
        return cls(folder, {"run": str(folder)} | about | entries)

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not cls.is_at(folder):
            raise UserError(f"{folder} is not a run folder: it has no {SUMMARY_FILE}. Check the path.")
        entries = storage.read_document(folder / SUMMARY_FILE, "run")
        if not isinstance(entries.get("instances"), list) or not isinstance(entries.get("status"), str):
            raise UserError(f"{folder / SUMMARY_FILE} is damaged. Restore it, or train again.")
        return cls(folder, entries)

    @classmethod
    def of(cls, given: Given) -> "Run | None":
        """The run that a rule was given by, if it was."""
        path = None if isinstance(given, Formula) else rule_path(given)
        return cls.open(path) if path and cls.is_at(path) and (path / CONFIG_FILE).is_file() else None

    @staticmethod
    def is_at(folder: Path | None) -> bool:
        return folder is not None and (folder / SUMMARY_FILE).is_file()

    def get(self, name: str, default: Any = None) -> Any:
        return self._entries.get(name, default)

    def note(self, **entries: Any) -> None:
        self._entries |= entries

    def result(self) -> Result:
        """What the job returns, and `--json` prints."""
        return dict(self._entries)

    def save(self) -> None:
        """With the time worked so far, which a budget must know however the command ends."""
        if (since := self._working_since) is not None:
            self._working_since = time.monotonic()
            self.note(seconds=self.get("seconds", 0.0) + self._working_since - since)
        storage.write_document(self.folder / SUMMARY_FILE, "run", self._entries)

    @property
    def paths(self) -> list[str]:
        """Its families and folders, as they are found from anywhere."""
        return list(self.get("paths", []))

    @property
    def chosen_samples(self) -> Chosen | None:
        return self.get("chosen_samples")

    @property
    def practised(self) -> list[str]:
        """The formulas that did best in its practice, the best first."""
        return [entry["formula"] for entry in (self.get("practice") or {}).get("formulas", ())]

    @property
    def checked(self) -> dict[str, Any] | None:
        """The rule's figures in the final check."""
        return next((row for row in (self.get("check") or {}).get("policies", ()) if row["name"] == RULE_NAME), None)

    @property
    def has_verdict(self) -> bool:
        return "verdict" in self._entries

    @property
    def config(self) -> Layer:
        return file_layer(self.folder / CONFIG_FILE)

    def save_config(self, settings: Settings, sources: Sequence[Source]) -> None:
        save_settings(settings, self.folder / CONFIG_FILE, [source.settings for source in sources])

    def remember_splits(self, sources: Sequence[Source]) -> None:
        if splits := splits_of(sources):
            self.note(splits=splits)

    def save_rule(self, rule: Rule) -> None:
        """A tuned rule that this replaces has a copy in its tuning's folder, and the user is told."""
        path = self.folder / RULE_FILE
        with suppress(UserError):
            if (old := load_rule(path)).origin.tuned_on and not rule.origin.tuned_on:
                copies = (copy for copy in self.folder.glob(f"tuning/*/{RULE_FILE}") if load_rule(copy) == old)
                log.warning("The earlier, tuned rule is kept in %s.", next(copies, self.folder / "tuning"))
        rule.save(path)

    def note_command(self, command: str | None) -> None:
        """The rule's origin lists the commands that made it."""
        if command and command not in (commands := self.get("commands") or []):
            self.note(commands=[*commands, command])

    def forget(self, *names: str) -> None:
        """Without names, all that is said of a finished rule, which a further search outdates."""
        for name in names or _OF_THE_RULE:
            self._entries.pop(name, None)

    def begin(self, stage: str) -> None:
        self.note(stage=stage)
        self.save()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keeps `status` and `seconds` true to how the block ends."""
        self._working_since = time.monotonic()
        self.forget("error")
        self.note(status="running")
        self.save()
        try:
            yield
            self.note(status="done")
            self.save()
        except Paused:
            self.note(status="paused")
            self.save()
        except BaseException as error:
            paused = isinstance(error, KeyboardInterrupt)
            self.note(**{"status": "paused"} if paused else {"status": "failed", "error": str(error) or repr(error)})
            with suppress(OSError):  # the disk may be full
                self.save()
            raise
        finally:
            self._working_since = None

    def hands_on(self, instances: Sequence[str], sections: tuple[str, ...], against_defaults: bool = False) -> Layer:
        """Its settings, for what it was trained on. From one folder to another, only its SCIP parameters carry.

        `against_defaults` leaves out the papers' settings where a family, and not the user, brought them in.
        """
        own, paths = self.config, [*map(located, instances)]
        if (baseline := self.get("baseline")) is not None:
            own = {name: value for name, value in own.items() if not name.startswith("scip.")}
            own |= SCIP_DEFAULTS | {f"scip.{name}": value for name, value in baseline.items()}
        elif against_defaults and not all(map(os.path.isabs, self.paths)):
            own = {name: value for name, value in own.items() if (name, value) not in PAPERS.items()}
        if not set(paths) <= set(self.paths):
            sections = ("scip.",) if all(map(os.path.isabs, [*self.paths, *paths])) else ()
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
