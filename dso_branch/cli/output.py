"""Results as text for people, or as JSON."""

import json
from collections.abc import Callable
from typing import Any


def show(result: dict[str, Any], as_json: bool, describe: Callable[[dict[str, Any]], str]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False) if as_json else describe(result))
