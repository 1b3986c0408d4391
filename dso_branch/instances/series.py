"""A series: one model with changing data, whose files have an order and share their variables' names."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from dso_branch.instances.reading.files import read_model
from dso_branch.solver import scip


def natural(path: Path) -> tuple[list[str | int], str]:
    """A key that sorts day9 before day10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path.name


def in_order(files: Mapping[str, Path]) -> dict[str, Path]:
    return dict(sorted(files.items(), key=lambda item: natural(item[1])))


def share_names(files: Mapping[str, Path]) -> bool:
    """Whether most integer variables of the last model are in the one before it. `files` are by hash."""
    last = [*in_order(files).items()][-2:]
    return len(last) == 2 and _share_names(*last)


@cache
def _share_names(*files: tuple[str, Path]) -> bool:
    earlier, later = (_integer_names(path) for _, path in files)
    return 2 * len(earlier & later) > len(later)


def _integer_names(path: Path) -> set[str]:
    model = read_model(path)
    with scip.freeing(model):
        return {variable.name for variable in model.getVars() if variable.vtype() != "CONTINUOUS"}
