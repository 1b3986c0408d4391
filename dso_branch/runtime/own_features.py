"""The Python functions that a user has made features, and their way to the workers."""

import hashlib
import importlib
import io
import linecache
import marshal
import pickle
import re
import runpy
import shlex
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from dso_branch.errors import FeatureError, UserError

OWN: dict[str, Callable[..., Any]] = {}
"""By the feature's name."""
FILES: list[Path] = []
"""Those that `--features` has run."""

_MACHINERY = (runpy.__file__, "<frozen runpy>")


def load_file(path: Path) -> None:
    """Runs it, as an import would, with its folder among those that Python imports from."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give --features the Python file that defines your features.")
    before = dict(OWN)
    sys.path.append(str(path.resolve().parent))
    try:
        runpy.run_path(str(path))
    except UserError:
        raise
    except Exception as error:
        raise failure(f"{path} failed while it was loaded.", error) from error
    if before == OWN:
        raise UserError(f"{path} defines no feature. Put @dso_branch.feature above each function that is one.")
    FILES.append(path)


def flags() -> str:
    """What a command that we suggest needs at its end, to know the same features."""
    return "".join(f" --features {shlex.quote(str(path))}" for path in FILES)


def failure(heading: str, error: BaseException) -> FeatureError:
    """With the traceback as text, which outlives the process. The caller's own frame is left out."""
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack[1:] if frame.filename not in _MACHINERY]
    return FeatureError(f"{heading}\n{''.join(told.format()).rstrip()}")


def packed() -> bytes:
    """For `run_with`. A function from a script or a notebook goes with its code and the values that it names."""
    if not OWN:
        return b""
    try:
        _Sender(sent := io.BytesIO()).dump(OWN)
    except Exception as error:
        raise _unsendable(error) from error
    return sent.getvalue()


class _Sender(cloudpickle.Pickler):
    """Code keeps its file's name and text, for tracebacks: cloudpickle drops the one, and a notebook has no other."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            return _received, (marshal.dumps(thing), linecache.getlines(thing.co_filename))
        if isinstance(thing, ModuleType) and type(thing) is not ModuleType:  # such as our own package
            return importlib.import_module, (thing.__name__,)
        if hasattr(type(thing), "cache_info") and thing.__module__ in ("__main__", "<run_path>"):
            return _cached, (thing.__wrapped__, thing.cache_parameters())  # it would go by a name that no worker has
        return super().reducer_override(thing)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _received(marshalled: bytes, lines: list[str]) -> Any:
    code = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


def run_with(features: bytes, function: Callable[..., Any], *arguments: Any) -> Any:
    """In a worker."""
    if features:
        OWN.update(_unpacked(features))
    return function(*arguments)


@lru_cache(maxsize=1)
def _unpacked(features: bytes) -> dict[str, Callable[..., Any]]:
    try:
        return pickle.loads(features)
    except Exception as error:
        raise _unsendable(error) from error


def _unsendable(error: Exception) -> UserError:
    return UserError(
        f"Your features cannot be sent to the workers: {error}. Let each function make such a thing itself, or "
        "define it in a module that the workers can import."
    )


def digests(names: Iterable[str]) -> dict[str, str]:
    """Of those among `names` that are the user's. What was stored under another digest is not reused."""
    found = {}
    for name in sorted(OWN.keys() & set(names)):
        try:
            _Describer(described := io.BytesIO(), OWN[name].__module__).dump(OWN[name])
        except Exception as error:
            raise _unsendable(error) from error
        found[name] = hashlib.sha256(described.getvalue()).hexdigest()[:12]
    return found


_PYTHONS_OWN = re.compile(r"_.*_|_abc_impl")


class _Describer(_Sender):
    """Writes what a function does, and not where it stands: its code, and the values and functions that it names."""

    def __init__(self, file: io.BytesIO, module: str) -> None:
        super().__init__(file)
        self.module, self.met = module, set[int]()

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, set | frozenset):  # their order differs from process to process
            return sorted(map(repr, thing))
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if (torch := sys.modules.get("torch")) and torch.is_tensor(thing):  # torch's own pickles hold addresses
            return [thing.detach().cpu().tolist()]
        if not isinstance(thing, FunctionType | type):
            return None
        if thing.__module__ != self.module or id(thing) in self.met:
            return thing.__module__, thing.__qualname__
        self.met.add(id(thing))
        if isinstance(thing, type):
            owns = (own for name, own in vars(thing).items() if callable(own) or not _PYTHONS_OWN.fullmatch(name))
            return [*thing.__bases__, *owns]
        named = [thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                named.append(cell.cell_contents)
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, named


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]
