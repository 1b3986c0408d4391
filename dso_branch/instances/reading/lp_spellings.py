"""Respells the LP text of other tools where SCIP's reader would refuse it, or take it for another model.

Every line keeps its number, so that messages fit the user's file.
"""

import re

from dso_branch.errors import UserError
from dso_branch.instances.reading.dialects import (
    GLPK_CONSTANT,
    NUMBER,
    SENSE,
    SUBJECT,
    escaped,
    pattern,
    refusal,
    without_brackets,
)
from dso_branch.runtime.progress import notice_once

_BEFORE, _AFTER = r"(?<![^\s:+\-*^<>=\[\]])", r"(?![^\s:+\-*^<>=\[\]])"
_LISTS = r"gen(?:erals?|s)?|int(?:egers?|s)?|bin(?:ary|aries|s)?|semis?|s\.c\."
_KEYWORD = pattern(rf"{_BEFORE}(?:{SENSE}|s\.?t\.?|bounds?|{_LISTS}|sos|end|free|nan|inf(?:inity)?){_AFTER}")
_TERM_START = pattern(rf"(?:([<>=]\s*)?(?<![\d.]e)[-+]\s*(?:{NUMBER}[ \t]+)?|:[ \t]*(?:{NUMBER}[ \t]+)?|[<>=][ \t]*)\Z")
"""With its first group, it is a right-hand side and no term."""
_TERM_END = pattern(r"[ \t]*(?:[<>=]|free[ \t]*$)")
_REACH = 80

_HEADERS = {
    r"subject[ \t]*to[ \t]*:|subjectto": "Subject To",
    # SCIP gives the constraint before such a header that section's flags, and so would not check it.
    r"lazy[ \t]+constraints(?:[ \t]+-?\d)?|delayed[ \t]+rows": "Subject To Lazy Constraints",
    r"(?:user|model)[ \t]+cuts": "Subject To User Cuts",
    r"ints?|gens": "General",
    r"bins": "Binary",
    r"s\.c\.|semi[ \t]*continuous": "Semi",
}
_HEADER = pattern(rf"^[ \t]*(?:{'|'.join(f'({each})' for each in _HEADERS)})[ \t]*$")
_UNSUPPORTED = pattern(
    r"^[ \t]*(gen(?:eral)?[ \t]+constr\w*|gencons|g\.c\.|pwl(?:obj)?|scenario[ \t]+\S+|partial[ \t]+integers?|p\.i\."
    r"|semi[- \t]integers?|s\.i\.)[ \t]*$"
)
_OBJECTIVE = pattern(rf"\s*{SENSE}\s((?s:.*?))(?={_BEFORE}(?:{SUBJECT}|bounds?|{_LISTS}|end)\s)")
_CONSTANT = pattern(rf"(?:[-+]|\A|(?<=:))\s*+{NUMBER}(?=\s*+(?:[-+]|\Z))")
_ROWS = pattern(rf"^[ \t]*(?:{SUBJECT})\s(?s:.*?)(?=^[ \t]*(?:bounds?|{_LISTS}|sos|end)\s)")
_SIDE = rf"[-+]?[ \t]*(?:{NUMBER}|inf(?:inity)?){_AFTER}"
_RANGED_ROW = pattern(
    rf"(?:(?<!\S)(?P<name>[^\s:]++)[ \t]*:\s*+|^[ \t]*+)(?P<first>{_SIDE})\s*+(?P<sign>[<>])=?"
    rf"(?P<terms>(?(name)[^:<>=]*+|[^:<>=\n]*+))(?P=sign)=?(?=\s*+{_SIDE})"
)
_COMMENT = pattern(r"\\.*")


