"""The errors that are told in one line, and help with misspelt names."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class UserError(ValueError):
    """Bad input. The message is one line that names the cause and the next step."""


class NewerFormat(UserError):
    """A file of a later release. It is not damaged, so it must be neither passed over nor made again."""


class FeatureError(UserError):
    """A user's own code has failed. The message goes on with its traceback."""


class Failure(RuntimeError):
    """A job could not be finished, through no mistake in the input. The message is one line, as for `UserError`."""


class Paused(BaseException):
    """A run has reached the limit at which it was asked to pause. Like Ctrl-C, it is no error."""


def quoted(value: object) -> str:
    """A value from a user's file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def require_extra(package: str, what: str) -> None:
    if find_spec(package) is None:
        raise UserError(f"{what} needs {package}. Run `pip install {package}`.")


def require_whole(what: str, package: str = "torch") -> None:
    """Before any work, for a job that needs a package of the whole install."""
    if find_spec(package) is None:
        raise lacking(what, package)


def lacking(what: str, package: str) -> UserError:
    return UserError(
        f"{what} needs {package}, which an install for solving only lacks. Run `pip install .` in dso-branch's folder."
    )


def unknown(kind: str, name: str, valid: Iterable[str], see: str = "") -> UserError:
    """An error for a `name` that is not among `valid`. `see` says where long lists of names are found."""
    names = {known.lower(): known for known in valid}
    nearest = difflib.get_close_matches(name[:100].lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name[:100]!r}.{hint} {see or 'Choose from: ' + ', '.join(names.values()) + '.'}")
