"""A search space: for each setting a list of choices, or a range."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import TypeAdapter, ValidationError

from dso_branch.errors import UserError
from dso_branch.settings.loading import Layer, file_layer, load_settings, setting_fields

Space = dict[str, BaseDistribution]

_SWEPT = ("seed", "language.", "agent.", "reward.", "genetic.", "search.")
_RANGE_KEYS = ("low", "high", "log")


def read_space(path: Path) -> Space:
    ranges: dict[str, dict[str, Any]] = {}
    space: Space = {}
    for name, value in file_layer(path).items():
        setting, _, key = name.rpartition(".")
        if key in _RANGE_KEYS:
            ranges.setdefault(setting, {})[key] = value
        elif isinstance(value, list) and value:
            _check(path, name, value)
            space[name] = choices([_typed(name, each) for each in value])
        else:
            raise UserError(
                f"{path}: {name} is neither a list of choices nor a range. Write [a, b] or {{low: a, high: b}}."
            )
    for name, given in ranges.items():
        _check(path, name, [given])
        whole = "float" not in str(setting_fields()[name].annotation)
        try:
            low, high, log = float(given["low"]), float(given["high"]), bool(given.get("log"))
            space[name] = IntDistribution(int(low), int(high), log) if whole else FloatDistribution(low, high, log)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise UserError(
                f"{path}: the range of {name} is not valid. Give a low below a high, and above 0 for log."
            ) from None
    if not space:
        raise UserError(f"{path} holds no search space. Write lines such as `agent.units: [32, 64]`.")
    return space


def choices(values: list[Any]) -> BaseDistribution:
    """As JSON texts, since Optuna stores no lists."""
    return CategoricalDistribution(list(dict.fromkeys(json.dumps(value) for value in values)))


def grid_size(space: Space) -> int | None:
    """None if there is a range."""
    sizes = [len(each.choices) for each in space.values() if isinstance(each, CategoricalDistribution)]
    return math.prod(sizes) if len(sizes) == len(space) else None


def layer_of(parameters: dict[str, Any]) -> Layer:
    return {name: json.loads(value) if isinstance(value, str) else value for name, value in parameters.items()}


def _typed(name: str, value: Any) -> Any:
    """YAML leaves a number such as 1e-3 as text."""
    kind: Any = setting_fields()[name].annotation if isinstance(value, str) else Any
    with suppress(ValidationError):
        return TypeAdapter(kind).validate_python(value)
    return value


def _check(path: Path, name: str, values: list[Any]) -> None:
    """Values that are wrong only together with others fail their own trial."""
    if name not in setting_fields():
        load_settings(None, {name: values[0]})
    if not name.startswith(_SWEPT):
        raise UserError(f"{path}: {name} cannot be swept, since all trials share their samples. Give it with --set.")
