"""Tells in one native pass whether an LP or MPS file is plain: SCIP reads it rightly, with nothing to mend or to say.

Mending and checking a file take several times as long as SCIP takes to read it, and a plain one is spared them. So in
doubt a file is not plain, which costs only time.
"""

import re
from functools import cache

from dso_branch.instances import dialects, mps_spellings
from dso_branch.instances.plain import lp, mps
from dso_branch.runtime.text import decoded

_START = 2**16
"""Bytes, which tell the format."""
_SCANS = {"lp": lp.is_plain, "mps": mps.is_plain}
_TELLING_COMMENTS = {
    kind: re.compile(comment.pattern.encode(), comment.flags)
    for kind, comment in (("lp", dialects.GLPK_CONSTANT), ("mps", dialects.PULP_SENSE))
}


def for_scip(data: bytes) -> tuple[str, list[bytes | memoryview]] | None:
    """The format of a plain file, and the pieces of the text to give SCIP. A large text is never copied."""
    if b"\r" in data or not data.isascii():
        data = decoded(data)[0].encode()
    start = data[:_START].decode("latin-1")
    kind = dialects.format_of(start) or ""
    if kind not in _SCANS or _TELLING_COMMENTS[kind].search(data) or not _SCANS[kind](data):
        return None
    if kind == "mps":
        start = mps_spellings.as_free(start)
    return kind, [start.encode("latin-1"), memoryview(data)[_START:]]


@cache
def load_all() -> None:
    """Compiles or loads its native code."""
    for scan in _SCANS.values():
        scan(b"")
