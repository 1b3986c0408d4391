"""The `dso-branch` command: its entry point, and how failures become exit codes.

Each command imports what it needs when it runs, so that `--help` is quick and only searching loads torch.
"""

import errno
import logging
import os
import shlex
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from dso_branch.cli import data, rules, runs
from dso_branch.errors import Failure, FeatureError, UserError, lacking
from dso_branch.runtime.interruptions import Terminated, raising
from dso_branch.runtime.progress import Notices, console, forget_notices, log

_COMMANDS: list[Callable[..., None]] = [
    *(runs.profile, runs.train, rules.solve, rules.evaluate, runs.tune, runs.report, rules.export, rules.test),
    *(runs.sweep, runs.status, runs.restore, rules.compile_, data.collect, data.import_, data.generate, data.features),
]

app = typer.Typer(
    help="Discover one-line branching formulas that make SCIP faster on your kind of problem.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in _COMMANDS:
    app.command(_command.__name__.rstrip("_"))(_command)


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exits with 0, 2 for a user's mistake, 3 for no solution, 130 after Ctrl-C, 143 after SIGTERM, or else 1."""
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    log.handlers, log.propagate = [Notices()], False
    log.setLevel(logging.INFO)
    forget_notices()
    # Torch's threads spin while they wait, which makes an iteration ten times as slow when another job has a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    Terminated.seen = False
    try:
        with raising(signal.SIGTERM, Terminated):
            line = shlex.join(["dso-branch", *arguments])
            code = app(arguments, prog_name="dso-branch", standalone_mode=False, obj=line) or 0
    except FeatureError as error:
        console.print(f"Error: {error}")
        code = 2
    except UserError as error:
        _fail(2, str(error))
    except Failure as error:
        _fail(1, str(error))
    except ModuleNotFoundError as error:
        _fail(2, str(lacking(f"`{arguments[0]}`", str(error.name).partition(".")[0])))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            where = f" at {error.filename}" if error.filename else ""
            _fail(1, f"Out of disk space{where}. Finished work is kept: make room, then run again or resume.")
        if "No usable temporary directory" in str(error):
            _fail(
                2, "Reading a model needs a temporary folder. Set TMPDIR to one that can be written, such as /dev/shm."
            )
        if error.filename is None:
            raise
        _fail(2, f"Cannot use {error.filename}: {error.strerror}. Check the path and its permissions.")
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except Exception as error:
        if getattr(error, "exit_code", None) != 2:  # typer does not export the class of its usage errors
            raise
        _fail(2, f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?"))  # type: ignore[attr-defined]
    if code == 130:
        console.print("Stopped. Finished work is kept.")
    sys.exit(143 if Terminated.seen else code)


def _fail(code: int, message: str) -> NoReturn:
    console.print("Error: " + " ".join(message.splitlines()))
    sys.exit(code)
