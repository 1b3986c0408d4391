"""Holds each line of a free MPS file against its section."""

from typing import Any

import numpy as np

from dso_branch.instances.reading.misreadings import unbounded_integers_notice
from dso_branch.instances.reading.plain import words
from dso_branch.instances.reading.plain.words import MINUS, NEWLINE, PLUS, SPACE, TAB
from dso_branch.native import Pointer, addresses, chars, helper, record_cast, stack_words
from dso_branch.native.callbacks import caller

_NAME, _SENSE, _ROWS, _COLUMNS, _RHS, _RANGES, _BOUNDS, _SOS, _PRODUCTS, _ROW_PRODUCTS, _INDICATORS, _END = range(1, 13)
_SECTIONS = {"name": _NAME, "objsense": _SENSE, "rows": _ROWS, "columns": _COLUMNS, "rhs": _RHS, "ranges": _RANGES}
_SECTIONS |= {"bounds": _BOUNDS, "sos": _SOS, "quadobj": _PRODUCTS, "qmatrix": _PRODUCTS, "qcmatrix": _ROW_PRODUCTS}
_SECTIONS |= {"indicators": _INDICATORS, "endata": _END}
_DIRECTION, _MARKER, _INTEGERS_BEGIN, _INTEGERS_END, _IF, _UPPER, _LOWER, _FIXED, _UNBOUNDED, _BINARY = range(13, 23)
_OTHERS = {"max": _DIRECTION, "min": _DIRECTION, "maximize": _DIRECTION, "minimize": _DIRECTION}
_OTHERS |= {"'marker'": _MARKER, "'intorg'": _INTEGERS_BEGIN, "'intend'": _INTEGERS_END, "if": _IF}
_OTHERS |= {"up": _UPPER, "ui": _UPPER, "lo": _LOWER, "li": _LOWER, "fx": _FIXED}
_OTHERS |= {"fr": _UNBOUNDED, "mi": _UNBOUNDED, "pl": _BINARY, "bv": _BINARY}
"""PL goes with BV: neither has a value, nor lowers the lower bound."""
_KEYWORDS = words.keywords(_OTHERS | _SECTIONS)

_ROW, _COLUMN, _SET = range(3)
"""The kinds of name. A row's value in the table is one more than the number of the last column that it had."""
_LACKS_BOUNDS, _BELOW_ZERO = 1 << 62, 1 << 61
"""A column's value is its place in the text, with these bits. The second says that its lower bound is."""
_ROW_TYPES = tuple(b"NLGE")
_STAR, _DOLLAR, _QUOTE, _LOWER_A, _LETTER_S, _ONE, _TWO = b"*$'aS12"
_MOST_FIELDS, _LONGEST_LINE, _USUAL_BYTES_PER_NAME = 5, 1000, 128

_FIELDS = ("table", "keywords", "fields", "count", "section", "set", "column", "columns", "integers")
_SCAN = np.dtype([(name, np.intp) for name in _FIELDS])
_scan_at = record_cast(_SCAN)


