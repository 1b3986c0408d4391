"""Code that runs as soon as a call into C has returned. SCIP has no callback for the end of a solve."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any


def on_return_to(frame: FrameType, action: Callable[[], None]) -> None:
    """`frame` is waiting in this thread. Its next instruction is traced, so a debugger is held off until then."""
    tracer, own, by_opcode = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes

    def returned(*event: Any) -> Any:
        frame.f_trace, frame.f_trace_opcodes = own, by_opcode
        sys.settrace(tracer)
        action()
        return own

    frame.f_trace, frame.f_trace_opcodes = returned, True
    sys.settrace(lambda *event: None)
