"""Writes the solve-time tables and the plot of the docs and the README, from the stored solves, and prints more."""

import re
from pathlib import Path

from benchmarks import tuners
from benchmarks.figures import of_families, of_safeguard, of_series
from benchmarks.figures.cells import markdown

DOCS = Path(__file__).parents[1] / "docs"
_TABLES = re.compile(r"(<!-- solve_time_figures: (\w+) -->\n).*?(<!-- end -->)", re.S)


def pages() -> dict[Path, str]:
    tables = {
        "headline": of_series.table_of_headline(),
        "formula_part": of_series.table_of_formula_part(),
        "real": of_series.table_of_real_data(),
        "real_parts": of_series.table_of_parts(),
        "budgets": of_series.table_of_budgets(),
        "tuners": markdown(*tuners.table()),
        "series": of_series.table_of_other_series(),
        "replay": of_series.table_of_replay(),
        "parameters": of_families.tables_of_parameters(),
        "from_nothing": of_families.table_from_nothing(),
    }
    return {
        page: _TABLES.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text("utf-8"))
        for page in (DOCS / "benchmarks.md", DOCS.parent / "README.md")
    }


if __name__ == "__main__":
    for path, text in (pages() | {DOCS / "speedup.svg": of_series.plot()}).items():
        path.write_text(text, "utf-8")
    print(
        of_families.tables_of_formulas(),
        of_safeguard.table_of_limits(),
        of_safeguard.table_of_costs(),
        of_safeguard.table_of_tail(),
        sep="\n",
    )
