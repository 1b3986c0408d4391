"""Mends or refuses the text of a model file wherever SCIP's reader would silently take it for another model."""

import codecs
import re
from typing import Literal

from dso_branch.errors import UserError
from dso_branch.runtime.progress import notice_once

Format = Literal["lp", "mps", "cip"]

_MPS_START = re.compile(rb"^[ \t]*ROWS\s+[NLGE]\s|^ROWS\s+COLUMNS\b", re.M | re.I)
_MPS_END = re.compile(rb"^[ \t]*ENDATA\b", re.M | re.I)
_MPS_SENSE = re.compile(rb"^OBJSEN", re.M | re.I)
_MPS_SENSE_COMMENT = re.compile(rb"^\*[ \t]*SENSE:[ \t]*Max", re.M | re.I)
_MPS_ROWS = re.compile(rb"^(?=ROWS\b)", re.M | re.I)
_MPS_ROW_SECTION = re.compile(rb"^(?:ROWS|USERCUTS|LAZYCONS)\b.*\n((?:[ \t*].*\n|\n)*+)", re.M)
_MPS_LONE_WORD = re.compile(rb"^[ \t]+\S+[ \t]*$", re.M)

_LP_SENSE = re.compile(
    rb"(?:\s|\\[^\n]*)*+(m(?:ax|in)(?:imi[sz]e|imum)?|subject\s+to|such\s+that|s\.?t\.?)(?=\s)", re.I
)
_LP_END = re.compile(rb"(?:^|[ \t])end[ \t]*(?:\\[^\n]*)?$", re.M | re.I)
_LP_SOLVE = re.compile(rb"^[ \t]*m(?:ax|in)[a-z]*[ \t]*:[^;]{0,100000};", re.M | re.I)

_CIP_START = re.compile(rb"STATISTICS\n")
_CIP_END = re.compile(rb"^END\b", re.M)

_INDEXED_NAME = re.compile(rb"(?<![^\s:+\-*^<>=\[])(?![0-9.])(?:[^\s:+\-*^<>=\[\]\\]++(?:\[[^\s\[\]\\]*+\])++)++")
"""A name with brackets, such as `x[0,-1]`. The brackets of a quadratic term never follow a name directly."""
_RESERVED = re.compile(rb"[:+\-*^<>=\[\]]")
_ESCAPE = re.compile(r"~~([0-9A-F]{2})")


def mended(data: bytes, name: str) -> tuple[Format, bytes]:
    """The format, told from the content, and the text to give SCIP. `name` is the file's, for messages."""
    data = _as_plain_text(data, name)
    if _CIP_START.match(data):
        if not _CIP_END.search(data):
            raise UserError(f"{name} looks cut off: it has no END line. Copy or save it again.")
        return "cip", data
    if _MPS_START.search(data) and not _LP_SENSE.match(data):
        return "mps", _mended_mps(data, name)
    if sense := _LP_SENSE.match(data):
        return "lp", _mended_lp(data, sense, name)
    if _LP_SOLVE.search(data):
        raise UserError(f"{name} is in lp_solve's own LP dialect, which SCIP cannot read. Save it as MPS.")
    raise UserError(
        f"{name} holds no model: an LP file starts with Minimize or Maximize, and an MPS file has a ROWS section. "
        "Save the model in one of those formats."
    )


def starts_like_a_model(start: bytes) -> bool:
    """From the first megabytes of a file."""
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").replace(b"\r", b"\n")
    archive = start[257:262] == b"ustar"
    return not archive and bool(_CIP_START.match(text) or _LP_SENSE.match(text) or _MPS_START.search(text))


def user_name(name: str) -> str:
    """A variable's name as the user's file has it."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), name)


def _as_plain_text(data: bytes, name: str) -> bytes:
    """With no byte-order mark, no UTF-16 and Unix line ends. Other bytes can only be in names, and stay."""
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if marked or b"\0" in data[:2]:
        try:
            data = data.decode("utf-16" if marked else "utf-16-le" if data[0] else "utf-16-be").encode()
        except UnicodeDecodeError:
            raise UserError(f"{name} is not text, or is cut off. Save it again as UTF-8.") from None
    if b"\0" in data:
        raise UserError(f"{name} is not text: it has zero bytes. Save it again as UTF-8.")
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _mended_lp(data: bytes, sense: re.Match[bytes], name: str) -> bytes:
    if not _LP_END.search(data, sense.end()):
        raise UserError(f"{name} looks cut off: it has no End line. Copy or save it again.")
    body = data[sense.end() :]
    if b"[" in body:
        body = _INDEXED_NAME.sub(lambda found: _RESERVED.sub(lambda sign: b"~~%02X" % sign[0][0], found[0]), body)
    # SCIP passes over everything before the first keyword that it knows, a British "Maximise" included.
    return data[: sense.start(1)] + sense[1].replace(b"ise", b"ize").replace(b"ISE", b"IZE") + body.rstrip() + b"\n"


def _mended_mps(data: bytes, name: str) -> bytes:
    if not _MPS_END.search(data):
        raise UserError(f"{name} looks cut off: it has no ENDATA line. Copy or save it again.")
    for section in _MPS_ROW_SECTION.finditer(data):
        if lone := _MPS_LONE_WORD.search(data, *section.span(1)):  # SCIP's reader would crash
            line = data.count(b"\n", 0, lone.start()) + 1
            raise UserError(f"Line {line} of {name} is no row. Give it a type (N, L, G or E), a space and a name.")
    if _MPS_SENSE_COMMENT.search(data) and not _MPS_SENSE.search(data):
        notice_once(f"{name}: maximising, as its *SENSE comment says. SCIP alone would minimise.")
        return _MPS_ROWS.sub(b"OBJSENSE\n    MAX\n", data, count=1)
    return data