def notices(data: bytes, name: str) -> list[str] | None:
    """None if it is not plain."""

    def without_bounds(table: np.ndarray) -> np.ndarray | None:
        """The places of the integer columns that have none."""
        scan = np.zeros(1, _SCAN)
        scan["table"], scan["keywords"] = table.ctypes.data, _KEYWORDS.ctypes.data
        if not caller(_scan)(len(data), np.frombuffer(data, np.uint8).ctypes.data, scan.ctypes.data):
            return None
        return table[table[:, 1] >= _LACKS_BOUNDS, 1] - _LACKS_BOUNDS

    if (places := words.with_table(without_bounds, len(data) // _USUAL_BYTES_PER_NAME)) is None:
        return None
    if not len(places):
        return []
    first = data[places.min() : places.min() + words.LONGEST].split()[0].decode()
    return [unbounded_integers_notice(name, len(places), first)]


@helper
def _start(scan: Any, field: int) -> int:
    return addresses(scan.fields)[2 * field]


@helper
def _end(scan: Any, field: int) -> int:
    return addresses(scan.fields)[2 * field + 1]


@helper
def _keyword(scan: Any, text: Pointer, field: int) -> int:
    return words.keyword(scan.keywords, text, _start(scan, field), _end(scan, field))


@helper
def _entry(scan: Any, text: Pointer, field: int, kind: int) -> int:
    return words.entry(scan.table, text, _start(scan, field), _end(scan, field), kind)


@helper
def _is_known(scan: Any, text: Pointer, field: int, kind: int) -> bool:
    value = _entry(scan, text, field, kind)
    return value != 0 and addresses(value)[0] != 0


@helper
def _is_number(scan: Any, text: Pointer, field: int) -> bool:
    start = _start(scan, field)
    start += text[start] == PLUS or text[start] == MINUS
    return start < _end(scan, field) == words.number_end(text, start)


@helper
def _split(scan: Any, text: Pointer, at: int) -> int:
    """Finds a line's fields, and returns its end, or -1."""
    scan.count = 0
    while True:
        while text[at] == SPACE or text[at] == TAB:
            at += 1
        if text[at] == NEWLINE or text[at] == 0:
            return at
        start = at
        while text[at] > SPACE and not words.is_odd(text[at]):
            at += 1
        if not 0 < at - start <= words.LONGEST or text[start] == _DOLLAR or scan.count == _MOST_FIELDS:
            return -1
        addresses(scan.fields)[2 * scan.count] = start
        addresses(scan.fields)[2 * scan.count + 1] = at
        scan.count += 1


@helper
def _is_header(scan: Any, text: Pointer) -> bool:
    section = _keyword(scan, text, 0)
    for at in range(_start(scan, 0), _end(scan, 0)):
        if text[at] >= _LOWER_A:
            return False
    needed = _COLUMNS if section > _COLUMNS else _ROWS if section == _COLUMNS else _NAME if section > _NAME else 0
    follows = needed <= scan.section < section <= _END or scan.section == section == _ROW_PRODUCTS
    scan.section, scan.set = section, 0
    if section == _ROW_PRODUCTS:
        return follows and scan.count == 2 and _is_known(scan, text, 1, _ROW)
    return follows and (scan.count == 1 or section == _NAME)


@helper
def _is_row(scan: Any, text: Pointer) -> bool:
    if scan.count != 2 or _end(scan, 0) != _start(scan, 0) + 1 or text[_start(scan, 0)] not in _ROW_TYPES:
        return False
    row = _entry(scan, text, 1, _ROW)
    if row == 0 or addresses(row)[0]:
        return False
    addresses(row)[0] = 1
    return True


@helper
def _has_pairs(scan: Any, text: Pointer) -> bool:
    """Of a row and a number, after the first field. No row may have two entries in one column."""
    for field in range(1, scan.count - 1, 2):
        row = _entry(scan, text, field, _ROW)
        if row == 0 or addresses(row)[0] == 0 or addresses(row)[0] > scan.columns:
            return False
        if not _is_number(scan, text, field + 1):
            return False
        addresses(row)[0] = scan.columns + 1
    return scan.count == 3 or scan.count == 5


@helper
def _is_column(scan: Any, text: Pointer) -> bool:
    if scan.count == 3 and text[_start(scan, 1)] == _QUOTE and _keyword(scan, text, 1) == _MARKER:
        marker = _keyword(scan, text, 2)
        scan.integers, scan.column = marker == _INTEGERS_BEGIN, 0
        return marker in (_INTEGERS_BEGIN, _INTEGERS_END)
    column = _entry(scan, text, 0, _COLUMN)
    if column == 0 or (column != scan.column and addresses(column)[0]):
        return False
    if column != scan.column:
        addresses(column)[0] = _start(scan, 0) | (_LACKS_BOUNDS if scan.integers else 0)
        scan.column = column
        scan.columns += 1
    return _has_pairs(scan, text)


@helper
def _is_only_set(scan: Any, text: Pointer, field: int) -> bool:
    named = _entry(scan, text, field, _SET)
    if scan.set == 0:
        scan.set = named
        scan.columns += 1  # a set of sides is like one more column
    return named != 0 and named == scan.set


@helper
def _is_bound(scan: Any, text: Pointer) -> bool:
    kind = _keyword(scan, text, 0)
    has_value = kind in (_UPPER, _LOWER, _FIXED)
    if kind < _UPPER or not 3 + has_value <= scan.count <= 4 or not _is_only_set(scan, text, 1):
        return False
    column = _entry(scan, text, 2, _COLUMN)
    if column == 0 or addresses(column)[0] == 0 or (scan.count == 4 and not _is_number(scan, text, 3)):
        return False
    state = addresses(column)[0]
    negative = has_value and text[_start(scan, 3)] == MINUS and not words.is_zero(text, _start(scan, 3) + 1)
    if kind == _UPPER:
        addresses(column)[0] = state & ~_LACKS_BOUNDS
        return not negative or (state & _BELOW_ZERO) != 0
    addresses(column)[0] = (state & (_BELOW_ZERO - 1)) | (_BELOW_ZERO if negative or kind == _UNBOUNDED else 0)
    return True


@helper
def _is_of_sos(scan: Any, text: Pointer) -> bool:
    """A set's type and name, or one of its columns and a weight."""
    start = _start(scan, 0)
    if _end(scan, 0) == start + 2 and text[start] == _LETTER_S and text[start + 1] in (_ONE, _TWO):
        scan.set = 1
        return scan.count == 2
    return scan.set != 0 and scan.count == 2 and _is_known(scan, text, 0, _COLUMN) and _is_number(scan, text, 1)


@helper
def _is_product(scan: Any, text: Pointer) -> bool:
    if scan.count != 3 or not _is_number(scan, text, 2):
        return False
    return _is_known(scan, text, 0, _COLUMN) and _is_known(scan, text, 1, _COLUMN)


@helper
def _is_indicator(scan: Any, text: Pointer) -> bool:
    if scan.count != 4 or _keyword(scan, text, 0) != _IF or not _is_number(scan, text, 3):
        return False
    return _is_known(scan, text, 1, _ROW) and _is_known(scan, text, 2, _COLUMN)


@helper
def _fits_section(scan: Any, text: Pointer) -> bool:
    if scan.section == _COLUMNS:
        return _is_column(scan, text)
    if scan.section == _BOUNDS:
        return _is_bound(scan, text)
    if scan.section == _ROWS:
        return _is_row(scan, text)
    if scan.section == _SOS:
        return _is_of_sos(scan, text)
    if scan.section in (_PRODUCTS, _ROW_PRODUCTS):
        return _is_product(scan, text)
    if scan.section == _INDICATORS:
        return _is_indicator(scan, text)
    if scan.section == _SENSE:
        return scan.count == 1 and _keyword(scan, text, 0) == _DIRECTION
    return scan.section in (_RHS, _RANGES) and _is_only_set(scan, text, 0) and _has_pairs(scan, text)


def _scan(size: int, address: int, state: int) -> int:
    text, scan, at = chars(address), _scan_at(state), 0
    scan.fields = stack_words()
    while at < size:
        scan.count = 0
        end = words.line_end(text, at) if text[at] == _STAR else _split(scan, text, at)
        if end < 0 or end - at > _LONGEST_LINE or (end < size and text[end] == 0):
            return 0
        if scan.count and not (_is_header(scan, text) if _start(scan, 0) == at else _fits_section(scan, text)):
            return 0
        at = end + 1
    return scan.section == _END
