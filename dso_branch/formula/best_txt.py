"""Reads the formula out of a best.txt, ours or Symb4CO's. Symb4CO's holds Python code, which is never run."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.formula.parsing import parse
from dso_branch.runtime.progress import notice_once
from dso_branch.runtime.text import read_text

_MAX_BYTES = 2**26
_INPUT = re.compile(r"inputs\[\s*:\s*,\s*(\d{1,9})\s*\]")
_CONSTANT = re.compile(r"torch\.tensor\(\s*([-+0-9.eE]{1,40})\s*(?:,[^()]{0,200})?\)")
_FUNCTION = re.compile(r"torch\.(?=(?:pow|exp|log)\()")


def best_formula(path: Path, features: Collection[str], numbered: Sequence[str]) -> tuple[Formula, bool]:
    """The formula, and whether Symb4CO wrote it. `numbered` are the features in Symb4CO's order.

    A run's best.txt grows as the search improves, so its last line counts. The files without a suffix, in which
    Symb4CO pools its runs, list the best first.
    """
    lines = [line for line in read_text(path, _MAX_BYTES).split("\n") if line.strip()]
    if not lines:
        raise UserError(f"{path} holds no formula. Check the file.")
    # The last field is taken: the one before it leaves out the brackets around powers.
    text = lines[-1 if path.suffix else 0].strip().split("\t")[-1]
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
        formula = parse(ours, features)
    except UserError as error:
        raise UserError(f"{path}, {'last' if path.suffix else 'first'} line: {error}") from None
    if ours != text and (protected := [name for name in ("log", "div", "pow") if name in formula.tokens]):
        notice_once(
            f"{path} uses {', '.join(protected)}. Symb4CO leaves these unprotected, and ours stay finite, so the "
            "formula may rank otherwise where an operand is 0 or negative."
        )
    return formula, ours != text
