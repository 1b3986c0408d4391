"""The `dso-branch` command: its entry point, and how failures become exit codes."""

import logging
import sys
from typing import NoReturn

import typer

from dso_branch.cli.commands import app
from dso_branch.errors import UserError
from dso_branch.progress import console, log


class _Notices(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not garble each other."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage())


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exits with 0, with 2 for a user's mistake, with 130 after Ctrl-C, and otherwise with 1."""
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.INFO)
    try:
        code = app(arguments, prog_name="dso-branch", standalone_mode=False) or 0
    except UserError as error:
        _fail(2, str(error))
    except OSError as error:
        if error.filename is None:
            raise
        _fail(2, f"Cannot use {error.filename}: {error.strerror}. Check the path, its permissions and the free space.")
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except Exception as error:
        if getattr(error, "exit_code", None) != 2:  # typer does not export the class of its usage errors
            raise
        _fail(2, f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?"))  # type: ignore[attr-defined]
    if code == 130:
        console.print("Stopped. Finished work is kept.")
    sys.exit(code)


def _fail(code: int, message: str) -> NoReturn:
    console.print("Error: " + " ".join(message.splitlines()))
    sys.exit(code)
