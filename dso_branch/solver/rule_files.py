"""Finds and reads the rule that a user names."""

import difflib
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pydantic

from dso_branch.errors import UserError, unknown
from dso_branch.formula import best_txt
from dso_branch.formula.expression import Formula
from dso_branch.runtime import storage
from dso_branch.runtime.progress import notice_once
from dso_branch.runtime.text import read_text
from dso_branch.solver.features.catalogue import SYMB4CO, known_features
from dso_branch.solver.features.differences import warn_of_differences
from dso_branch.solver.memory.solves import MEMORY_FILE, Memory
from dso_branch.solver.rule import RULE_FILE, Rule, parse

SHIPPED = Path(__file__).parents[1] / "rules"
POLICIES = "policies"
"""A run's folder for the memories and checks that its rules name."""

Given = Formula | str | os.PathLike[str]
"""A rule as a user names it."""

_FileName = Annotated[str, pydantic.Field(pattern=r"^[0-9a-f]+\.(json|npz)$")]


class Attachments(pydantic.BaseModel):
    """The other files of a policy, as its rule's file names them."""

    memory: _FileName | None = None
    check: _FileName | None = None
    replaces: _FileName | None = None


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def rule_path(rule: str | os.PathLike[str]) -> Path | None:
    """The file or folder that a rule's name stands for; None if it is a formula's text, good or bad."""
    if not isinstance(rule, str | os.PathLike):
        hint = " A function becomes one by @dso_branch.feature: then give its name as text." * callable(rule)
        raise UserError(f"A {type(rule).__name__} is no rule. Give a shipped rule's name, a path or a formula.{hint}")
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
    if path.suffix.lower() in (".txt", ""):
        formula, from_symb4co = best_txt.best_formula(path, known_features(), SYMB4CO)
        if from_symb4co:
            warn_of_differences(formula.features)
        return Rule(formula, "pseudo" if from_symb4co else "fractional")
    found, attached = read_rule(path)
    return replace(found, memory=memory_in(memory_file(path, attached))) if found.uses_memory else found


def read_rule(path: Path) -> tuple[Rule, Attachments]:
    """From a JSON file, and without its memory."""
    content = storage.read_document(path, "rule", read_text(path))
    try:
        found = Rule.from_definition(content)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    try:
        return found, Attachments.model_validate(content.get("policy", {}))
    except pydantic.ValidationError:
        raise UserError(f"{path}: its entry 'policy' is damaged. Take that entry out.") from None


def memory_file(path: Path, attached: Attachments) -> Path:
    """Of the rule at `path`. A rule that was copied out of its run takes the memory.npz beside it."""
    if attached.memory and (in_run := path.parent / POLICIES / attached.memory).exists():
        return in_run
    beside = path.with_suffix(".npz")
    return beside if beside.exists() else path.parent / MEMORY_FILE


def memory_in(path: Path) -> Memory | None:
    try:
        return Memory.load(path)
    except UserError as error:
        notice_once(
            f"{error} The rule goes without, and may gain less. Copy {MEMORY_FILE} from its run, or train again."
        )
        return None


def _looks_like_path(text: str) -> bool:
    if os.path.exists(text):
        return True
    folder = text.replace("\\", "/").split("/")[0]
    return text.lower().endswith((".json", ".txt")) or (
        folder != text and (folder in ("", "~") or os.path.isdir(folder))
    )
