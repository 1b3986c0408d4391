"""Every timed solve of a run. Each is stored as it ends, and serves any later step that asks for the same."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dso_branch.evaluation.solving import Solve
from dso_branch.runtime import storage
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED

Solves = dict[int, dict[str, Solve]]
"""By the number of the case, and then by machine."""


class Batch(BaseModel):
    """One case, solved by one or several rules on one worker."""

    case: int
    instance: str
    key: str
    """Of the model, the seed, the user's parameters and limit, and the versions."""
    machine: str
    rules: list[dict[str, Any]]
    """Each rule's definition, with the digests of the user's features and of the memory."""
    solves: list[Solve]
    """Of the first rules, as far as the batch went."""


class History:
    def __init__(self, folder: Path | None, key_of: Callable[[int], str]) -> None:
        """`key_of` gives a case's key. Solves that were stored under another stay on disk, and are not used."""
        self.folder, self.key_of, self.batches = folder, key_of, list[Batch]()
        self._solves: dict[str, Solves] = defaultdict(dict)
        self._number = max((int(path.stem) for path in folder.glob("[0-9]" * 6 + ".json")), default=0) if folder else 0
        for batch in storage.read_records(folder, "history", Batch) if folder else ():
            if batch.key == key_of(batch.case):
                self._take(batch)

    def add(self, case: int, instance: str, machine: str, rules: list[Rule], solves: list[Solve]) -> Batch:
        about = {"case": case, "instance": instance, "machine": machine, "solves": solves}
        return self.adopt(about | {"rules": [rule.definition | rule.own_code for rule in rules]})

    def adopt(self, plain: dict[str, Any]) -> Batch:
        batch = Batch.model_validate({"key": self.key_of(plain["case"]), "machine": "unknown"} | plain)
        self._number += 1
        if self.folder:
            storage.write_document(self.folder / f"{self._number:06d}.json", "history", batch.model_dump())
        self._take(batch)
        return batch

    def of(self, rule: Rule) -> Solves:
        """The latest of each. A solve that ended before SCIP branched stands for any formula."""
        found: Solves = {}
        for key in (_without_formula(rule.definition | rule.own_code), rule.key):
            for case, solves in self._solves[key].items():
                found[case] = found.get(case, {}) | solves
        return dict(sorted(found.items()))

    def _take(self, batch: Batch) -> None:
        self.batches.append(batch)
        for rule, solve in zip(batch.rules, batch.solves, strict=False):
            shared = solve.root is None and solve.outcome.status != CRASHED
            for key in [storage.key_of(rule), *[_without_formula(rule)] * shared]:
                self._solves[key].setdefault(batch.case, {})[batch.machine] = solve


def _without_formula(definition: dict[str, Any]) -> str:
    hints = definition.get("hints")
    return storage.key_of(
        [*map(definition.get, ("parameters", "safeguard")), hints, hints and definition.get("memory")]
    )
