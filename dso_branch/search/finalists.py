"""Validated formulas: the best of them, the best of each length, their Pareto front, and the file that keeps them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.formula.simplification import READABLE
from dso_branch.runtime import storage
from dso_branch.solver.rule import parse

FINALISTS_FILE = "finalists.json"
KEPT = 50
"""How many of the best are kept, besides the Pareto front."""
_READABLE_RUNGS = 5
_HOPELESS = 0.9
"""Below this share of the best graded reward, a short formula is not worth a solve."""


@dataclass(frozen=True)
class Finalist:
    formula: Formula
    iteration: int
    cost: float
    """Microseconds a decision."""
    train_top1: float
    valid_top1: float
    valid_graded: float
    valid_reward: float

    def dominates(self, other: "Finalist") -> bool:
        """At least as good in accuracy, length and cost alike."""
        return (
            self.valid_top1 >= other.valid_top1 and len(self.formula) <= len(other.formula) and self.cost <= other.cost
        )


class Finalists:
    def __init__(self, entries: Iterable[Finalist] = ()) -> None:
        self.ranked: list[Finalist] = []
        """Highest validation reward first. Of formulas that score alike only the best stands here."""
        self.front: list[Finalist] = []
        """Those that no other beats in validation accuracy, length and cost at once; shortest first."""
        self.ladder: list[Finalist] = []
        """From short to long, each with a higher validation reward than all before it."""
        self.add(entries)

    def add(self, entries: Iterable[Finalist]) -> None:
        entries = list(entries)
        distinct: dict[tuple[float, float], Finalist] = {}
        for entry in sorted([*self.ranked, *entries], key=lambda entry: (-entry.valid_reward, len(entry.formula))):
            distinct.setdefault((entry.valid_graded, entry.train_top1), entry)
        self.ranked = list(distinct.values())[:KEPT]
        for entry in entries:
            if not any(member.dominates(entry) for member in self.front):
                self.front = [member for member in self.front if not entry.dominates(member)] + [entry]
        self.front.sort(key=lambda entry: (len(entry.formula), entry.cost))
        rungs, self.ladder = [*self.ladder, *entries], []
        for entry in sorted(rungs, key=lambda entry: (len(entry.formula), -entry.valid_reward)):
            if not self.ladder or entry.valid_reward > self.ladder[-1].valid_reward:
                self.ladder.append(entry)

    @property
    def readable(self) -> list[Formula]:
        """The rungs of the ladder that are short enough to read and good enough for a solve, the best first."""
        least = _HOPELESS * self.ranked[0].valid_graded
        rungs = [entry for entry in reversed(self.ladder) if len(entry.formula) <= READABLE][:_READABLE_RUNGS]
        return [entry.formula for entry in rungs if entry is rungs[0] or entry.valid_graded >= least]

    @property
    def entries(self) -> list[Finalist]:
        return [*dict.fromkeys([*self.ranked, *self.front, *self.ladder])]

    def plain(self) -> dict[str, Any]:
        def listed(entries: list[Finalist]) -> list[dict[str, object]]:
            return [vars(entry) | {"formula": str(entry.formula), "length": len(entry.formula)} for entry in entries]

        return {"ranked": listed(self.ranked), "pareto_front": listed(self.front), "ladder": listed(self.ladder)}

    @classmethod
    def from_plain(cls, content: dict[str, Any]) -> "Finalists":
        def entry(formula: str, length: int, **figures: Any) -> Finalist:
            return Finalist(parse(formula), **figures)

        ranked, front = ([entry(**each) for each in content[key]] for key in ("ranked", "pareto_front"))
        finalists = cls([*(entry(**each) for each in content.get("ladder", ())), *ranked, *front])
        finalists.ranked, finalists.front = ranked, front
        return finalists

    def save(self, run: Path) -> None:
        storage.write_document(run / FINALISTS_FILE, "finalists", self.plain())

    @classmethod
    def load(cls, run: Path) -> "Finalists":
        path = run / FINALISTS_FILE
        if not path.is_file():
            raise UserError(f"There is no {path}. This needs the folder of a finished run.")
        try:
            finalists = cls.from_plain(storage.read_document(path, "finalists"))
        except (KeyError, TypeError):
            finalists = cls()
        if not finalists.ranked:
            raise UserError(f"{path} is damaged. Restore it, or train again.")
        return finalists
