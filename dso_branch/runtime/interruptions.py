"""Ctrl-C, SIGTERM and a time limit all stop a job by an exception in the main thread, which a loop may put off."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from dso_branch.errors import Paused, UserError

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """SIGTERM, as a batch scheduler sends it before it kills."""

    seen = False
    """typer turns every KeyboardInterrupt into the same exit code."""

    def __init__(self) -> None:
        Terminated.seen = True


@contextmanager
def raising(number: int, error: type[BaseException]) -> Iterator[None]:
    def handler(*frame: object) -> None:
        raise error

    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def pausing_after(seconds: float | None) -> Iterator[None]:
    if seconds is None:
        yield
        return
    if not hasattr(signal, "SIGALRM"):
        raise UserError("--pause-seconds needs Linux or macOS. Use --pause-after.")
    with raising(signal.SIGALRM, Paused):
        signal.setitimer(signal.ITIMER_REAL, seconds, 20)  # again, should a callback swallow the first
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def put_off() -> Iterator[Callable[[], bool]]:
    """Yields a test for whether a signal has come. It acts when the block ends, or at once if it comes twice."""
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: handler for number in _SIGNALS if in_main and callable(handler := signal.getsignal(number))}
    waiting: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        if number in waiting and number == signal.SIGINT:
            handlers[number](number, frame)
        waiting.append(number)

    for number in handlers:
        signal.signal(number, note)
    try:
        yield lambda: bool(waiting)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number in waiting:
        handlers[number](number, None)
