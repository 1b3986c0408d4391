"""What a run has done and found. `--json` prints it, and the public functions return it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from dso_branch.evaluation.roles import Figures
from dso_branch.runs.policy import Policy
from dso_branch.settings.loading import Layer
from dso_branch.solver.advice import NOT_PROVED, USE
from dso_branch.solver.rule import Advice
from dso_branch.tuning.schedule import Schedule


class LastTune(BaseModel):
    """What the latest `tune` was given. Its models and settings are the run's current ones."""

    instances: list[str]
    paths: list[str]
    settings: Layer
    """As far as they differ from config.yaml."""
    renews: bool = False
    inputs: str | None = None
    """The key of all else that it depends on."""
    left_in_use: str | None = None
    """The key of the run's rule as it last saw it. With another in that place, it has to begin again."""


class Summary(BaseModel):
    """Each step adds the entries of its result."""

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
    """Its first families and folders, as they are found from anywhere."""
    samples: str | None = None
    splits: dict[str, str] = {}
    versions: dict[str, str] = {}
    commands: list[str] = []
    own_features: dict[str, str] = {}
    started_from: str | None = None
    """The key of the rule that `tune` was given to make this run."""
    last_tune: LastTune | None = None
    plan: Schedule | None = None
    first_solves: dict[str, Any] | None = None
    """Where the time of SCIP's default went, in the solves that the plan rests on."""
    finished: list[str] = []
    """The steps whose inputs have not changed since they ran."""

    formula: str | None = None
    rule: dict[str, Any] | None = None
    deployment: str | None = None
    check: Figures | None = None
    verdict: str | None = None
    advice: Advice | None = None
    recommended: bool | None = None
    test: dict[str, Any] = {}
    """The formula's accuracy, by family or folder."""

    trial: int | None = None
    varied: Layer | None = None
    trials: list[dict[str, Any]] | None = None

    def show(self, policy: Policy) -> None:
        """Copies what readers want to know of the policy in use."""
        rule = policy.rule
        self.rule = rule.definition
        self.formula = str(rule.formula) if rule.formula else None
        self.deployment = rule.deployment.describe() if rule.formula else None
        self.check = policy.check
        self.verdict = rule.origin.verdict or "The rule was not checked."
        self.advice = rule.origin.advice or NOT_PROVED
        self.recommended = self.advice == USE
        self.test = {name: found for name, found in self.test.items() if found["formula"] == self.formula}
