"""Tells a model file's format from its text, and makes the mends on which a model's hash rests.

Stored splits and keys depend on that hash, so any further mend goes into lp_spellings.py or mps_spellings.py.
"""

import re

from dso_branch.errors import UserError
from dso_branch.runtime.progress import notice_once


def pattern(text: str) -> re.Pattern[str]:
    """As SCIP's readers see text: by lines, in any letter case, with ASCII blanks and digits only."""
    return re.compile(text, re.M | re.I | re.A)


_MPS_START = pattern(r"^[ \t]*ROWS\b.*\n(?:[ \t]*\n|\*.*\n)*+(?:[ \t]*[NLGE]\s|COLUMNS\b)")
_MPS_END = pattern(r"^[ \t]*ENDATA\b")
_MPS_SENSE = pattern(r"^OBJSEN")
_MPS_SENSE_FIRST = pattern(r"\A((?:[ \t]*\n|\*.*\n)*+)(OBJSEN.*\n(?:[ \t*].*\n|\n)*+)(NAME\b.*\n)")
PULP_SENSE = pattern(r"\*(?<=^\*)[ \t]*SENSE:[ \t]*Max")
"""A pattern that begins with a character, and not with ^, is far quicker to search for."""
_MPS_ROWS = pattern(r"^(?=ROWS\b)")

SENSE = r"m(?:ax|in)(?:imi[sz]e|imum)?"
NUMBER = r"(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?"
GLPK_CONSTANT = pattern(rf"\\(?<=^\\)\* constant term = ([-+]?{NUMBER}) \*\\")
SUBJECT = r"subject\s+to|such\s+that|s\.?t\.?"
_LP_SENSE = pattern(rf"(?:\s|\\.*)*+({SENSE}|{SUBJECT})(?=[\s\\])")
_LP_TITLED = pattern(rf"(?:(?![ \t]*(?:{SUBJECT})\s).*+\n)+?[ \t]*({SENSE})(?=[ \t]*(?:$|\\)|[ \t]+(?:[-+\d]|\S+:))")
_LP_END = pattern(r"^(?:[^\\\n]*[ \t])?end[ \t]*(?:\\.*)?$")
_LP_SOLVE = pattern(r"^[ \t]*m(?:ax|in)[a-z]*[ \t]*:[^;]{0,100000};")

_CIP_START = re.compile(r"(?:\s|#.*)*+STATISTICS[ \t]*\n")
_CIP_END = re.compile(r"^END\b", re.M)

_INDEXED_NAME = pattern(r"(?<![^\s:+\-*^<>=\[])(?![0-9.])(?:[^\s:+\-*^<>=\[\]\\]++(?:\[[^\s\[\]\\]*+\])++)++")
"""A name with brackets, such as `x[0,-1]`. The brackets of a quadratic term never follow a name directly."""
_RESERVED = re.compile(r"[:+\-*^<>=\[\]]")
_ESCAPE = re.compile(r"~~([0-9A-F]{2})")


def format_of(text: str) -> str | None:
    """The start of a file is enough."""
    if _CIP_START.match(text):
        return "cip"
    if _LP_SENSE.match(text):
        return "lp"
    return "mps" if _MPS_START.search(text) else "lp" if _LP_TITLED.match(text) else None


def mended(text: str, name: str) -> tuple[str, str]:
    """The format, and the text to give SCIP. `name` is the file's, for messages."""
    if "\0" in text:
        raise UserError(f"{name} is not text: it has zero bytes. Save it again as UTF-8.")
    if (kind := format_of(text)) is None:
        if _LP_SOLVE.search(text):
            raise UserError(f"{name} is in lp_solve's own LP dialect, which SCIP cannot read. Save it as MPS.")
        raise UserError(
            f"{name} holds no model: an LP file starts with Minimize or Maximize, an MPS file has a ROWS section, and "
            "a CIP file starts with STATISTICS. Save the model in one of those formats."
        )
    end, word = {"cip": (_CIP_END, "END"), "lp": (_LP_END, "End"), "mps": (_MPS_END, "ENDATA")}[kind]
    if not end.search(text):
        raise UserError(f"{name} looks cut off: it has no {word} line. Copy or save it again.")
    return kind, _mended_lp(text) if kind == "lp" else mended_mps(text, name) if kind == "mps" else text


def refusal(text: str, at: int, name: str, cause: str) -> UserError:
    line = text.count("\n", 0, at) + 1
    return UserError(f"Line {line} of {name} {cause}.")


def escaped(character: str) -> str:
    return f"~~{ord(character):02X}"


def without_brackets(text: str) -> str:
    """Escapes the innermost brackets of each name."""
    return _INDEXED_NAME.sub(lambda found: _RESERVED.sub(lambda sign: escaped(sign[0]), found[0]), text)


def user_name(name: str) -> str:
    """A variable's name as the user's file has it."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), name)


def _mended_lp(text: str) -> str:
    plain = _LP_SENSE.match(text)
    sense = plain or _LP_TITLED.match(text)
    assert sense
    head, body = text[: sense.start(1)], text[sense.end(1) :]
    if "[" in body:
        body = without_brackets(body)
    # SCIP starts at the first keyword that it knows: "max" in a title would be one, and a British "Maximise" is none.
    keyword = sense[1].replace("ise", "ize").replace("ISE", "IZE")
    return (head if plain else "\n" * head.count("\n")) + keyword + body.rstrip(" \t\n\f\v") + "\n"


def mended_mps(text: str, name: str) -> str:
    if first := _MPS_SENSE_FIRST.match(text):
        return first.expand(r"\1\3\2") + text[first.end() :]
    if PULP_SENSE.search(text) and not _MPS_SENSE.search(text):
        notice_once(f"{name}: maximising, as its *SENSE comment says. SCIP alone would minimise.")
        return _MPS_ROWS.sub("OBJSENSE\n    MAX\n", text, count=1)
    return text
