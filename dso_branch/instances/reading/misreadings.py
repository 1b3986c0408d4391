"""Refuses the lines that SCIP's readers take without a word for something that was not meant.

Nothing is parsed here: lines are only held against the shapes that SCIP reads whole.
"""

import re
import unicodedata
from functools import cached_property

import pyscipopt

from dso_branch.errors import UserError, quoted
from dso_branch.instances.reading.dialects import NUMBER, SENSE, pattern, refusal, user_name
from dso_branch.runtime.progress import counted, notice_once

_ODD = re.compile("[\f\v\x85\xa0\xad\u1680\u2000-\u2015\u2028-\u202f\u205f\u2060\u2212\u3000\ufeff]")
"""Spaces and dashes from word processors, which SCIP reads as a part of a name."""

_NUMBER = rf"[-+]?(?:{NUMBER}|inf(?:inity)?)"
_PAIRS = rf"\S++ ++{_NUMBER}(?: ++\S++ ++{_NUMBER})?"
_FIXED_PAIRS = rf".{{11}}  .{{8}}  ++{_NUMBER}(?: {{3,}}?(?<=^.{{39}}).{{8}}  ++{_NUMBER})?"
_MARKER = r" *+\S++ ++'MARKER'.*"
_SIDES = (rf" *+(?:\S++ ++)??{_PAIRS}", _FIXED_PAIRS)
_UNBOUNDED = "(?:FR|MI|PL|BV)"
_ROWS = (r" *+[NLGE] ++\S++", r"(?:[NLGE] | [NLGE]) \S.{0,7}")
_SHAPES = {
    **dict.fromkeys(("ROWS", "USERCUTS", "LAZYCONS"), _ROWS),
    "COLUMNS": (rf" *+\S++ ++{_PAIRS}|{_MARKER}", rf"{_FIXED_PAIRS}|{_MARKER}"),
    "RHS": _SIDES,
    "RANGES": _SIDES,
    "BOUNDS": (
        rf" *+(?:\S\S ++(?:\S++ ++)??\S++ ++{_NUMBER}|(?:{_UNBOUNDED}|SC)(?: ++\S++){{1,2}})",
        rf"{_FIXED_PAIRS}|{_UNBOUNDED} .{{8}}  .{{1,8}}",
    ),
    **dict.fromkeys(("QUADOBJ", "QMATRIX", "QCMATRIX"), (rf" *+\S++ ++{_PAIRS}", _FIXED_PAIRS)),
}
"""Each section's lines in free and in fixed format. Only the fixed one may have blanks in names."""
_LINES = {
    section: [pattern(rf"(?:(?: (?:{shape}))?(?: *+| ++\$.*| ++(?<=^.{{72}}).*)\n)*+") for shape in shapes]
    for section, shapes in _SHAPES.items()
}
_SECTION = pattern(r"^(\S++).*\n((?: .*\n|\n)*+)")
_MPS_SECTIONS = (*_SHAPES, "SOS", "INDICATORS", "ENDATA")
"""Those from ROWS on."""
_BAD_NUMBER = pattern(rf"(?<!\S)(?!{_NUMBER}(?!\S))[-+]?\.?\d[-+\d.,'_de]*+(?!\S)")
_BOUNDED_COLUMN = pattern(r"^ ++\S++ ++\S++ ++(\S++)")
_MPS_OBJECTIVE = pattern(r"^ +N +(\S+)")
_RANKED_OBJECTIVE = pattern(rf" *N +\S+(?: +{_NUMBER}){{4}}")

_LP_NUMBER = pattern(r"(?<![^\s:+\-<>=])\d++(?:,\d|\.\d*+[.,]\d)\S*|(?<=[<>=]) *+[-+]?[\d.]++ ++\d[\d.]*+ *$")
_LP_SIDE = pattern(r"[<>]?= *+[-+]? *+[\d.]++(?:e[-+]?\d++)?+ *+(?:[-+] *+[\d.]*+ *+)?[a-z_]\S* *$")
_LP_OBJECTIVE = pattern(rf"^ *{SENSE}(?=\s)(?! *:)")
_LP_BOUNDS = pattern(r"^ *(?:bounds?|bin|binary|binaries|gen|generals?|integers?|semi\S*|sos|end)\s")
_LP_HEADER = pattern(
    rf" *(?:{SENSE}|subject to(?: lazy constraints| user cuts)?|such that|s\.?t\.?|(bounds?)|free|inf|infinity"
    r"|(bin|binary|binaries|gen|generals?|integers?|semis?|semi-continuous|sos|end)) *"
)
_LP_WORDS_ALONE = pattern(r"^ *[a-z][a-z.]*+(?:-[a-z]++|(?: ++[a-z]++){1,3})? *$")
_LP_JOINED = pattern(r"\s*+(?:[:<>=^*\]]|free\s)")
_LP_ENDED = pattern(rf"(?:[<>=]\s*[-+]? *{_NUMBER}|[a-z_)]\d*)\s*\Z")
_WORD = {"lp": pattern(r"(?![\d.]|(?<=[\d.])e[-+]?\d)[^\s:+\-*^<>=\[\]]+"), "mps": pattern(r"\S+")}
_COMMENT = {"lp": pattern(r"\\.*"), "mps": pattern(r"^\*.*")}


