"""Run folders as jobs see them: making one, its summary, and the rule and settings that it hands on."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dso_branch.errors import Paused, UserError
from dso_branch.formula.expression import Formula
from dso_branch.instances.sources import is_family
from dso_branch.runtime import storage
from dso_branch.settings.loading import CONFIG_FILE, Layer, file_layer, load_settings
from dso_branch.solver.rule import Rule, load_rule, rule_path

FORMAT_VERSION = 1
"""Of summary.json, which also vouches for the folder's text and CSV files."""
SUMMARY_FILE = "summary.json"
SHORT_HASH = 12

Given = Formula | str | os.PathLike[str]
"""A rule as a user names it."""
Summary = dict[str, Any]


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
        again = f", or go on with `dso-branch train --resume {out}`" if (out / SUMMARY_FILE).is_file() else ""
        raise UserError(f"{out} already exists and is not an empty folder. Choose another --out{again}.")
    out.mkdir(parents=True, exist_ok=True)
    return out


def read_summary(run: Path) -> Summary:
    if not (run / SUMMARY_FILE).is_file():
        raise UserError(f"{run} is not a run folder: it has no {SUMMARY_FILE}. Check the path.")
    summary = storage.read_document(run / SUMMARY_FILE, "run", FORMAT_VERSION)
    if not isinstance(summary.get("instances"), list) or not isinstance(summary.get("status"), str):
        raise UserError(f"{run / SUMMARY_FILE} is damaged. Restore it, or train again.")
    return summary | {"run": str(run)}


def write_summary(run: Path, summary: Summary) -> None:
    storage.write_document(run / SUMMARY_FILE, "run", FORMAT_VERSION, summary)


def note_command(summary: Summary, command: str | None) -> None:
    """The rule's origin lists the commands that made it."""
    if command and command not in summary.get("commands", []):
        summary["commands"] = [*summary.get("commands", []), command]


@contextmanager
def working_on(run: Path, summary: Summary) -> Iterator[None]:
    """Keeps the summary's `status` and `seconds` true to how the block ends. The caller holds the folder's lock."""
    started = time.monotonic()
    summary.pop("error", None)
    summary["status"] = "running"
    write_summary(run, summary)
    try:
        yield
        summary["status"] = "done"
    except Paused:
        summary["status"] = "paused"
    except BaseException as error:
        paused = isinstance(error, KeyboardInterrupt)
        summary |= {"status": "paused"} if paused else {"status": "failed", "error": str(error) or repr(error)}
        with suppress(OSError):  # the disk may be full
            write_summary(run, summary)
        raise
    finally:
        summary["seconds"] = summary.get("seconds", 0.0) + time.monotonic() - started
    write_summary(run, summary)


def folder_of(given: Given) -> Path | None:
    """The run folder that a rule was given by, if it was."""
    path = None if isinstance(given, Formula) else rule_path(given)
    return path if path and (path / SUMMARY_FILE).is_file() and (path / CONFIG_FILE).is_file() else None


def inherited(run: Path | None, instances: Sequence[str], sections: tuple[str, ...] = ("collect.", "scip.")) -> Layer:
    """A run's settings, for what it was trained on. From one folder to another, only its SCIP parameters carry."""
    if run is None:
        return {}
    trained_on, own = read_summary(run).get("paths", []), file_layer(run / CONFIG_FILE)
    if not {located(instance) for instance in instances} <= set(trained_on):
        all_files = all(map(os.path.isabs, [*trained_on, *map(located, instances)]))
        sections = ("scip.",) if all_files else ()
    return {name: value for name, value in own.items() if name.startswith(sections)}


def located(instance: str) -> str:
    """A family's name, or a path that does not depend on the current folder."""
    return instance if is_family(instance) else str(Path(instance).resolve())


def deployed(given: Given, layers: Sequence[Layer]) -> Rule:
    """The rule as it says itself, but for what the layers set of its deployment and its candidates."""
    rule, settings = load_rule(given), load_settings(None, *layers)
    changes = settings.rule.model_dump(exclude_unset=True)
    if "candidates" in settings.collect.model_fields_set:
        changes["candidates"] = settings.collect.candidates
    return replace(rule, **changes)
