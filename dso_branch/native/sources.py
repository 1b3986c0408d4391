"""The key of compiled code. Numba's own notices edits to a function's file, but not to those of its callees."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (dso_branch[\w.]*) import (\([^)]*\)|.*)", re.M)


def digest(function: Callable[..., Any]) -> str:
    """Of its file, and of all that this imports with top-level `from dso_branch… import …`."""
    return _digest(Path(function.__code__.co_filename))


@cache
def _digest(file: Path) -> str:
    files = [file]
    for known in files:
        files += [other for other in _read(known)[1] if other not in files]
    return hashlib.sha256("".join(_read(known)[0] for known in files).encode()).hexdigest()[:12]


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    text, imported = file.read_text("utf-8"), list[Path]()
    for module, names in _IMPORT.findall(text):
        base = _ROOT.joinpath(*module.split("."))
        inside = ("__init__", *re.findall(r"\w+", names)) if base.is_dir() else ()
        imported += [base.with_suffix(".py"), *(base / f"{name}.py" for name in inside)]
    return text, [each for each in imported if each.is_file()]
