"""Tells in one native pass whether an LP or MPS file is plain: it passes every check, and its body needs no mend.

Mending and checking a file take several times as long as SCIP takes to read it, and a plain one is spared them. So in
doubt a file is not plain, which costs only time.
"""

import re
from functools import cache

from dso_branch.instances.reading import dialects, mps_spellings
from dso_branch.instances.reading.plain import lp, mps
from dso_branch.runtime.text import decoded

_START = 2**16
"""Bytes, which tell the format."""
_SCANS = {"lp": lp.notices, "mps": mps.notices}
_GLPK_CONSTANT, _PULP_SENSE = (
    re.compile(comment.pattern.encode(), comment.flags) for comment in (dialects.GLPK_CONSTANT, dialects.PULP_SENSE)
)


def for_scip(data: bytes, name: str) -> tuple[str, list[bytes | memoryview], list[str]] | None:
    """The format of a plain file, the pieces of the text to give SCIP, and the notices. A large text is not copied."""
    if b"\r" in data or not data.isascii():
        data = decoded(data)[0].encode()
    start = data[:_START].decode("latin-1")
    kind = dialects.format_of(start) or ""
    if kind not in _SCANS:
        return None
    says_more = _GLPK_CONSTANT.search(data) if kind == "lp" else _PULP_SENSE.search(data, _START // 2)
    if says_more or (notices := _SCANS[kind](data, name)) is None:
        return None
    if kind == "mps":
        start = mps_spellings.as_free(dialects.mended_mps(start, name))
    return kind, [start.encode("latin-1"), memoryview(data)[_START:]], notices


@cache
def load_all() -> None:
    """Compiles or loads its native code."""
    for scan in _SCANS.values():
        scan(b"", "")
