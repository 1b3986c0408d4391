"""`compile`: fills the cache of the native code that solves need."""

import time
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.solving import load_native_code
from dso_branch.native import callbacks


def compile_all() -> dict[str, Any]:
    started = time.monotonic()
    load_native_code()
    if None in (folders := callbacks.folders_in_use()):
        raise UserError(
            f"Cannot write to {callbacks.folders()[0]}. Set NUMBA_CACHE_DIR to a folder that can be written."
        )
    return {"folders": sorted(map(str, folders)), "seconds": time.monotonic() - started}
