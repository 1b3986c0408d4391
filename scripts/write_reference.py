"""Writes docs/features.md and docs/settings.md from the definitions: `python scripts/write_reference.py`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from dso_branch.formula.operators import OPERATORS
from dso_branch.settings.loading import FAMILY_DEFAULTS, PRACTISING, QUICK, TUNING_SCIP, setting_fields
from dso_branch.solver.features.catalogue import GROUPS

DOCS = Path(__file__).parents[1] / "docs"
MARKER = "<!-- scripts/write_reference.py writes everything below this line. -->\n"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def features() -> str:
    text = "\n## Operators\n\n"
    text += table(["Name", "Written", "Means"], ((n, f"`{o.symbol or n}`", o.meaning) for n, o in OPERATORS.items()))
    text += "\n## Features by group\n"
    for group in GROUPS:
        text += f"\n### {group.name}: {group.cost:g} µs{', computed at the root' * group.root}\n\n"
        text += "".join(f"- `{name}`: {meaning}\n" for name, meaning in group.meanings.items())
    return text


def settings() -> str:
    rows = (
        (f"`{name}`", f"`{json.dumps(field.default)}`", " ".join(str(field.description).split()))
        for name, field in setting_fields().items()
    )
    text = "\n## Every setting\n\n" + table(["Setting", "Default", "Meaning"], rows)
    layers = {**FAMILY_DEFAULTS, "`train` with practice": PRACTISING, "`--tune-scip`": TUNING_SCIP, "`--quick`": QUICK}
    changes = ((name, ", ".join(f"`{k}={v}`" for k, v in layer.items())) for name, layer in layers.items() if layer)
    return text + "\n## What families and flags change\n\n" + table(["For", "Defaults"], changes)


def pages() -> dict[Path, str]:
    generated = {DOCS / "features.md": features(), DOCS / "settings.md": settings()}
    return {path: path.read_text("utf-8").partition(MARKER)[0] + MARKER + text for path, text in generated.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
