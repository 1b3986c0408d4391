"""`train --tune-scip` against SMAC3, with ten minutes on one core each.

Both get a series without its last nine files, which are solved afterwards. A stopped run goes on.
"""

import json
import shutil
import time
from pathlib import Path

from benchmarks import formula_part, rivals
from benchmarks.solve_time import Solve, publish, series_asked_for, trained
from dso_branch.evaluation.roles import DEFAULT, RULE_NAME, Entrant, Role
from dso_branch.evaluation.solving import Case, load_native_code, solve_all
from dso_branch.instances.sources import FileInstance
from dso_branch.runtime import storage
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.tuning.switches import Setting, parameters_of

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("ten_minutes_rules")
SERIES = ("portfolio", "molecules", "trains")
SMAC = "SMAC3"
_LOGS = Path("logs/ten_minutes")
_SECONDS, _LATER_FILES, _LIMIT = 600, 9, 60


def by_smac(name: str, files: list[Path]) -> Rule:
    from benchmarks import smac3

    def solve(setting: Setting, model: int, seed: int) -> float:
        rule = Rule(parameters=parameters_of(setting), safeguard=None)
        return smac3.penalised(solve_all(Case(FileInstance(files[model]), seed, {}, 30), [rule])[0].outcome, 30)

    path = _LOGS / f"{name}-smac.json"
    if not path.exists():
        load_native_code()
        end = time.monotonic() + _SECONDS
        best = next(setting for setting in smac3.incumbents(solve, len(files), 0) if time.monotonic() > end)
        storage.write_text(path, json.dumps(parameters_of(best)))
    return Rule(parameters=json.loads(path.read_text()), safeguard=None)


def by_us(name: str, files: list[Path]) -> Rule:
    models, out = _LOGS / f"{name}-models", _LOGS / name
    models.mkdir(parents=True, exist_ok=True)
    for path in files:
        shutil.copy(path, models)
    flags = ["--instance", str(models), "--tune-scip", "--budget", str(_SECONDS), "--jobs", "1"]
    trained(out, *flags, "--samples", str(_LOGS / "samples"))
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{name}.json")
    return load_rule(out)


def measure(name: str, folder: Path) -> list[Solve]:
    files = formula_part.files_in(folder)
    earlier, later = files[:-_LATER_FILES], files[-_LATER_FILES:]
    theirs, ours = by_smac(name, earlier), by_us(name, earlier)
    entrants = [DEFAULT, Entrant(SMAC, Role.BASELINE, theirs), Entrant(RULE_NAME, Role.CANDIDATE, ours)]
    cases = [Case(FileInstance(path), 0, {}, _LIMIT) for path in later]
    return rivals.as_solves(name, rivals.solved(_LOGS / f"{name}-later", entrants, cases), ours)


if __name__ == "__main__":
    for run, its_folder in series_asked_for(SERIES, __doc__):
        publish(run, measure(run, its_folder), TABLE, SERIES)
