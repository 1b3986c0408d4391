"""Tells kinds of model apart, such as the stages of one job, by the names and the number of their variables."""

from collections.abc import Mapping
from pathlib import Path

import pyscipopt
from pydantic import BaseModel

from dso_branch.solver.memory.window import stem_of

_GAP = 4
"""Where names tell nothing, so many times the variables make another kind, if no model lies between."""
_FEWEST = 3
"""Models of one kind."""


class Outline(BaseModel, frozen=True):
    stems: frozenset[int] = frozenset()
    """Of the integer variables' names."""
    variables: int = 0

    @classmethod
    def of(cls, model: pyscipopt.Model) -> "Outline":
        integer = (variable for variable in model.getVars() if variable.vtype() != "CONTINUOUS")
        return cls(stems=frozenset(stem_of(variable.name) for variable in integer), variables=model.getNVars())

    def is_like(self, smaller: "Outline") -> bool:
        stems = self.stems | smaller.stems
        if len(stems) <= 1:
            return self.variables < _GAP * smaller.variables
        return 2 * len(self.stems & smaller.stems) > len(stems)


def kinds(outlines: Mapping[Path, Outline]) -> list[list[Path]]:
    """The files of each kind that has several, the largest models last."""
    groups: list[list[Path]] = []
    for path in sorted(outlines, key=lambda path: outlines[path].variables):
        group = next((group for group in groups if outlines[path].is_like(outlines[group[-1]])), None)
        if group is None:
            groups.append([path])
        else:
            group.append(path)
    return [sorted(group) for group in groups if len(group) >= _FEWEST]
