"""What both scans share: numbers, and a table of the words that have been seen. A text ends in a zero byte."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from dso_branch.native import Pointer, addresses, helper

Result = TypeVar("Result")

LONGEST = 255
"""Of a word. SCIP has buffers of a fixed size."""
SPACE, TAB, NEWLINE, PLUS, MINUS, POINT, ZERO, NINE = b" \t\n+-.09"
_LETTER_E, _LOWER_CASE = ord("e"), 0x20
_ODD_STARTS = tuple(b"\x7f\xc2\xe1\xe2\xe3\xef")
"""In UTF-8, the first bytes of the spaces and dashes of word processors."""
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def with_table(scan: Callable[[np.ndarray], Result], words: int) -> Result:
    """Gives `scan` a hash table for about so many words, and a larger one if it fills that. A small one is quicker.

    Each row has a key and a value. The first holds the table's size and the room that is left.
    """
    size = 1 << max(words, 64).bit_length()
    table = np.zeros((size + 1, 2), np.int64)
    table[0] = size, size * 3 // 4
    result = scan(table)
    return result if table[0, 1] else with_table(scan, 2 * size)


def keywords(values: Mapping[str, int]) -> np.ndarray:
    """For `keyword`."""
    rows = [(int.from_bytes(word.encode().ljust(16, b"\0"), "big"), value) for word, value in values.items()]
    return np.array([*((key >> 64, key % 2**64, value) for key, value in rows), (0, 0, 0)], np.int64)


@helper
def keyword(known: int, text: Pointer, start: int, end: int) -> int:
    """The value of a word among the `keywords`, in any letter case, or 0."""
    if end - start > 16 or ZERO <= text[end - 1] <= NINE:  # most names end in a digit, and no keyword does
        return 0
    first, second = 0, 0
    for at in range(end - start):
        letter: Any = np.int64(text[start + at] | _LOWER_CASE) & 0x7F if text[start + at] < 0x80 else 0x7F
        if at < 8:
            first |= letter << (56 - 8 * at)
        else:
            second |= letter << (120 - 8 * at)
    row = known
    while addresses(row)[0] and (addresses(row)[0] != first or addresses(row)[1] != second):
        row += 24
    return addresses(row)[2]


@helper
def entry(table: int, text: Pointer, start: int, end: int, kind: int) -> int:
    """The address of a word's value, which is 0 for a new word; or 0 if the table is full. Each `kind` has its own."""
    hashed = _FNV_START + np.uint64(kind)
    for at in range(start, end):
        hashed = (hashed ^ np.uint64(text[at])) * _FNV_PRIME
    cells, key = addresses(table), np.int64(hashed | np.uint64(1))
    row = np.int64((hashed * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & (cells[0] - 1)
    while cells[2 + 2 * row] != key and cells[2 + 2 * row] != 0:
        row = (row + 1) & (cells[0] - 1)
    if cells[2 + 2 * row] == 0:
        if cells[1] == 0:
            return 0
        cells[1] -= 1
        cells[2 + 2 * row] = key
    return table + 8 * (3 + 2 * row)


@helper
def is_odd(byte: int) -> bool:
    return byte >= _ODD_STARTS[0] and byte in _ODD_STARTS


@helper
def line_end(text: Pointer, at: int) -> int:
    while text[at] != NEWLINE and text[at] != 0:
        at += 1
    return at


@helper
def _digits_end(text: Pointer, at: int) -> int:
    while ZERO <= text[at] <= NINE:
        at += 1
    return at


@helper
def number_end(text: Pointer, start: int) -> int:
    """Of a number without a sign, or `start` if none begins there."""
    end = _digits_end(text, start)
    if text[end] == POINT:
        end = _digits_end(text, end + 1)
    if end == start or (end == start + 1 and text[start] == POINT):
        return start
    if text[end] | _LOWER_CASE == _LETTER_E:
        exponent = end + 1 + np.int64(text[end + 1] == PLUS or text[end + 1] == MINUS)
        if _digits_end(text, exponent) > exponent:
            return _digits_end(text, exponent)
    return end


@helper
def is_zero(text: Pointer, start: int) -> bool:
    """Of a number without a sign."""
    while text[start] == ZERO or text[start] == POINT:
        start += 1
    return not ZERO <= text[start] <= NINE
