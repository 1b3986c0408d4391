"""A series as a random forest has learnt it from its table of solves. It answers for any setting in no time."""

import math
import zlib
from functools import cache
from itertools import product

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.solve_tables import MODELS, PARTS, setting_in, table_of
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.solver import stock
from dso_branch.tuning.regression import encoded
from dso_branch.tuning.switches import SWITCHES, Setting, with_levels

_CAPPED = 2.0
"""A capped solve counts as so many times its seconds."""
_ROUNDS = 4


class Surrogate:
    """A solve's time is that of its setting, times a factor for the model, times one of the table's own errors."""

    def __init__(self, name: str) -> None:
        rows = table_of(name)
        inputs = _encoded([setting_in(row) for row in rows])
        models = np.array([int(row["model"]) for row in rows])
        seconds = np.array([float(row["seconds"]) for row in rows])
        finished = np.array([row["finished"] == "1" for row in rows])
        times = np.log(np.where(finished, seconds, _CAPPED * seconds))

        forest = ExtraTreesRegressor(200, min_samples_leaf=2, max_features=0.5, bootstrap=True, oob_score=True)
        forest.set_params(random_state=0)
        unexplained = times - times.mean()
        for _ in range(_ROUNDS):
            self.hardness = np.array([unexplained[models == model].mean() for model in range(MODELS)])
            unexplained = times - forest.fit(inputs, times - self.hardness[models]).oob_prediction_
        self.errors = (unexplained - self.hardness[models])[finished]
        self.times = dict(zip(all_settings(), forest.predict(_all_encoded()), strict=True))
        self.best = min(self.times, key=self.times.__getitem__)

        parts = np.array([[float(row[f"in {part}"]) for part in PARTS] for row in rows])
        shares = np.where(np.array(PARTS) == "restarts", parts, parts / seconds[:, None])
        profiles = ExtraTreesRegressor(20, min_samples_leaf=2, random_state=0).fit(inputs, shares)
        self._shares = dict(zip(all_settings(), profiles.predict(_all_encoded()), strict=True))

    @property
    def default_seconds(self) -> float:
        return math.exp(self.times[Setting()])

    def slowness(self, setting: Setting) -> float:
        """Over the best setting."""
        return math.exp(self.times[setting] - self.times[self.best])

    def solve(self, setting: Setting, model: int, seed: int, cap: float) -> Solve:
        luck = np.random.default_rng([model, seed, zlib.crc32(str(sorted(setting)).encode())]).choice(self.errors)
        seconds = math.exp(self.times[setting] + self.hardness[model % MODELS] + luck)
        outcome = Outcome("optimal", seconds, objective=1.0, bound=1.0, nodes=int(1e6 * seconds))
        if seconds > cap:
            outcome = Outcome("timelimit", cap, objective=1.0, bound=0.9 + 0.1 * cap / seconds, nodes=int(1e6 * cap))

        shares = dict(zip(PARTS, self._shares[setting], strict=True))
        profile = {part: outcome.seconds * share for part, share in shares.items()}
        profile |= {"total": outcome.seconds, "restarts": round(shares["restarts"])}
        if ("branching", stock.PSCOST) not in setting:
            profile["branching/relpscost"] = profile["branching"]
        root = profile["presolving"] + (profile["heuristics"] + profile["separating"]) / 2
        return Solve(outcome, Outcome("unknown", root), profile, cap)


@cache
def all_settings() -> list[Setting]:
    choices = product(*([None, *levels] for levels in SWITCHES.values()))
    return list(dict.fromkeys(with_levels(dict(zip(SWITCHES, levels, strict=True))) for levels in choices))


@cache
def _all_encoded() -> np.ndarray:
    return _encoded(all_settings())


def _encoded(settings: list[Setting]) -> np.ndarray:
    return np.array([encoded(setting) for setting in settings])