def idle_notice(name: str, variable: str) -> str:
    return f"{name}: {user_name(variable)} stands only among the bounds. Check its spelling."


def unbounded_integers_notice(name: str, count: int, first: str) -> str:
    return (
        f"{name} has {counted(count, 'integer column')} without bounds, such as {first}. "
        "SCIP makes those binary, and some solvers leave them unbounded. State their bounds."
    )


class Text:
    """A file's text without its comments."""

    def __init__(self, kind: str, text: str, name: str) -> None:
        self.kind, self.name = kind, name
        self.text = _COMMENT[kind].sub("", text).replace("\t", " ") + "\n"
        self.sections = {found[1].upper(): found.span(2) for found in _SECTION.finditer(self.text) if kind == "mps"}

    @cached_property
    def fixed(self) -> bool:
        """Whether it is MPS that only the fixed format can explain."""
        return self._misfit(0) is not None

    def check_lines(self) -> None:
        """Before SCIP reads, since some such lines make it crash."""
        if odd := _ODD.search(self.text, min(self.sections.values(), default=(0, 0))[0]):
            what = unicodedata.name(odd[0], "control character").lower()
            raise self._refusal(odd.start(), f"has a {what}, which SCIP reads into a name. Type a plain one")
        if self.kind == "lp":
            self._check_lp()
        else:
            self._check_mps_headers()
            self._check_shapes()
            self._check_entries()
            self._check_rows_and_sides()

    def check_bounds(self, model: pyscipopt.Model) -> None:
        """Of the model that SCIP has read from it."""
        variables = sorted(model.getVars(), key=lambda each: each.getIndex())
        for variable in (each for each in variables if each.getLbOriginal() == 0 > each.getUbOriginal()):
            lines = pattern(rf"(?<![^\s=]){re.escape(variable.name)}(?![^\s<])(?= *<| +-)").finditer(self.text)
            raise self._refusal(
                max((line.start() for line in lines), default=0),
                f"gives {user_name(variable.name)} a negative upper bound. SCIP keeps the lower bound at 0, so that "
                "nothing is feasible, where other solvers drop it. State the lower bound",
            )
        for variable in (each for each in variables if each.vtype() == "BINARY" and each.getUbOriginal() >= 1e20):
            if line := pattern(rf"^ +UP .*(?<!\S){re.escape(variable.name)} +\+?inf").search(self.text):
                raise self._refusal(
                    line.start(), "has an infinite bound that SCIP misreads for integers. Use the bound type PL"
                )
        if self.fixed:  # SCIP has changed the names that have blanks
            return
        first = _LP_BOUNDS.search(self.text) if self.kind == "lp" else None
        at, end = self.sections.get("BOUNDS", (first.start() if first else 0, 0))
        used = set(_WORD[self.kind].findall(self.text, 0, at))
        later = set(_WORD[self.kind].findall(self.text, at))
        if at and (idle := [each.name for each in variables if each.name not in used and each.name in later]):
            notice_once(idle_notice(self.name, idle[0]))
        if self.kind == "mps":
            named = set(_BOUNDED_COLUMN.findall(self.text, at, end))
            if bare := [each.name for each in variables if each.vtype() == "BINARY" and each.name not in named]:
                notice_once(unbounded_integers_notice(self.name, len(bare), bare[0]))

    def _check_mps_headers(self) -> None:
        start, end = (self.sections.get(name, (0, 0))[0] for name in ("ROWS", "ENDATA"))
        for section, (at, _) in self.sections.items():
            if start < at < end and section not in _MPS_SECTIONS:
                line = self.text.rfind("\n", 0, at - 1) + 1
                raise self._unknown_header(line, self.text[line:at].split()[0])

    def _check_lp_headers(self) -> None:
        """A line of words that belongs to no term or bound. In the lists of variables, SCIP refuses an unknown word."""
        in_bounds = False
        for line in _LP_WORDS_ALONE.finditer(self.text):
            if known := _LP_HEADER.fullmatch(" ".join(line[0].split())):
                if known[2]:
                    return
                in_bounds = in_bounds or bool(known[1])
                continue
            before = self.text[max(line.start() - 200, 0) : line.start()].rstrip()
            after_header = _LP_HEADER.fullmatch(before.rpartition("\n")[2])
            begins_sum = self.text[line.end() : line.end() + 200].lstrip().startswith(("+", "-")) or after_header
            is_bound = line[0].lower().split()[1:] == ["free"]
            if is_bound or _LP_JOINED.match(self.text, line.end()) or (begins_sum and not in_bounds):
                continue
            if _LP_ENDED.search(before):
                raise self._unknown_header(line.start(), line[0].strip())

    def _unknown_header(self, at: int, word: str) -> UserError:
        return self._refusal(at, f"has {quoted(word)} where a section would start, and SCIP has none such. Correct it")

    def _check_lp(self) -> None:
        self._check_lp_headers()
        if number := _LP_NUMBER.search(self.text):
            raise self._partly_read(number)
        objectives = list(_LP_OBJECTIVE.finditer(self.text))
        if len(objectives) > 1:
            raise self._refusal(
                objectives[1].start(), "starts a second objective, which SCIP adds to the first. Keep one"
            )
        bounds = _LP_BOUNDS.search(self.text)
        if side := _LP_SIDE.search(self.text, 0, bounds.start() if bounds else len(self.text)):
            raise self._refusal(side.start(), "has a variable on its right-hand side. Move it to the left")

    def _misfit(self, form: int) -> int | None:
        spans = [(_LINES[section], span) for section, span in self.sections.items() if section in _LINES]
        ends = ((lines[form].match(self.text, *span).end(), span[1]) for lines, span in spans)  # type: ignore[union-attr]
        return min((at for at, end in ends if at < end), default=None)

    def _check_shapes(self) -> None:
        """A file must be in free format throughout, or in fixed format throughout."""
        if not self.fixed or (misfit := self._misfit(1)) is None:
            return
        at = max(misfit, self._misfit(0) or 0)
        end = self.text.index("\n", at)
        if _RANKED_OBJECTIVE.match(self.text, at, end):
            raise self._refusal(at, "is one of several ranked objectives, and SCIP would take the first. Keep one")
        if len(self.text[at:end].split()) == 1:
            raise self._refusal(at, "is no row or entry: it has one field. Complete it")
        if number := _BAD_NUMBER.search(self.text, at, end):
            raise self._partly_read(number)
        raise self._refusal(
            at, "does not have the fields of its section. Check its numbers, and take blanks out of names"
        )

    def _check_entries(self) -> None:
        """SCIP merges neighbouring columns of one name. They show where both have an entry in one row."""
        at, end = self.sections.get("COLUMNS", (0, 0))
        column, rows = "", set[str]()
        for line in self.text[at:end].split("\n"):
            fields = [line[4:12], line[14:22], "", line[39:47]] if self.fixed else line.partition(" $")[0].split()
            if line.strip() and "'MARKER'" not in line:
                if fields[0] != column:
                    column, rows = fields[0], set()
                for row in filter(None, map(str.strip, fields[1:4:2])):
                    if row in rows:
                        cause = f"gives the column {column.strip()} a second entry in the row {row}"
                        raise self._refusal(at, f"{cause}. Give each column a name of its own, and one entry a row")
                    rows.add(row)
            at += len(line) + 1

    def _check_rows_and_sides(self) -> None:
        if self.fixed:
            return
        rows = self.sections.get("ROWS", (0, 0))
        if objective := _MPS_OBJECTIVE.search(self.text, *rows):
            for twin in pattern(rf"^ +[LGE] +(?-i:{re.escape(objective[1])})\s").finditer(self.text, *rows):
                raise self._refusal(twin.start(), "gives a second row the objective's name. Rename one")
        for section, at, lengths in (("RHS", 0, (3, 5)), ("RANGES", 0, (3, 5)), ("BOUNDS", 1, (3, 4))):
            lines = (line.split() for line in self.text[slice(*self.sections.get(section, (0, 0)))].split("\n"))
            if len({fields[at] for fields in lines if len(fields) in lengths and "$" not in "".join(fields)}) > 1:
                notice_once(f"{self.name} has a second set of {section}. SCIP reads the first, and some solvers all.")

    def _partly_read(self, number: re.Match[str]) -> UserError:
        cause = f"has {quoted(number[0].strip())}, of which SCIP reads only the start. Write numbers as 1234.5 or 1.2e3"
        return self._refusal(number.start(), cause)

    def _refusal(self, at: int, cause: str) -> UserError:
        return refusal(self.text, at, self.name, cause)
