"""Respells the MPS text of other tools where SCIP's reader would refuse it, or take it for another model.

Every line keeps its number, so that messages fit the user's file.
"""

import re
from functools import cache

from dso_branch.errors import UserError
from dso_branch.instances.reading.dialects import escaped, pattern

_HEADER = pattern(r"^[ \t]*(ROWS|COLUMNS|RHS|RANGES|BOUNDS|ENDATA)[ \t]*$")
_FIRST_SECTION = pattern(r"^(?:NAME|OBJSEN\w*|OBJNAME|ROWS)(?=\s)")
_LINES = r"((?:[ \t*].*\n|\n)*+)"
_ROW = pattern(r"^[ \t]+[NLGE][ \t]+(\S+)")
_DOLLAR_ENTRY = pattern(r"^[ \t]+(\$\S+)[ \t]+(\S+)[ \t]+[-+.\d]")
_DOLLAR_WORD = pattern(r"(?<!\S)\$\S+")
_DOLLAR_LINE = pattern(r"^[ \t]*\$.*")
_QSECTION = pattern(rf"^QSECTION\b[ \t]*(\S*).*\n{_LINES}")
_FIRST_ROW = pattern(r"^(ROWS\b.*\n(?:[ \t]*\n|\*.*\n)*+)[ \t]+")
_COLUMN = pattern(r"^[ \t]+(\S+)")
_VALUE = pattern(r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|inf\w*)")
_VALUE_OPTIONAL = ("FR", "MI", "PL", "BV", "SC")


def respelled(text: str, name: str) -> str:
    text = _HEADER.sub(lambda found: found[1].upper(), text)
    if (first := _FIRST_SECTION.search(text)) and first.start():  # a title
        text = "\n" * text.count("\n", 0, first.start()) + text[first.start() :]
    if "$" in text:
        text = _dollars_as_meant(text)
    text = _section("BOUNDS").sub(lambda found: found[1] + _with_set_names(found[2], text), text)
    return _QSECTION.sub(lambda found: _quadratic_objective(found, text, name), text)


def as_free(text: str) -> str:
    """SCIP guesses the format line by line, until one cannot be of the fixed format. So the first is made such."""
    return _FIRST_ROW.sub(lambda found: found[1] + " " * 12, text, count=1)


def _section(name: str) -> re.Pattern[str]:
    return pattern(rf"^({name}\b.*\n){_LINES}")


def _lines_of(name: str, text: str) -> str:
    return found[2] if (found := _section(name).search(text)) else ""


def _dollars_as_meant(text: str) -> str:
    """A word with a leading $ starts a comment, unless it is declared as a row or stands as a column with an entry."""
    rows = set(_ROW.findall(_lines_of("ROWS", text)))
    names = rows | {column for column, row in _DOLLAR_ENTRY.findall(_lines_of("COLUMNS", text)) if row in rows}
    text = _DOLLAR_WORD.sub(lambda word: escaped("$") + word[0][1:] if word[0] in names else word[0], text)
    return _DOLLAR_LINE.sub("", text)


def _with_set_names(lines: str, text: str) -> str:
    """SCIP would take the column's name for that of a set of bounds, and read only the first set."""
    split = [(line, [] if line.startswith("*") else line.partition(" $")[0].split()) for line in lines.split("\n")]

    @cache
    def columns() -> set[str]:
        return set(_COLUMN.findall(_lines_of("COLUMNS", text)))

    def lacks_one(fields: list[str]) -> bool:
        if len(fields) != 3 or not _VALUE.fullmatch(fields[2]):
            return len(fields) == 2
        # Where the value may be left out, a last field such as 1 may also be a column's name.
        return fields[0].upper() not in _VALUE_OPTIONAL or fields[2] not in columns()

    if not any(lacks_one(fields) for _, fields in split):
        return lines
    first = next((fields[1] for _, fields in split if len(fields) > 2 and not lacks_one(fields)), "BND")
    return "\n".join(" ".join(["", own[0], first, *own[1:]]) if lacks_one(own) else line for line, own in split)


def _quadratic_objective(section: re.Match[str], text: str, name: str) -> str:
    """It has one triangle of the matrix, as QUADOBJ has."""
    objective = pattern(r"^[ \t]+N[ \t]+(\S+)").search(text)
    pairs = {tuple(line.split()[:2]) for line in section[2].splitlines() if line.strip() and line[0] != "*"}
    if section[1] not in ("", objective and objective[1]):
        raise UserError(f"{name} has a QSECTION for the row {section[1]}, which SCIP cannot read. Write a QCMATRIX.")
    if any(len(set(pair)) == 2 and pair[::-1] in pairs for pair in pairs):
        raise UserError(f"{name} has both triangles in its QSECTION, which solvers read differently. Write a QMATRIX.")
    return "QUADOBJ\n" + section[2]
