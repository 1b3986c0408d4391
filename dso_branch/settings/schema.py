"""Every setting, with its type, default and meaning."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    StrictInt,
    model_validator,
)

from dso_branch.errors import quoted, unknown
from dso_branch.formula.operators import OPERATORS
from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.solver.rule import Deployment

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
Size = Literal["easy", "medium", "hard"]
Baseline = Literal["relpscost", "pscost", "relpscost-light", "inference", "fullstrong", "root"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _operator_name(text: object) -> str:
    names = {name: name for name in OPERATORS} | {op.symbol: op.name for op in OPERATORS.values() if op.symbol}
    if str(text).lower() not in names:
        raise unknown("operator", str(text), names)
    return names[str(text).lower()]


def _seconds(given: object) -> object:
    if not isinstance(given, str):
        return given
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h|)\s*", given.lower())):
        raise ValueError(f"{quoted(given)} is no time. Write it like 90s, 40m or 2h")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class CollectSettings(Section):
    train_samples: PositiveInt = 1500
    """Labelled nodes to train on."""
    valid_samples: PositiveInt = 500
    """Labelled nodes on which formulas are chosen."""
    test_samples: PositiveInt = 400
    """Labelled nodes on which accuracy is reported. They influence no choice."""
    budget_seconds: Weight = 900
    """For each family or folder, collection stops after this long with what it has. 0 uses stored samples only."""
    instance_seconds: PositiveFloat = 300
    """The most time spent on one instance."""
    seed: Seed | None = None
    """Seeds instances and sampling. Unset, it is the seed of matching stored samples, or else `seed`."""
    source: Literal["auto", "native", "ecole", "symb4co"] = "auto"
    """Whose samples are used. `auto` takes ours, unless there are only the ecole script's or imported ones."""
    candidates: Literal["fractional", "pseudo"] = "fractional"
    """The fractional variables that SCIP itself ranks, or all unfixed integer variables as in the paper."""
    size: Size = "easy"
    """The size of generated instances."""
    dimensions: dict[str, PositiveInt] = {}
    """Overrides single dimensions of that size, as in `{rows: 300}`."""
    per_instance: PositiveInt = 25
    """The most samples from one solve."""
    node_probability: Share = 0.2
    """The share of nodes below the root that are labelled."""
    cap: Annotated[int, Field(ge=2)] | None = 32
    """The most candidates scored at a train or valid node; null scores all."""
    test_cap: Annotated[int, Field(ge=2)] | None = 200
    """The same for test nodes."""
    graphs: bool = False
    """Whether each sample also stores its node's graph of variables and rows, for `load_samples(..., graph=True)`."""
    thin_after: PositiveInt | None = None
    """After so many nodes, the share that is labelled falls as 1 / nodes, so that samples reach far into a solve."""


class LanguageSettings(Section):
    features: Literal["all", "symb4co"] | Annotated[list[str], Field(min_length=1)] = "all"
    """The features that formulas may use: all (your own too), the paper's 91, or a list of names."""
    operators: Annotated[list[Annotated[str, BeforeValidator(_operator_name)]], Field(min_length=1)] = [
        *("add", "sub", "mul", "sqrt")
    ]
    """Any of add, sub, mul, div, pow, exp, log, min, max and sqrt."""
    constants: list[Annotated[float, Field(ge=-1e38, le=1e38)]] = [0.1, 0.2, 0.5, 2, 5, 10]
    """The constants that formulas may use."""
    max_length: Annotated[int, Field(ge=3, le=100)] = 30
    """The most tokens."""
    prior_length: PositiveInt | None = 12
    """The length that a soft prior steers sampling towards; null for no prior."""

    @model_validator(mode="after")
    def _has_formulas(self) -> "LanguageSettings":
        if all(OPERATORS[name].arity == 1 for name in self.operators):
            raise ValueError("Add a binary operator, such as mul, to its operators")
        return self


class AgentSettings(Section):
    kind: Literal["lstm", "transformer", "random"] = "lstm"
    """The network. `random` samples from the masks and priors alone and never learns: a control."""
    layers: Annotated[int, Field(ge=1, le=16)] = 1
    """Its number of layers."""
    units: Annotated[int, Field(ge=4, le=4096, multiple_of=4)] = 64
    """Their width, a multiple of 4."""
    batch_size: PositiveInt = 1024
    """Formulas sampled in an iteration, and bred in a generation."""
    top_k: PositiveInt = 48
    """The best of them, on which PPO trains."""
    epochs: PositiveInt = 4
    """PPO steps in an iteration."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's step size."""
    mixed_precision: bool = False
    """Whether the network computes in bfloat16, by autocast. It is meant for a large one on a GPU."""

    @model_validator(mode="after")
    def _top_fits(self) -> "AgentSettings":
        if self.top_k > self.batch_size:
            raise ValueError(f"Lower top_k ({self.top_k}) to at most batch_size ({self.batch_size})")
        return self


class RewardSettings(Section):
    graded: Share = 1.0
    """The weight of the graded reward, sqrt(score of the pick / best score). The rest goes to hit-or-miss."""
    length_penalty: Weight = 3e-4
    """Taken off for each token."""
    cost_penalty: Weight = 1e-5
    """Taken off for each microsecond that the formula's features cost."""

    def of(self, top1: Any, graded: Any, length: Any, cost: Any) -> Any:
        """The reward, for numbers or arrays."""
        penalty = self.length_penalty * length + self.cost_penalty * cost
        return (1 - self.graded) * top1 + self.graded * graded - penalty


