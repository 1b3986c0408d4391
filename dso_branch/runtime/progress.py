"""Progress bars and notices. Both go to standard error, which leaves standard output to results."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

log = logging.getLogger("dso_branch")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 20


_given: set[str] = set()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def notice_once(message: str) -> None:
    """For what a job comes across again and again, such as a file's quirk."""
    if message not in _given:
        _given.add(message)
        log.warning("%s", message)


def forget_notices() -> None:
    _given.clear()


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, note)`. Where standard error is not a terminal, a line is logged now and then instead."""
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()]
    columns.append(TextColumn("{task.fields[note]}", markup=False))
    bar = Progress(*columns, console=console, refresh_per_second=2)
    with bar if console.is_terminal else nullcontext():
        task = bar.add_task(title, total=total, note="")
        last_line = time.monotonic()

        def update(done: int, note: str) -> None:
            nonlocal last_line
            bar.update(task, completed=done, note=note)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                log.info("%s: %d/%d %s", title, done, total, note)
                last_line = time.monotonic()

        yield update
