"""A rule: a formula, how to deploy it, and where it came from."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from dso_branch.errors import UserError, unknown
from dso_branch.formula import best_txt, parsing
from dso_branch.formula.expression import Formula
from dso_branch.runtime import storage
from dso_branch.runtime.progress import notice_once
from dso_branch.solver.extractor import Candidates
from dso_branch.solver.features.catalogue import FEATURES, SYMB4CO
from dso_branch.solver.features.differences import warn_of_differences

FORMAT_VERSION = 1
RULE_FILE = "rule.json"
DEFAULT_MAX_DEPTH = 15
SHIPPED = Path(__file__).parents[1] / "rules"
LARGEST = 2**31 - 1

DEPLOYMENT = ("max_depth", "max_nodes", "lookahead", "lookahead_depth", "first_child")
FirstChild = Literal["auto", "down", "up"]


@dataclass(frozen=True)
class Rule:
    """The `rule` section of the settings gives the meaning of the fields in DEPLOYMENT."""

    formula: Formula
    candidates: Candidates = "fractional"
    max_depth: int = DEFAULT_MAX_DEPTH
    max_nodes: int = -1
    lookahead: int = 0
    lookahead_depth: int = 0
    first_child: FirstChild = "auto"
    origin: dict[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for name, choices in (("candidates", get_args(Candidates)), ("first_child", get_args(FirstChild))):
            if (value := getattr(self, name)) not in choices:
                raise UserError(f"A rule's {name} cannot be {value!r}. Use {' or '.join(map(repr, choices))}.")
        for name, least in (("max_depth", -1), ("max_nodes", -1), ("lookahead", 0), ("lookahead_depth", 0)):
            if type(value := getattr(self, name)) is not int or not least <= value <= LARGEST:
                unlimited = ", or -1 for no limit" if least else ""
                raise UserError(f"A rule's {name} cannot be {value!r}. Use a whole number from 0{unlimited}.")

    @property
    def deployment(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEPLOYMENT}

    @property
    def definition(self) -> dict[str, Any]:
        """All that decides what it does, as plain values."""
        return {"formula": str(self.formula), "candidates": self.candidates, **self.deployment}

    @classmethod
    def from_definition(cls, content: Mapping[str, Any]) -> "Rule":
        if "formula" not in content:
            raise UserError("It has no 'formula' entry. Add it, or make the rule again.")
        if not isinstance(content["formula"], str):
            raise UserError("Its formula is not text. Put it in quotes.")
        known = ("formula", "candidates", *DEPLOYMENT, "origin")
        for name in content.keys() - known:
            raise unknown("entry", name, known)
        origin = content["origin"] if isinstance(content.get("origin"), dict) else {}
        return cls(**{**content, "formula": parse(content["formula"]), "origin": origin})

    def save(self, path: Path) -> None:
        storage.write_document(path, "rule", FORMAT_VERSION, self.definition | {"origin": self.origin})

    def warn_if_unproved(self) -> None:
        if self.origin.get("recommended") is False and isinstance(self.origin.get("verdict"), str):
            notice_once(f"This rule is not known to help. {self.origin['verdict']}")

    def describe(self) -> str:
        """Its deployment in words."""
        parts = ["at every depth" if self.max_depth < 0 else f"at depths 0 to {self.max_depth}"]
        if self.max_nodes >= 0:
            parts.append(f"for the first {self.max_nodes} nodes")
        if self.lookahead > 1:
            parts.append(f"with strong branching on its best {self.lookahead} down to depth {self.lookahead_depth}")
        if self.first_child != "auto":
            parts.append(f"the {self.first_child} child first")
        return ", ".join(parts)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def parse(text: str) -> Formula:
    """Read a formula such as `"slack * (ps_product + 0.1)"`. Bad text raises `UserError`; none is executed."""
    return parsing.parse(text, FEATURES)


def rule_path(rule: str | os.PathLike[str]) -> Path | None:
    """The file or folder that a rule's name stands for; None if it is a formula's text, good or bad."""
    if not isinstance(rule, str | os.PathLike):
        raise UserError(f"A {type(rule).__name__} is no rule. Give a shipped rule's name, a path or a formula.")
    if not isinstance(rule, str):
        return Path(rule).expanduser()
    # A name or a formula stays one, whatever files lie in the current folder.
    if rule.strip().lower() in shipped_names():
        return SHIPPED / f"{rule.strip().lower()}.json"
    try:
        parse(rule)
    except UserError:
        if _looks_like_path(rule):
            return Path(rule).expanduser()
        if difflib.get_close_matches(rule[:100].lower(), shipped_names(), cutoff=0.8):
            raise unknown("shipped rule", rule, shipped_names()) from None
    return None


def load_rule(rule: Formula | str | os.PathLike[str]) -> Rule:
    """The rule that a shipped rule's name, a rule file, a run folder, a formula or a formula's text stands for."""
    if isinstance(rule, Formula):
        return Rule(rule)
    path = rule_path(rule)
    if path is None:
        return Rule(parse(str(rule)))
    if path.is_dir():
        path /= RULE_FILE
    if not path.is_file():
        raise UserError(f"There is no rule at {path}. Give a rule file, a finished run's folder or a formula.")
    if path.suffix.lower() == ".txt":
        formula, from_symb4co = best_txt.last_formula(path, FEATURES, SYMB4CO)
        if from_symb4co:
            warn_of_differences(formula.features)
        return Rule(formula, "pseudo" if from_symb4co else "fractional")
    content = storage.read_document(path, "rule", FORMAT_VERSION)
    try:
        return Rule.from_definition(content)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _looks_like_path(text: str) -> bool:
    if os.path.exists(text):
        return True
    folder = text.replace("\\", "/").split("/")[0]
    return text.lower().endswith((".json", ".txt")) or (
        folder != text and (folder in ("", "~") or os.path.isdir(folder))
    )
