"""Native code turns each token of an LP file into one letter, and a pattern holds those against the plain grammar."""

import re
import string
from typing import Any

import numpy as np

from dso_branch.instances.reading.misreadings import idle_notice
from dso_branch.instances.reading.plain import words
from dso_branch.instances.reading.plain.words import MINUS, NEWLINE, NINE, PLUS, POINT, SPACE, TAB, ZERO
from dso_branch.native import Pointer, addresses, chars, helper
from dso_branch.native.callbacks import caller

_NEW_NAME, _KNOWN_NAME, _NUMBER, _NOUGHT, _TERM, _OTHER = b"wknzt?"
"""A term is a sign and a name, with or without a number between them."""
_LETTERS = {
    "O": "max maximize maximum min minimize minimum",
    "S": "st s.t. st.",
    "U": "subject",
    "T": "to",
    "B": "bound bounds",
    "F": "free",
    "I": "inf infinity",
    "L": "gen general generals integer integers bin binary binaries semis",
    "M": "semi",
    "C": "continuous",
    "Z": "sos",
    "E": "end",
    "?": "maximise minimise s.t such gens int ints bins s.c. nan",
}
"""Those of the keywords. Signs, comparisons, other marks and line ends stand for themselves."""
_KEYWORDS = words.keywords({word: ord(letter) for letter, own in _LETTERS.items() for word in own.split()})
_FIRST_TERM = r"(?:t|[nz]?[wk])"
_PRODUCTS = rf"\[\n? (?:{_FIRST_TERM} (?:\^n|\*[wk]) \n?)++ \]"
_SUM = rf"(?:{_FIRST_TERM}|\+?{_PRODUCTS}) [t\n]*+ (?:\+{_PRODUCTS} [t\n]*+)?"
_PLAIN = re.compile(
    rf"""
    O \n? (?:[wk]:\n?)? (?:[nz]?[wk])? [t\n]*+ (?:\+{_PRODUCTS}/n [t\n]*+)? (?:[-+][nz]\n)? (?<=\n)
    (?:S|UT) \n
    (?: (?:[wk]:\n?)? (?:[wk]=[nz]->)? {_SUM} [<>=]\n?[-+]?[nzI]\n )*+
    # A negative upper bound needs a negative lower one.
    (?:B\n (?: (?:
        -[nI]<[wk](?:<[-+]?[nzI])? | [-+]?[nzI]<[wk](?:<\+?[nzI])? | [wk] (?: <\+?[nzI] | [>=][-+]?[nzI] | F )
    ) \n )*+ )?
    (?: (?:L|M-C|M) \n (?:k++\n)*+ )*+
    (?: Z\n (?:(?:[wk]:)?[wk]:: (?:\n?k:[nz])++ \n)*+ )?
    E \n?
    """.encode(),
    re.VERBOSE,
)
_USUAL_BYTES_PER_NAME = 32
_BACKSLASH, _SLASH, _EQUALS, _LESS, _GREATER, _BOUNDS, _LIST, _SOS = b"\\/=<>BLZ"
_ENDS_A_WORD = np.zeros(256, np.bool_)
_ENDS_A_WORD[[*range(SPACE + 1), *b"+-:<>=[]*^\\"]] = True
_FOLLOWS_A_NUMBER = _ENDS_A_WORD.copy()
_FOLLOWS_A_NUMBER[[ord(letter) for letter in string.ascii_letters if letter not in "eE"]] = True


def notices(data: bytes, name: str) -> list[str] | None:
    """None if it is not plain."""
    text, letters, idle = np.frombuffer(data, np.uint8), np.empty(len(data) + 1, np.uint8), np.zeros(2, np.int64)

    def spell(table: np.ndarray) -> int:
        return caller(_spell)(len(data), *(array.ctypes.data for array in (text, letters, table, _KEYWORDS, idle)))

    count = words.with_table(spell, len(data) // _USUAL_BYTES_PER_NAME)
    if not _PLAIN.fullmatch(letters[:count].data):
        return None
    return [idle_notice(name, data[idle[0] : idle[1]].decode())] if idle.any() else []


@helper
def _word_letter(text: Pointer, start: int, end: int, table: int, keywords: int) -> int:
    value = words.entry(table, text, start, end, 0)
    if value == 0 or end - start > words.LONGEST:
        return _OTHER
    if addresses(value)[0]:
        return addresses(value)[0]
    letter = words.keyword(keywords, text, start, end)
    addresses(value)[0] = letter if letter else _KNOWN_NAME
    return letter if letter else _NEW_NAME


def _spell(size: int, address: int, letters: int, table: int, keywords: int, idle: int) -> int:
    """Returns the number of letters, or 0 at a token that no plain file has.

    `idle` gets the start and the end of the first name that stands only among the bounds.
    """
    in_bounds = False
    text, out, at, count = chars(address), chars(letters), 0, 0
    while at < size:
        start = at
        letter: Any = np.int64(text[at])
        at += 1
        if letter == _BACKSLASH:
            at = words.line_end(text, at)
            continue
        if letter in (SPACE, TAB) or (letter == NEWLINE and (count == 0 or out[count - 1] == NEWLINE)):
            continue
        if letter in (_LESS, _GREATER):
            at += text[at] == _EQUALS
        elif ZERO <= letter <= NINE or letter == POINT:
            at = words.number_end(text, start)
            if not _FOLLOWS_A_NUMBER[text[at]] or at - start > words.LONGEST:
                return 0
            letter = _NOUGHT if words.is_zero(text, start) else _NUMBER
        elif not _ENDS_A_WORD[letter] and letter != _SLASH:
            at = start
            while not _ENDS_A_WORD[text[at]]:
                if words.is_odd(text[at]):
                    return 0
                at += 1
            letter = _word_letter(text, start, at, table, keywords)
            if letter == _OTHER:
                return 0
            in_bounds = letter == _BOUNDS or (in_bounds and letter not in (_LIST, _SOS))
            if in_bounds and letter == _NEW_NAME and addresses(idle)[0] == 0:
                addresses(idle)[0], addresses(idle)[1] = start, at
            sign: Any = count - 1 - np.int64(count > 1 and out[count - 1] in (_NUMBER, _NOUGHT))
            if letter in (_NEW_NAME, _KNOWN_NAME) and sign >= 0 and out[sign] in (PLUS, MINUS):
                count, letter = sign, _TERM
        out[count] = letter
        count += 1
    return count
