"""Whether a longer budget gives a rule that is no worse: `train --tune-scip` for 12 and for 40 minutes, on one core.

Both rules then solve the last ten files, which no choice saw, with two seeds each. A stopped run goes on.
"""

from pathlib import Path

from benchmarks import formula_part, rivals
from benchmarks.solve_time import Solve, publish, series_asked_for, trained
from dso_branch.evaluation.roles import DEFAULT, Entrant, Role
from dso_branch.solver.rule_files import load_rule

TABLE = Path(__file__).with_suffix(".csv")
BUDGETS = ("12m", "40m")
_LOGS = Path("logs/budgets")


def measure(name: str, folder: Path) -> list[Solve]:
    models, entrants = str(formula_part.laid_out(name, folder)), [DEFAULT]
    for budget in BUDGETS:
        out = _LOGS / f"{name}-{budget}"
        flags = ["--instance", models, "--tune-scip", "--budget", budget, "--jobs", "1"]
        trained(out, *flags, "--samples", f"{out}-samples")
        entrants.append(Entrant(budget, Role.CANDIDATE, load_rule(out)))
    rows = rivals.solved(_LOGS / f"{name}-later", entrants, formula_part.test_cases(models))
    return rivals.as_solves(name, rows, entrants[-1].rule)


if __name__ == "__main__":
    for run, its_folder in series_asked_for(formula_part.SERIES, __doc__):
        publish(run, measure(run, its_folder), TABLE, formula_part.SERIES)
