"""SMAC3's AlgorithmConfigurationFacade with its own defaults, on the switches that our screening has."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ConfigSpace import Categorical, Configuration, ConfigurationSpace
from smac import AlgorithmConfigurationFacade, Scenario
from smac.runhistory import TrialValue

from dso_branch.evaluation.outcome import Outcome
from dso_branch.tuning.switches import SWITCHES, Setting, with_levels

_DEFAULT = "default"


def penalised(outcome: Outcome, limit: float) -> float:
    return outcome.seconds if outcome.finished else 2 * limit


def incumbents(cost: Callable[[Setting, int, int], float], models: int, seed: int) -> Iterator[Setting]:
    """After each solve, without end. `cost` gets a setting, a model's number and a seed."""
    space = ConfigurationSpace(seed=seed)
    space.add([Categorical(switch, [_DEFAULT, *levels], default=_DEFAULT) for switch, levels in SWITCHES.items()])
    names = [str(number) for number in range(models)]
    with tempfile.TemporaryDirectory() as folder:
        features = {name: [float(name)] for name in names}
        scenario = Scenario(
            space, output_directory=Path(folder), instances=names, instance_features=features, n_trials=10**6, seed=seed
        )
        smac = AlgorithmConfigurationFacade(scenario, lambda config, instance, seed: 0.0, logging_level=False)
        while True:
            trial = smac.ask()
            found = cost(_setting(trial.config), int(trial.instance), trial.seed % 2**30 + 1)
            smac.tell(trial, TrialValue(found), save=False)
            yield _setting(smac.intensifier.get_incumbent() or space.get_default_configuration())


def _setting(configuration: Configuration) -> Setting:
    return with_levels({switch: str(level) for switch, level in configuration.items() if level != _DEFAULT})
