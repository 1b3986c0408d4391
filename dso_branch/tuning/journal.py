"""Finished heats, each stored as it ends, so that a stopped tuning goes on where it was."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.solving import Outcome
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.solver.rule import Rule
from dso_branch.tuning.heats import Entrant, Lap

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Heat:
    stage: str
    case: int
    instance: str
    entrants: list[Entrant]
    points: list[list[float]]
    """Where the optimiser proposed the entrants, the vector behind each."""
    root: Outcome | None
    laps: list[Lap]
    at: float
    """The seconds of the budget that were spent when it ended."""

    @property
    def complete(self) -> bool:
        return self.root is not None and len(self.laps) == len(self.entrants)


def write_heat(folder: Path, heat: Heat) -> None:
    content: dict[str, Any] = {name: getattr(heat, name) for name in ("stage", "case", "instance", "points", "at")}
    content |= {
        "entrants": [rule and rule.definition for rule in heat.entrants],
        "root": heat.root and asdict(heat.root),
    }
    content["laps"] = [asdict(lap) for lap in heat.laps]
    storage.write_document(folder / "heats" / f"{heat.case:05d}.json", "heat", FORMAT_VERSION, content)


def read_heats(folder: Path) -> list[Heat]:
    """In the order in which they ended."""
    heats = []
    for path in folder.glob("heats/*.json"):
        try:
            content = storage.read_document(path, "heat", FORMAT_VERSION)
            content["entrants"] = [rule and Rule.from_definition(rule) for rule in content["entrants"]]
            content["root"] = content["root"] and Outcome(**content["root"])
            content["laps"] = [Lap.from_plain(lap) for lap in content["laps"]]
            heats.append(Heat(**content))
        except (UserError, KeyError, TypeError):
            log.warning("%s cannot be read, and is passed over.", path)
    return sorted(heats, key=lambda heat: heat.at)
