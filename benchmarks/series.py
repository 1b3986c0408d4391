"""From nothing to a verdict on public series, each within its budget: the runs behind a table in docs/benchmarks.md.

It does the named series, or all that series.csv lacks, and writes their solves there. A stopped run goes on.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.solve_time import COLUMNS, Solve, cell, publish, published, rule_key, trained
from dso_branch.data.source import Source
from dso_branch.evaluation.baselines import DEFAULT, with_stock_rows
from dso_branch.evaluation.comparison import Comparison
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.runs import RULE_NAME, Run
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.workers import open_pool

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("series_rules")

SERIES = {
    "rhs-2": "--budget 40m",
    "all-1": "--budget 90m",
    "obj-1": "--budget 30m --objective gap --time-limit 20",
    "rhs-obj-2": "--budget 90m",
    "network-design": "--budget 12m --jobs 1",
}
"""The flags of `dso-branch train --tune-scip`."""


def measure(name: str, folder: Path) -> list[Solve]:
    """The run's final check, and after its budget the test files that the check had no time for."""
    out = Path("logs/series", name)
    result = trained(
        out, "--instance", str(folder), "--tune-scip", *SERIES[name].split(), "--samples", f"{out}-samples"
    )
    check, rule, source = result["check"], load_rule(out), Source.load(str(folder))
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{name}.json")

    count = max(check["cases"] + check["crashed"], source.split("test").distinct)
    stream = case_stream([Source.load(str(folder), Run.open(out).config)], "test")
    cases = [replace(stream(number), time_limit=check["time_limit"]) for number in range(count)]
    comparison = Comparison(Path(check["folder"]), with_stock_rows({DEFAULT: Rule(), RULE_NAME: rule}), cases)
    with open_pool(1 if "--jobs 1" in SERIES[name] else None) as pool:
        comparison.run(pool)
    return [
        {
            "run": name,
            "instance": row.instance,
            "seed": str(row.seed),
            "policy": policy,
            **{column: cell(column, getattr(outcome, column)) for column in COLUMNS[3:]},
            "rule": rule_key(rule) if policy == RULE_NAME else "",
            "in_verdict": str(int(number < check["cases"] + check["crashed"])),
            "job_seconds": f"{result['seconds']:.0f}",
        }
        for number, row in enumerate(comparison.rows())
        for policy, outcome in row.outcomes.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a subfolder for each series")
    parser.add_argument("names", nargs="*", metavar="SERIES", help=", ".join(SERIES))
    given = parser.parse_args()
    for name in given.names or [name for name in SERIES if name not in published(TABLE)]:
        if name not in SERIES or not (given.folder / name).is_dir():
            parser.error(f"{name} is no series in {given.folder}. See --help.")
        publish(name, measure(name, given.folder / name), TABLE, SERIES)
