"""A rule: a formula, how to deploy it, and where it came from."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dso_branch import storage
from dso_branch.errors import UserError
from dso_branch.formula import parsing
from dso_branch.formula.expression import Formula
from dso_branch.solver.extractor import Candidates
from dso_branch.solver.features.catalogue import FEATURES

FORMAT_VERSION = 1
RULE_FILE = "rule.json"
DEFAULT_MAX_DEPTH = 15
DEEPEST = 65_534
"""The largest depth limit that SCIP accepts."""


@dataclass(frozen=True)
class Rule:
    formula: Formula
    candidates: Candidates = "fractional"
    max_depth: int = DEFAULT_MAX_DEPTH
    """The deepest level at which it decides, or -1 for all. SCIP's own rules decide below."""
    origin: dict[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if self.candidates not in ("fractional", "pseudo"):
            raise UserError(f"A rule's candidates cannot be {self.candidates!r}. Use 'fractional' or 'pseudo'.")
        if type(self.max_depth) is not int or not -1 <= self.max_depth <= DEEPEST:
            raise UserError(f"A rule's max_depth cannot be {self.max_depth!r}. Use 0 to {DEEPEST}, or -1 for no limit.")

    def save(self, path: Path) -> None:
        content = {"formula": str(self.formula), "candidates": self.candidates, "max_depth": self.max_depth}
        storage.write_document(path, "rule", FORMAT_VERSION, content | {"origin": self.origin})


def parse(text: str) -> Formula:
    """Read a formula such as `"slack * (ps_product + 0.1)"`. Bad text raises `UserError`; none is executed."""
    return parsing.parse(text, FEATURES)


def load_rule(rule: Formula | str | os.PathLike[str]) -> Rule:
    """The rule that a rule file, a run folder, a formula or a formula's text stands for."""
    if isinstance(rule, Formula):
        return Rule(rule)
    if isinstance(rule, str):
        # Text that is a formula stays one, whatever files lie in the current folder.
        try:
            return Rule(parse(rule))
        except UserError:
            if not _looks_like_path(rule):
                raise
    path = Path(rule).expanduser()
    if path.is_dir():
        path /= RULE_FILE
    if not path.is_file():
        raise UserError(f"There is no rule at {path}. Give a rule file, a finished run's folder or a formula.")
    content = storage.read_document(path, "rule", FORMAT_VERSION)
    try:
        if not isinstance(content["formula"], str):
            raise UserError("Its formula is not text. Put it in quotes.")
        origin = content["origin"] if isinstance(content.get("origin"), dict) else {}
        return Rule(parse(content["formula"]), content["candidates"], content["max_depth"], origin)
    except KeyError as error:
        raise UserError(f"{path} has no {error} entry. Add it, or make the rule again.") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _looks_like_path(text: str) -> bool:
    if os.path.exists(text):
        return True
    folder = text.replace("\\", "/").split("/")[0]
    return text.endswith(".json") or (folder != text and (folder in ("", "~") or os.path.isdir(folder)))
