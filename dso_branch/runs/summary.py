"""What a run has done and found. `--json` prints it, and the public functions return it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from dso_branch.data.pooling import Chosen
from dso_branch.solver.advice import NOT_PROVED, USE
from dso_branch.solver.rule import Advice, Rule
from dso_branch.tuning.race import Findings
from dso_branch.tuning.schedule import WEIGHTS, Schedule

Plain = dict[str, Any]


class Summary(BaseModel):
    model_config = ConfigDict(extra="allow")

    run: str = ""
    kind: Literal["training", "tuning", "sweep"]
    status: Literal["running", "paused", "failed", "pruned", "done"] = "paused"
    stage: str | None = None
    error: str | None = None
    seconds: float = 0.0
    """That all commands have worked on it."""
    instances: list[str]
    paths: list[str] = []
    """Its families and folders, as they are found from anywhere."""
    splits: dict[str, str] = {}
    versions: dict[str, str] = {}
    commands: list[str] = []
    own_features: dict[str, str] = {}
    started_from: str | None = None
    """The key of the rule that `tune` was given."""
    inputs: str | None = None
    """The key of all that its last `tune` depended on."""
    plan: Schedule | None = None
    finished: list[str] = []
    """Steps."""

    first_solves: Plain | None = None
    remembered: list[str] = []
    """The files whose solves are in its memory."""
    parameter_race: Findings | None = None
    collected_under: Plain = {}
    """The SCIP parameters that won that race."""
    ends_at_root: bool = False
    """Whether most solves did under those, so that no samples were collected."""
    samples: str | None = None
    chosen_samples: Chosen = {}
    few_samples: int | None = None
    """The number of training samples, if they were too few to search on."""
    candidates: Literal["fractional", "pseudo"] = "fractional"
    search: Plain | None = None
    practice: Plain | None = None
    tuning: Findings | None = None
    branched_on: dict[str, dict[str, float]] = {}
    """For `default` and `rule`, the share of the branchings by group of variables."""
    calibration: Plain | None = None

    formula: str | None = None
    rule: Plain | None = None
    deployment: str | None = None
    check: Plain | None = None
    baseline: Plain | None = None
    """The SCIP parameters of the check, for a rule that was made to beat SCIP's own defaults."""
    verdict: str | None = None
    advice: Advice | None = None
    recommended: bool | None = None
    test: Plain = {}
    renewal: Literal["open", "kept", "replaced", "restored"] | None = None
    """What its last `tune` on newer models did with the rule in use."""
    replaced: str | None = None
    """The file of the rule that was last replaced."""

    trial: int | None = None
    varied: Plain | None = None
    trials: list[Plain] | None = None

    def show(self, rule: Rule) -> None:
        """As the run's rule."""
        self.advice, self.verdict = rule.origin.advice or NOT_PROVED, rule.origin.verdict or "The rule was not checked."
        self.rule, self.formula, self.recommended = rule.definition, rule.definition["formula"], self.advice == USE
        self.deployment = rule.deployment.describe() if rule.formula else None
        self.test = {name: each for name, each in self.test.items() if each["formula"] == self.formula}

    def reopen(self, step: str) -> None:
        """That step and the later ones are to be done again. The verdict stays that of the rule's file until then."""
        self.finished = [each for each in self.finished if each in [*WEIGHTS][: [*WEIGHTS].index(step)]]
