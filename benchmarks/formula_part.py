"""The formula's part on real models: a whole rule over the best of SCIP's own branching under the same parameters.

For each named series, `train --tune-scip` gets 20 minutes on one core. The last ten files are its test models, and each
is then solved with two seeds. A stopped run goes on.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks import rivals
from benchmarks.solve_time import Solve, publish, series_asked_for, trained
from dso_branch.data.source import Source
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.roles import RULE_NAME, Entrant, Role
from dso_branch.evaluation.solving import Case
from dso_branch.instances import series
from dso_branch.instances.reading.files import model_files
from dso_branch.solver import stock
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import load_rule

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("formula_part_rules")
SERIES = ("molecules", "trains", "portfolio", "network-design", "maxsat")
STOCK = (stock.DEFAULT, stock.LIGHT, stock.PSCOST)
LOGS = Path("logs/formula_part")
_TEST_FILES, _SEEDS, _LIMIT = 10, 2, 60


def files_in(folder: Path) -> list[Path]:
    return sorted(model_files(folder / "models" if (folder / "models").is_dir() else folder), key=series.natural)


def laid_out(name: str, folder: Path) -> Path:
    """A copy of the series, with its last files in test/."""
    copy = LOGS / f"{name}-models"
    files = files_in(folder)
    if not copy.exists():
        (copy / "test").mkdir(parents=True)
        for path in files:
            shutil.copy(path, copy / "test" if path in files[-_TEST_FILES:] else copy)
    return copy


def with_stock_branching(rule: Rule, name: str) -> Rule:
    others = {key: value for key, value in rule.parameters.items() if not key.startswith("branching/relpscost/")}
    return replace(rule.without_formula, parameters=stock.with_rule(others, name), safeguard=None)


def test_cases(models: str) -> list[Case]:
    stream = case_stream([Source.load(models)], "test")
    return [replace(stream(number), time_limit=_LIMIT) for number in range(_SEEDS * _TEST_FILES)]


def measure(name: str, folder: Path) -> list[Solve]:
    """No row has a safeguard, which would hand the hardest solves of all rows to the same defaults."""
    models, out = laid_out(name, folder), LOGS / name
    flags = ["--instance", str(models), "--tune-scip", "--budget", "20m", "--jobs", "1"]
    summary = trained(out, *flags, "--samples", str(LOGS / "samples"))
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{name}.json")
    rule = replace(load_rule(out), safeguard=None)
    entrants = [Entrant(each, Role.BASELINE, with_stock_branching(rule, each)) for each in STOCK]
    entrants.append(Entrant(RULE_NAME, Role.CANDIDATE, rule))
    rows = rivals.solved(out / "formula-part", entrants, test_cases(str(models)))
    return rivals.as_solves(name, rows, rule, summary["seconds"])


if __name__ == "__main__":
    for run, its_folder in series_asked_for(SERIES, __doc__):
        publish(run, measure(run, its_folder), TABLE, SERIES)
