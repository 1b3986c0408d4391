"""A rule: a formula, where it decides, the SCIP parameters and hints that go with it, and where it came from."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from dso_branch.errors import UserError, quoted, unknown
from dso_branch.formula import parsing
from dso_branch.formula.expression import Formula
from dso_branch.runtime import own_features, storage
from dso_branch.solver import presets
from dso_branch.solver.extractor import Candidates
from dso_branch.solver.features.catalogue import PAST, known_features
from dso_branch.solver.memory.solves import Memory
from dso_branch.solver.parameters import Parameters

RULE_FILE = "rule.json"
LARGEST = 2**31 - 1
_LONGEST_HISTORY = {"seen_files": 25_000, "seen_models": 2000, "commands": 100}
"""Every solve reads the rule's file, so it keeps only the latest of these. The run's summary has all of the files."""

Advice = Literal["use it", "not proved", "keep the default"]
Hint = Literal["starts", "subproblem", "pseudocosts", "shift"]
HINTS: dict[Hint, str] = {
    "starts": "earlier solutions as starts",
    "subproblem": "a sub-problem near earlier solutions",
    "pseudocosts": "earlier pseudocosts",
    "shift": "earlier solutions shifted along the window",
}
_Size = Annotated[int, Field(ge=0, le=LARGEST, strict=True)]
_Signature = Annotated[str, Field(pattern=r"^(-?[0-9]+\.[0-9]+|nan) (-?[0-9]+\.[0-9]+|nan)$")]
_Amount = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class Deployment(BaseModel):
    """Where and how a formula decides. It is also the `rule` section of the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    max_depth: Annotated[int, Field(ge=-1, le=LARGEST)] = 15
    """The deepest level at which the rule decides; -1 for all. SCIP's default rule decides below."""
    max_nodes: Annotated[int, Field(ge=-1, le=LARGEST)] = -1
    """SCIP's default rule takes over after this many nodes; -1 for never."""
    shortlist: Annotated[int, Field(ge=1, le=LARGEST)] = 1
    """SCIP's default rule chooses among this many of the formula's best candidates; 1 leaves it no choice."""
    first_child: Literal["auto", "down", "up"] = "auto"
    """The child that is solved first: down, up, or auto for SCIP's choice."""

    def describe(self) -> str:
        parts = ["at every depth" if self.max_depth < 0 else f"at depths 0 to {self.max_depth}"]
        if self.max_nodes >= 0:
            parts.append(f"for the first {self.max_nodes} nodes")
        if self.shortlist > 1:
            parts.append(f"as a shortlist of {self.shortlist} for SCIP's default rule to choose from")
        if self.first_child != "auto":
            parts.append(f"the {self.first_child} child first")
        return ", ".join(parts)


class Safeguard(BaseModel):
    """What the safeguard knows of the models that a rule was made on. Work is LP iterations and nodes, summed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    variables: tuple[_Size, _Size] | None = None
    """The fewest and the most, before presolving."""
    constraints: tuple[_Size, _Size] | None = None
    usual_work: _Amount | None = None
    max_work: _Amount | None = None
    """Beyond it, a solve of a model of such a size goes back to SCIP's defaults."""
    tuned_time_limit: _Amount | None = None
    """The limit at which the rule was raced for the gap or the integral. Under it, its heuristics stay as raced."""


