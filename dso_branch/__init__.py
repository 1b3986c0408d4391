"""Discover one-line branching formulas that make SCIP faster. The names in `__all__` are the whole public API."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dso_branch.errors import UserError

if TYPE_CHECKING:
    from dso_branch.api import (
        accuracy,
        attach,
        collect,
        evaluate,
        export,
        feature,
        load_samples,
        node_graph,
        parse,
        profile,
        report,
        status,
        train,
        tune,
    )

__all__ = [
    "UserError",
    "accuracy",
    "attach",
    "collect",
    "evaluate",
    "export",
    "feature",
    "load_samples",
    "node_graph",
    "parse",
    "profile",
    "report",
    "status",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `dso-branch --help` waits for neither numba nor SCIP.
    if name in __all__:
        return getattr(importlib.import_module("dso_branch.api"), name)
    raise AttributeError(f"module 'dso_branch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module behind `python -m dso_branch.train`, as pydoc does, must not hide the function `train`.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
