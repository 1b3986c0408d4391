"""Progress bars and notices. Both go to standard error, which leaves standard output to results."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

log = logging.getLogger("dso_branch")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)

FIRST_LINE, BETWEEN_LINES = 0.5, 20.0
"""Seconds of silence after which a line is logged."""

_given: set[str] = set()
_tellers: list[Callable[[], str]] = []
"""Each says what is going on, the outermost first."""
_beating = threading.Lock()


class Notices(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not garble each other."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage())


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def listed(parameters: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in parameters.items())


def duration(seconds: float) -> str:
    """As `--budget` takes it, rounded up."""
    if seconds < 180:
        return f"{math.ceil(seconds)}s"
    return f"{math.ceil(seconds / 60)}m" if seconds <= 3 * 3600 else f"{math.ceil(seconds / 3600)}h"


def notice_once(message: str) -> None:
    """For what a job comes across again and again, such as a file's quirk."""
    if message not in _given:
        _given.add(message)
        log.warning("%s", message)


def forget_notices() -> None:
    _given.clear()


@contextmanager
def notices_held_back() -> Iterator[None]:
    """Until the block ends."""
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    log.addFilter(hold)
    try:
        yield
    finally:
        log.removeFilter(hold)
        for record in held:
            log.handle(record)


@contextmanager
def signs_of_life() -> Iterator[None]:
    """Around a job: a line whenever it has been silent for long. A program that has set up no logging sees them too."""
    if not _beating.acquire(blocking=False):
        yield
        return
    over, started, said = threading.Event(), time.monotonic(), list[float]()

    def note(record: logging.LogRecord) -> bool:
        said[:] = [time.monotonic()]
        return True

    def beat() -> None:
        while not over.wait(FIRST_LINE / 2):
            tellers, now = list(_tellers), time.monotonic()
            if now - max([started, *said]) > (FIRST_LINE if tellers and not said else BETWEEN_LINES):
                lines = [line for tell in tellers if (line := tell())]
                if lines or not tellers:
                    log.info("%s.", ". ".join(lines) or f"Still working, after {duration(now - started)}")

    handler, level = Notices(), log.level
    if not log.hasHandlers():
        log.addHandler(handler)
        log.setLevel(level or logging.INFO)
    log.addFilter(note)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        log.removeFilter(note)
        log.removeHandler(handler)
        log.setLevel(level)
        _beating.release()


@contextmanager
def telling(what: Callable[[], str]) -> Iterator[None]:
    """Gives the signs of life a sentence. Another thread asks for it."""
    _tellers.append(what)
    try:
        with signs_of_life():
            yield
    finally:
        _tellers.remove(what)


@contextmanager
def progress_bar(title: str, total: int, transient: bool = False) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, note)`. Where standard error is not a terminal, a line is logged now and then instead."""
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()]
    columns.append(TextColumn("{task.fields[note]}", markup=False))
    bar = Progress(*columns, console=console, refresh_per_second=2, transient=transient)
    task, drawn = bar.add_task(title, total=total, note=""), console.is_terminal

    def line() -> str:
        done, note = bar.tasks[0].completed, bar.tasks[0].fields["note"]
        return "" if drawn else f"{title}: {done} of {total}" + f" ({note})" * bool(note)

    with telling(line), bar if drawn else nullcontext():
        yield lambda done, note: bar.update(task, completed=done, note=note)