class GeneticSettings(Section):
    generations: Count = 4
    """Generations of genetic refinement in an iteration; 0 leaves the agent alone."""


class SearchSettings(Section):
    iterations: PositiveInt = 3000
    """The most iterations."""
    seconds: PositiveFloat | None = 30
    """The most time; null for no limit. Only a search that this does not end is reproducible."""
    patience: PositiveInt = 1000
    """Stop after this many iterations without a better validation result."""
    start: list[str] = []
    """Your own formulas to start from."""
    warm_start: str | None = None
    """A run folder or checkpoint whose agent this search starts from; `--from` sets it."""
    fit_constants: bool = True
    """Fit the finalists' constants to the training samples."""


class PracticeSettings(Section):
    enabled: bool | None = None
    """Whether the search goes on after imitation, and learns from SCIP itself; null follows `tune.enabled`."""
    seconds: PositiveFloat | None = None
    """The most time for that; null is `tune.seconds`, but at most 600."""


class TuneSettings(Section):
    enabled: bool = True
    """Whether `train` ends by tuning; `--no-tune` switches it off."""
    seconds: PositiveFloat = 600
    """The time for the races and the final check, if there is no `budget`."""
    size: Size | None = None
    """The size of generated instances to practise and tune on, if not `collect.size`."""
    time_limit: PositiveFloat | None = None
    """The time after which you stop a solve; `--time-limit` sets it."""
    scip: bool = False
    """Whether SCIP's parameters are chosen too, against SCIP's own defaults; `--tune-scip` switches it on."""
    memory: bool = True
    """Whether `train --tune-scip` keeps a memory of a series, and so tests on its last files."""
    shift: Annotated[int, Field(ge=0, lt=10**9)] | None = None
    """On a rolling horizon, the places by which the window moves each time; null finds it, and 0 rules it out."""
    shift_index: int | None = None
    """Which number in a variable's name is its place in the window: 0 is the first, and -1 the last; null finds it."""
    space: dict[str, list[Any]] = {}
    """Further candidates for that, as lists of values by a SCIP parameter's name; `--scip-space` sets them."""
    stock_branching: bool = True
    """Whether SCIP's own branching rules race against the formulas. Without them, the rule always has a formula."""


class EvaluateSettings(Section):
    count: PositiveInt = 20
    """Instances: generated ones that nothing was trained or tuned on, or at most so many test files of a folder."""
    seeds: PositiveInt = 1
    """Solves of each instance by each policy, with other permutations and random seeds."""
    time_limit: PositiveFloat = 3600
    """The time limit of one solve, unless `scip.limits/time` is lower."""
    baselines: list[Baseline] = ["pscost", "relpscost-light"]
    """Policies besides SCIP's default: pscost, relpscost-light, inference, fullstrong, and root for the ceiling."""
    split: Literal["test", "all"] = "test"
    """Which files of a folder are solved. Use `all` only for a rule that was not trained on that folder."""


class Settings(Section):
    seed: Seed = 0
    """Seeds the search, and new samples unless `collect.seed` is set."""
    budget: Annotated[PositiveFloat | None, BeforeValidator(_seconds)] = None
    """The wall time of a whole `train` or `tune`, such as `40m`. It stands in for the times of their steps."""
    objective: Literal["time", "gap", "integral"] = "time"
    """What a rule should lower: the time to finish, the gap at the time limit, or the primal-dual integral."""
    jobs: PositiveInt | None = None
    """Processes for solving and threads for searching; null uses all cores."""
    ray: str | None = None
    """The address of a Ray cluster that runs the solves, or `local` to start one; null for local processes."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the agent and the ensemble run."""
    trial_solves: Count = FEWEST_CASES
    """The test models that the final check plans for; fewer than 8 prove no gain. With `--no-tune`, 0 leaves it out."""
    scip: dict[str, Annotated[StrictBool | StrictInt | float | str, Field(union_mode="left_to_right")]] = {}
    """SCIP parameters for every solve. Families start from the papers' settings, folders from SCIP's defaults."""
    collect: CollectSettings = CollectSettings()
    language: LanguageSettings = LanguageSettings()
    agent: AgentSettings = AgentSettings()
    reward: RewardSettings = RewardSettings()
    genetic: GeneticSettings = GeneticSettings()
    search: SearchSettings = SearchSettings()
    practice: PracticeSettings = PracticeSettings()
    rule: Deployment = Deployment()
    tune: TuneSettings = TuneSettings()
    evaluate: EvaluateSettings = EvaluateSettings()

    @property
    def practises(self) -> bool:
        return self.tune.enabled if self.practice.enabled is None else self.practice.enabled

    @property
    def users_time_limit(self) -> float | None:
        """After which the user stops a solve."""
        limits = (self.tune.time_limit, self.scip.get("limits/time"))
        return min((float(limit) for limit in limits if limit), default=None)

    def collecting(self, **changes: Any) -> "Settings":
        """With other `collect` settings, which are not checked."""
        return self.model_copy(update={"collect": self.collect.model_copy(update=changes)})
