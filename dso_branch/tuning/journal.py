"""Finished heats, each stored as it ends, so that a stopped tuning goes on where it was."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dso_branch.errors import NewerFormat, UserError
from dso_branch.evaluation.objective import TIME
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.solver.rule import Rule


@dataclass(frozen=True)
class Heat:
    """One case, solved by one or several entrants on one worker."""

    stage: str
    case: int
    instance: str
    entrants: list[Rule]
    points: list[list[float]]
    """Where the optimiser proposed the entrants, the vector behind each."""
    solves: list[Solve]
    """Of the first entrants, as far as the heat went."""
    at: float
    """The seconds of the budget that were spent when it ended."""

    @property
    def root(self) -> Outcome | None:
        return self.solves[0].root if self.solves else None

    @property
    def outcomes(self) -> list[Outcome]:
        return [solve.outcome for solve in self.solves]

    @property
    def compares(self) -> bool:
        """Whether it says anything about its entrants' branching."""
        return self.root is not None and len(self.solves) == len(self.entrants) and TIME.compares(self.outcomes)


def write_heat(folder: Path, number: int, heat: Heat) -> None:
    content: dict[str, Any] = {name: getattr(heat, name) for name in ("stage", "case", "instance", "points", "at")}
    content["entrants"] = [None if rule == Rule() else rule.definition for rule in heat.entrants]
    content["root"] = heat.root and asdict(heat.root)
    content["laps"] = [
        {"outcome": asdict(solve.outcome), "formula_seconds": solve.formula_seconds}
        | ({"profile": solve.profile} if solve.profile else {})
        for solve in heat.solves
    ]
    storage.write_document(folder / "heats" / f"{number:05d}.json", "heat", content)


def next_number(folder: Path) -> int:
    return 1 + max((int(path.stem) for path in folder.glob("heats/*.json") if path.stem.isdecimal()), default=-1)


def read_heats(folder: Path) -> list[Heat]:
    """In the order in which they ended."""
    heats = []
    for path in folder.glob("heats/*.json"):
        try:
            content = storage.read_document(path, "heat")
            content["entrants"] = [Rule.from_definition(rule) if rule else Rule() for rule in content["entrants"]]
            root = Outcome(**stored) if (stored := content.pop("root")) else None
            solves = [
                Solve(**lap | {"outcome": Outcome(**lap["outcome"]), "root": root}) for lap in content.pop("laps")
            ]
            heats.append(Heat(**content, solves=solves))
        except NewerFormat:
            raise
        except (UserError, KeyError, TypeError):
            log.warning("%s cannot be read, and is passed over.", path)
    return sorted(heats, key=lambda heat: heat.at)
