"""A job's result as the Python API returns it."""

from collections.abc import Callable
from typing import Any

import yaml


class Summarised(dict[str, Any]):
    """A dict that shows as the command's last screen. Printed, copied or stored, it is a plain one."""

    def __init__(self, result: dict[str, Any], describe: Callable[[dict[str, Any]], str]) -> None:
        super().__init__(result)
        self._text = f"{describe(result)}\n\nA dict; `dict(result)` shows all of it."

    def __repr__(self) -> str:
        return self._text

    __str__ = dict.__repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


for _dumper in (yaml.Dumper, yaml.SafeDumper, yaml.representer.SafeRepresenter):
    _dumper.add_representer(Summarised, yaml.representer.SafeRepresenter.represent_dict)