def respelled(text: str, name: str) -> str:
    stated = GLPK_CONSTANT.search(text)
    text = _COMMENT.sub("", text)
    while "[" in text and (plainer := without_brackets(text)) != text:
        text = plainer
    text = _keywords_as_names(text, name)
    if section := _UNSUPPORTED.search(text):
        raise refusal(text, section.start(), name, f"starts a section, {section[1]}, that SCIP lacks. Write it as rows")
    text = _HEADER.sub(lambda found: [*_HEADERS.values()][(found.lastindex or 1) - 1], text)
    text = _ROWS.sub(lambda rows: _RANGED_ROW.sub(_two_rows, rows[0]), text, count=1)
    if stated:
        notice_once(f"{name}: the objective has the constant {stated[1]}, as GLPK's comment says. SCIP alone drops it.")
    return _constant_last(text, float(stated[1]) if stated else 0.0)


def _keywords_as_names(text: str, name: str) -> str:
    """SCIP starts a section at a keyword wherever it stands. A word that stands in a term or a bound is a name."""
    words = list(_KEYWORD.finditer(text))[1:]
    names = {word[0]: word for word in words if _in_a_term(text, word)}
    for word in (word for word in names.values() if word[0].lower().startswith("inf")):
        raise refusal(text, word.start(), name, f"has a variable named {word[0]}, a reserved word. Rename it")
    pieces, at, listing = [], 0, False
    for word in words:
        start = text.rfind("\n", 0, word.start()) + 1
        before, after = text[start : word.start()], text[word.end() : text.index("\n", word.end())]
        in_term, alone = _in_a_term(text, word), not (before.strip() or after.strip())
        if word[0] not in names:
            is_name = False
        elif word[0].lower() == "free":
            is_name = listing or not before.strip() or in_term
        elif word is words[-1] and word[0].lower() == "end" and not in_term:
            is_name = False
        elif not alone or in_term or not re.fullmatch(_LISTS, word[0], re.I):
            is_name = listing or not alone or in_term
        elif listing and not before and not text.startswith((" ", "\t"), word.end() + 1):
            cause = f"has {word[0]}, which may be the variable of that name or a keyword. Rename the variable"
            raise refusal(text, word.start(), name, cause)
        else:
            is_name = listing and bool(before)
        if is_name:
            pieces += [text[at : word.start()], escaped(word[0][0])]
            at = word.start() + 1
        elif not before.strip():
            listing = bool(re.fullmatch(_LISTS, word[0], re.I))
    found = "".join(pieces) + text[at:]
    if pieces and not pattern(r"(?<!\S)end\s*\Z").search(found):
        raise UserError(f"{name} looks cut off: it has no End line. Copy or save it again.")
    return found


def _in_a_term(text: str, word: re.Match[str]) -> bool:
    start = _TERM_START.search(text[max(word.start() - _REACH, 0) : word.start()])
    before, compared = start[0].strip() if start and not start[1] else "", _TERM_END.match(text, word.end())
    if word[0].lower().startswith("inf"):  # the value stands after a comparison, or as a lower bound
        return before not in ("", "<", ">", "=") and not (before in ("+", "-") and compared)
    return bool(before or compared)


def _two_rows(row: re.Match[str]) -> str:
    """SCIP's reader takes only one side for a row. The second side follows the match."""
    first_name, second_name = (f"{row['name']}_{side}: " if row["name"] else "" for side in ("first", "second"))
    terms, turned = " ".join(row["terms"].split()), ">" if row["sign"] == "<" else "<"
    line_ends = "\n" * row[0].count("\n")
    return f" {first_name}{terms} {turned}= {row['first']} {second_name}{terms}{line_ends} {row['sign']}="


def _constant_last(text: str, constant: float) -> str:
    """SCIP takes a constant only at the objective's end."""
    if not (objective := _OBJECTIVE.match(text)):
        return text
    terms, constants = objective[1], [constant]

    def take(found: re.Match[str]) -> str:
        if pattern(r"[\d.]e\Z").search(terms[max(found.start() - 2, 0) : found.start()]):  # an exponent's sign
            return found[0]
        constants.append(float("".join(found[0].split())))
        return " " + "\n" * found[0].count("\n")

    rest = _CONSTANT.sub(take, terms)
    if constants == [0]:
        return text
    end = len(rest.rstrip())
    return f"{text[: objective.start(1)]}{rest[:end]} {sum(constants):+.17g} {rest[end:]}{text[objective.end() :]}"
