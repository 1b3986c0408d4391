"""The shipped formulas against SCIP's own branching: the runs behind tables that solve_time_figures prints.

It does the named runs, or all that solve_time.csv lacks, and writes their solves there. A stopped run goes on.
"""

import argparse
import csv
import io
import json
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.common import command_line
from dso_branch.instances.families import FAMILIES
from dso_branch.runs import recorded
from dso_branch.runtime import storage
from dso_branch.solver.rule import Rule

TABLE = Path(__file__).with_suffix(".csv")
COLUMNS = ("instance", "seed", "policy", "status", "seconds", "nodes", "fair_nodes", "gap", "objective")

LLM4BRANCH = "benchmarks/llm4branch.json"
"""A file, because `--set rule.max_depth` would change every rule of the run."""

_OTHER_MEDIUM = "benchmarks/from_nothing_rules/cauctions-medium-1.json"

_COUNTS = {
    "easy": {"setcover": 20, "cauctions": 20, "facilities": 12, "indset": 12},
    "medium": {"setcover": 8, "cauctions": 8, "facilities": 6, "indset": 6},
    "default": dict.fromkeys(FAMILIES, 10),
}
"""Few enough instances that all runs but the hard one take about three hours on two cores."""

_FLAGS = {
    "easy": "root --time-limit 180 --set evaluate.baselines=[pscost]",
    "medium": "--size medium --time-limit 600 --set evaluate.baselines=[]",
    "default": "--scip default --time-limit 600 --set evaluate.baselines=[]",
}
_HARD = "--size hard --count 6 --objective gap --time-limit 300"

Solve = dict[str, str]


def _arguments(family: str, kind: str) -> list[str]:
    rules = [family, *[LLM4BRANCH] * (family == "indset" and kind in ("easy", "medium"))]
    return [*rules, *_FLAGS[kind].split(), "--instance", family, "--count", str(_COUNTS[kind][family])]


RUNS = {
    **{f"{family}-{kind}": _arguments(family, kind) for kind in _COUNTS for family in FAMILIES},
    "cauctions-hard": f"cauctions {_OTHER_MEDIUM} --instance cauctions {_HARD} --set evaluate.baselines=[]".split(),
    "miplib3": ["general", "--seeds", "2", "--set", "evaluate.split=all", "--set", "evaluate.baselines=[pscost]"],
}
"""The arguments of `dso-branch evaluate`."""


def rule_key(rule: Rule) -> str:
    """Ties a figure to the rule that it was measured with. What its safeguard costs is measured apart."""
    return recorded.rule_key(rule.definition)


def published(table: Path = TABLE) -> dict[str, list[Solve]]:
    runs: dict[str, list[Solve]] = {}
    for solve in csv.DictReader(table.read_text().splitlines() if table.exists() else ()):
        runs.setdefault(solve["run"], []).append(solve)
    return runs


def asked_for(runs: Collection[str], table: Path, description: str) -> Iterator[str]:
    """The runs that the command line names, or else those that the table lacks."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(runs))
    for run in parser.parse_args().runs or [name for name in runs if name not in published(table)]:
        if run not in runs:
            parser.error(f"{run} is no run. See --help.")
        yield run


def series_asked_for(names: Collection[str], description: str) -> list[tuple[str, Path]]:
    """Those that the command line names, each with its folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="with a folder for each series")
    parser.add_argument("runs", nargs="+", choices=names, metavar="SERIES", help=", ".join(names))
    given = parser.parse_args()
    return [(name, given.folder / name) for name in given.runs]


def command(*arguments: str, constants: Mapping[str, object] | None = None) -> dict[str, Any]:
    done = subprocess.run([*command_line(constants), *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def trained(out: Path, *flags: str, constants: Mapping[str, object] | None = None) -> dict[str, Any]:
    """A new run with these flags, or the one that is there, gone on with."""
    return command("train", *(["--resume"] if out.exists() else [*flags, "--out"]), str(out), constants=constants)


def measure(name: str, *more: str) -> list[Solve]:
    labels = {file: Path(file).stem for file in (LLM4BRANCH, _OTHER_MEDIUM)}
    return evaluated(name, [*RUNS[name], *more, "--out", f"logs/solve_time/{name}"], labels)


def evaluated(name: str, arguments: list[str], labels: dict[str, str]) -> list[Solve]:
    """The solves of one `dso-branch evaluate`, with `labels` in place of the rules' paths."""
    result = command("evaluate", *arguments)
    keys = {each["name"]: rule_key(Rule.from_definition(each["rule"])) for each in result["policies"] if "rule" in each}
    return [
        {
            "run": name,
            **{column: cell(column, solve[column]) for column in COLUMNS},
            "policy": labels.get(solve["policy"], solve["policy"]),
            "rule": keys.get(solve["policy"], ""),
        }
        for solve in result["solves"]
    ]


def cell(column: str, value: Any) -> str:
    if isinstance(value, float):
        return format(value, ".9g" if column == "objective" else ".4g")
    return "" if value is None else str(value)


def publish(name: str, solves: list[Solve], table: Path = TABLE, order: Iterable[str] = RUNS) -> None:
    runs, text = published(table) | {name: solves}, io.StringIO()
    columns = dict.fromkeys(column for own in runs.values() for solve in own for column in solve)
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(solve for each in order for solve in runs.get(each, ()))
    storage.write_text(table, text.getvalue())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--miplib", metavar="FOLDER", help="the MIPLIB 3 files; without it, that run is left out")
    given = parser.parse_args()
    folders = {"miplib3": given.miplib}
    for run in given.runs or [name for name in RUNS if name not in published() and folders.get(name, True)]:
        if run not in RUNS or not folders.get(run, True):
            parser.error(f"{run} is no run, or needs its folder. See --help.")
        publish(run, measure(run, *(["--instance", folders[run]] if run in folders else [])))
