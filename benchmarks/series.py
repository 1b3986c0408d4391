"""From nothing to a verdict on each series, beside SCIP's defaults, easycip, HiGHS and SMAC3.

It does the named series, or all that series.csv lacks, and writes their solves there. A stopped run goes on.

FOLDER has a subfolder for each. `power-grid` is the days 153 to 212 of examples/power_grid.py, and `rolling` is 40
windows of that model from day 196 on, four hours apart. Of the following it has the first 40 files. `network-design`
and `maxsat` are FCMCNF/test and WPMS/transfer of learn2comparenodes. In MIPcc23, `rhs-2` is vary_rhs/series_2, `all-1`
vary_matrix_rhs_bounds_obj/series_1, `bnd-1` vary_bounds/series_1, `rhs-obj-2` vary_rhs_obj/series_2, and `obj-1` and
`obj-2` are in vary_obj.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rivals
from benchmarks.solve_time import Solve, publish, published, trained
from dso_branch.solver.rule import RULE_FILE

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("series_rules")

REAL = {
    "portfolio": "--budget 10m --jobs 1",
    "trains": "--budget 10m --jobs 1",
    "molecules": "--budget 10m --jobs 1",
    "rolling": "--budget 10m --jobs 1 --scip limits/gap=0.005",
    "power-grid": "--budget 10m --jobs 1 --scip limits/gap=0.005 --time-limit 120",
}
"""Those of real data."""
SERIES = REAL | {
    "network-design": "--budget 40m --jobs 1",
    "maxsat": "--budget 40m --jobs 1",
    "rhs-2": "--budget 45m",
    "all-1": "--budget 60m --time-limit 180",
    "obj-2": "--budget 45m --jobs 1 --objective integral --time-limit 25",
    "bnd-1": "--budget 45m --jobs 1 --objective integral --time-limit 25",
    "obj-1": "--budget 45m --jobs 1 --objective gap --time-limit 20",
    "rhs-obj-2": "--budget 45m --jobs 1",
}
"""The flags of `dso-branch train --tune-scip`."""


def measure(name: str, folder: Path) -> Iterator[list[Solve]]:
    out = Path("logs/series", name)
    folder = folder / "models" if (folder / "models").is_dir() else folder
    trained(out, "--instance", str(folder), "--tune-scip", *SERIES[name].split(), "--samples", f"{out}-samples")
    shutil.copyfile(out / RULE_FILE, RULES / f"{name}.json")
    return rivals.of_run(name, out, str(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a subfolder for each series")
    parser.add_argument("names", nargs="*", metavar="SERIES", help=", ".join(SERIES))
    given = parser.parse_args()
    for name in given.names or [name for name in SERIES if name not in published(TABLE)]:
        if name not in SERIES or not (given.folder / name).is_dir():
            parser.error(f"{name} is no series in {given.folder}. See --help.")
        for solves in measure(name, given.folder / name):
            publish(name, solves, TABLE, SERIES)