class Origin(BaseModel):
    """How a rule was made and how it did. A user's own entries are kept, and bad ones passed over."""

    model_config = ConfigDict(extra="allow", frozen=True)

    instances: list[str] | None = None
    commands: list[str] | None = None
    versions: dict[str, str] | None = None
    seed: int | None = None
    seen_files: list[str] | None = None
    """Short hashes of the files that had a part in a choice, the latest last."""
    seen_models: dict[str, _Signature] | None = None
    """For the latest of those, what tells their models in any other file."""
    contenders: list[str] | None = None
    """The other formulas of its search, which `tune` races again."""
    tuned_on: list[str] | None = None
    tuned_scip: bool | None = None
    verdict: str | None = None
    caveat: str | None = None
    """What its user has to be told of that verdict."""
    recommended: bool | None = None
    advice: Advice | None = None
    stock_rivals: list[str] | None = None
    """SCIP's own branching rules that its formula is held against beside the default, as its race found them."""
    stock_parameters: dict[str, Any] | None = None
    """The SCIP parameters that did best without the formula."""

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _or_none(cls, value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except pydantic.ValidationError:
            return None


@dataclass(frozen=True, eq=False)
class Rule:
    """What is raced, compared, attached and exported. `Rule()` is SCIP as it comes.

    Two rules are equal if their keys are, and so if they solve alike. The origin has no part in that.
    """

    formula: Formula | None = None
    """None leaves the branching to SCIP."""
    candidates: Candidates = "fractional"
    deployment: Deployment = field(default_factory=Deployment)
    parameters: Parameters = field(default_factory=dict)
    """SCIP's parameters and presets, by name. What the user has set wins over them."""
    origin: Origin = field(default_factory=Origin)
    safeguard: Safeguard | None = field(default_factory=Safeguard)
    """None switches it off."""
    hints: tuple[Hint, ...] = ()
    """What a solve takes from the memory, in the order of `HINTS`."""
    memory: Memory | None = field(default=None, repr=False)
    """It is no part of the rule's file."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def deployed(self, **changes: Any) -> "Rule":
        return replace(self, deployment=self.deployment.model_copy(update=changes))

    def noting(self, **entries: Any) -> "Rule":
        """With these entries in its origin."""
        return replace(self, origin=self.origin.model_copy(update=entries))

    def timed_on(self, *hashes: str) -> "Rule":
        """A model is never in its own memory. These are the hashes of the files that hold it."""
        return replace(self, memory=self.memory and self.memory.without(*hashes))

    @property
    def without_formula(self) -> "Rule":
        return replace(self, formula=None, candidates="fractional", deployment=Deployment())

    def shares_root_with(self, other: "Rule") -> bool:
        """Whether the two do the same until the first branching."""
        if self.hints and self.memory is not other.memory:
            return False
        return (self.parameters, self.hints, self.safeguard) == (other.parameters, other.hints, other.safeguard)

    @property
    def formula_reads_memory(self) -> bool:
        return bool(self.formula and {*PAST} & {*self.formula.features})

    @property
    def uses_memory(self) -> bool:
        return bool(self.hints) or self.formula_reads_memory

    @property
    def needs_recording(self) -> bool:
        """On a rolling horizon, the check presumes that the memory has the windows just before a model."""
        return bool(self.uses_memory and self.memory and self.memory.window)

    @property
    def acts(self) -> bool:
        """Whether it differs from SCIP's default."""
        return bool(self.formula or self.parameters or self.hints)

    @property
    def is_formula_alone(self) -> bool:
        return bool(self.formula and not self.parameters and not self.hints)

    @property
    def rivals_defaults(self) -> bool:
        """Whether it was made to beat SCIP's own defaults, even on a family, and not the papers' settings."""
        return bool(self.parameters) if self.origin.tuned_scip is None else self.origin.tuned_scip

    @property
    def definition(self) -> dict[str, Any]:
        """All that decides what it does, as plain values. Stored keys hash it, so what is not in use is left out."""
        found = {"formula": self.formula and str(self.formula), "candidates": self.candidates} | dict(self.deployment)
        if self.deployment.shortlist == 1:
            del found["shortlist"]
        if self.parameters:
            found["parameters"] = dict(self.parameters)
        if self.hints:
            found["hints"] = list(self.hints)
        if self.safeguard != Safeguard():
            found["safeguard"] = self.safeguard.model_dump(mode="json", exclude_none=True) if self.safeguard else False
        return found

    @property
    def own_code(self) -> dict[str, Any]:
        """What stored keys hash beside the definition: a user's feature or the memory can change and keep its name."""
        features = own_features.digests(self.formula.features if self.formula else ())
        found = {"own_features": features, "memory": self.uses_memory and self.memory and self.memory.digest}
        return {name: value for name, value in found.items() if value}

    @cached_property
    def key(self) -> str:
        return storage.key_of(self.definition | self.own_code)

    @classmethod
    def from_definition(cls, content: Mapping[str, Any]) -> "Rule":
        if "formula" not in content:
            raise UserError("It has no 'formula' entry. Add it, or make the rule again.")
        if not isinstance(text := content["formula"], str | None):
            raise UserError("Its formula is not text. Put it in quotes.")
        known = (
            "formula",
            "candidates",
            *Deployment.model_fields,
            "parameters",
            "hints",
            "safeguard",
            "origin",
            "policy",
        )
        for name in content.keys() - known:
            raise unknown("entry", name, known)
        if (candidates := content.get("candidates", "fractional")) not in get_args(Candidates):
            raise UserError(f"A rule's candidates cannot be {quoted(candidates)}. Use 'fractional' or 'pseudo'.")
        try:
            guard = content.get("safeguard", True)
            safeguard = None if guard is False else Safeguard.model_validate({} if guard is True else guard)
            deployment = Deployment.model_validate(
                {name: content[name] for name in Deployment.model_fields if name in content}, strict=True
            )
        except pydantic.ValidationError as failure:
            error = failure.errors()[0]
            name = str(next(iter(error["loc"]), "safeguard"))
            raise UserError(f"A rule's {name} cannot be {quoted(error['input'])}. {error['msg']}.") from None
        origin = Origin.model_validate(content["origin"] if isinstance(content.get("origin"), dict) else {})
        parameters = presets.checked(content.get("parameters", {}))
        if not isinstance(named := content.get("hints", []), list) or any(name not in [*HINTS] for name in named):
            raise UserError(f"A rule's hints cannot be {quoted(named)}. List some of {', '.join(HINTS)}.")
        formula, hints = None if text is None else parse(text), tuple(name for name in HINTS if name in named)
        return cls(formula, candidates, deployment, parameters, origin, safeguard, hints)

    def save(self, path: Path, policy: Mapping[str, Any] | None = None) -> None:
        """Rules are sent to others, so the file names no folder of this machine. `policy` is for one in a run."""
        origin = self.origin.model_dump(exclude_unset=True)
        for entry, most in _LONGEST_HISTORY.items():
            if isinstance(history := origin.get(entry), list):
                origin[entry] = history[-most:]
            elif history:
                origin[entry] = dict(list(history.items())[-most:])
        for entry in ("instances", "tuned_on"):
            if origin.get(entry):
                origin[entry] = [*map(_without_folders, origin[entry])]
        if origin.get("commands"):
            origin["commands"] = [*map(_command_without_folders, origin["commands"])]
        attached = {"policy": policy} if policy else {}
        storage.write_document(path, "rule", self.definition | attached | {"origin": origin})

    def required_formula(self, purpose: str) -> Formula:
        if self.formula is None:
            raise UserError(
                f"This rule has no formula to {purpose}: SCIP branches by itself. "
                "`dso-branch export RULE --format set` writes its parameters."
            )
        return self.formula


def hints_from(memory: Memory | None) -> list[Hint]:
    """Those that it can give."""
    if memory is None:
        return []
    lacks = {"pseudocosts": not any(len(past.branched) for past in memory.solves), "shift": not memory.window}
    return [hint for hint in HINTS if not lacks.get(hint)]


def _without_folders(path: str) -> str:
    return Path(path).name if Path(path).is_absolute() else path


def _command_without_folders(command: str) -> str:
    """A path may follow an equals sign, as in `--out=/runs/mine`."""
    try:
        words = shlex.split(command)
    except ValueError:  # the user has edited it
        return command
    plain = ["=".join(map(_without_folders, word.split("=", 1))) for word in map(_without_folders, words)]
    return command if plain == words else shlex.join(plain)


def parse(text: str) -> Formula:
    """Read a formula such as `"slack * (ps_product + 0.1)"`. Bad text raises `UserError`; none is executed."""
    return parsing.parse(text, known_features())
