"""Reads the formula out of a best.txt, ours or Symb4CO's. Symb4CO's holds Python code, which is never run."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.formula.parsing import parse
from dso_branch.runtime import storage

_INPUT = re.compile(r"inputs\[\s*:\s*,\s*(\d{1,9})\s*\]")
_CONSTANT = re.compile(r"torch\.tensor\(\s*([-+0-9.eE]{1,40})\s*(?:,[^()]{0,200})?\)")
_FUNCTION = re.compile(r"torch\.(?=(?:pow|exp|log)\()")


def last_formula(path: Path, features: Collection[str], numbered: Sequence[str]) -> tuple[Formula, bool]:
    """The last line's formula, and whether Symb4CO wrote it. `numbered` are the features in Symb4CO's order."""
    lines = [line for line in storage.read_text(path).splitlines() if line.strip()]
    if not lines:
        raise UserError(f"{path} holds no formula. Check the file.")
    # The last field is taken: the one before it leaves out the brackets around powers.
    text = lines[-1].strip().split("\t")[-1]
    if ";;" in text:
        raise UserError(
            f"{path} is from GS4CO, whose formulas sum over the constraint graph. Only Symb4CO's can be read."
        )

    def name(match: re.Match[str]) -> str:
        if int(match[1]) >= len(numbered):
            raise UserError(f"There is no feature {match[1]}. Symb4CO has 0 to {len(numbered) - 1}.")
        return numbered[int(match[1])]

    try:
        ours = _FUNCTION.sub("", _CONSTANT.sub(r"(\1)", _INPUT.sub(name, text)))
        return parse(ours, features), ours != text
    except UserError as error:
        raise UserError(f"{path}, last line: {error}") from None
