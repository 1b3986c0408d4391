"""The functions of the public API that take what users have at hand: names, text and paths."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyscipopt

from dso_branch.adapters.common import USAGE, as_scip_model, attaching, library_of
from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.instances.gathering import Builder, gather_built, gather_files
from dso_branch.settings.loading import QUICK, Layer, aims, file_layer, flatten, load_settings, scip_layer
from dso_branch.solver import plugin
from dso_branch.solver.rule import parse

if TYPE_CHECKING:
    from dso_branch.data.dataset import SampleDataset

PathLike = str | os.PathLike[str]
RuleLike = PathLike | Formula
Models = PathLike | Iterable[PathLike] | Builder
"""A family's name, a folder, a file, several files, or a function from a number to a model: PySCIPOpt's, PuLP's,
Pyomo's, CVXPY's or linopy's."""
Options = Mapping[str, Any] | PathLike | None


def attach(model: pyscipopt.Model, rule: RuleLike) -> plugin.Handle:
    """Make `model` branch by a rule: a shipped rule's name, a rule file, a run folder, a formula or a formula's text.

    Call it before `model.optimize()`. Only a rule made with `tune_scip` sets SCIP parameters, and none that the
    model has changed or fixed. The handle's `calls` and `seconds` count the rule's decisions and their time, and `ties`
    those left to SCIP because the formula told no candidates apart. The rule stays attached without the handle.
    """
    if library := library_of(model):
        raise UserError(
            f"A {library} model needs its adapter: `from dso_branch.adapters import {library}`, "
            f"then `{USAGE[library]}`."
        )
    return attaching(rule)(model, ())


def profile(
    models: Models,
    *,
    budget: float | str | None = None,
    count: int = 50,
    samples: PathLike = "samples",
    scip: Options = None,
    settings: Options = None,
) -> dict[str, Any]:
    """`dso-branch profile`: where SCIP's time goes, and what to run next. The arguments are those of `train`."""
    from dso_branch.jobs import profiling

    return profiling.profile(*_prepared(models, count, samples, scip, settings, aims(False, budget, None, None)))


def collect(
    models: Models, *, count: int = 50, samples: PathLike = "samples", scip: Options = None, settings: Options = None
) -> dict[str, Any]:
    """`dso-branch collect`. The arguments are those of `train`."""
    from dso_branch.jobs import collecting

    return collecting.collect(*_prepared(models, count, samples, scip, settings), Path(samples))


def train(
    models: Models,
    *,
    out: PathLike | None = None,
    quick: bool = False,
    tune_scip: bool = False,
    budget: float | str | None = None,
    objective: str | None = None,
    time_limit: float | None = None,
    count: int = 50,
    samples: PathLike = "samples",
    scip: Options = None,
    settings: Options = None,
) -> dict[str, Any]:
    """`dso-branch train`. Returns what its `--json` prints; `["run"]` is the rule to attach.

    A function is called with 0 to `count - 1`, and should give the same model for the same number. `scip` is SCIP
    parameters or a .set file. `settings` is a YAML file or a mapping such as `{"tune.seconds": 120}`. `tune_scip`
    chooses SCIP's parameters too, and the rule carries them. `budget` is the wall time of the whole job, in seconds or
    as text such as "40m". `objective` is "time", or with a `time_limit` "gap" or "integral".
    """
    from dso_branch.jobs import training

    instance, layers = _prepared(models, count, samples, scip, settings, aims(tune_scip, budget, objective, time_limit))
    return training.train([instance], [QUICK if quick else {}, *layers], Path(samples), _path(out))


def tune(
    rule: RuleLike,
    models: Models,
    *,
    out: PathLike | None = None,
    tune_scip: bool = False,
    budget: float | str | None = None,
    objective: str | None = None,
    time_limit: float | None = None,
    count: int = 50,
    samples: PathLike = "samples",
    scip: Options = None,
    settings: Options = None,
) -> dict[str, Any]:
    """`dso-branch tune`. The arguments are those of `attach` and `train`."""
    from dso_branch.jobs import tuning

    instance, layers = _prepared(models, count, samples, scip, settings, aims(tune_scip, budget, objective, time_limit))
    return tuning.tune(rule, [instance], layers, _path(out))


def evaluate(
    rules: RuleLike | Iterable[RuleLike],
    models: Models,
    *,
    out: PathLike | None = None,
    objective: str | None = None,
    time_limit: float | None = None,
    count: int = 50,
    samples: PathLike = "samples",
    scip: Options = None,
    settings: Options = None,
) -> dict[str, Any]:
    """`dso-branch evaluate`. Of your own models it solves the test fifth, so give the same ones as to `train`."""
    from dso_branch.jobs import evaluating

    listed = [rules] if isinstance(rules, str | os.PathLike | Formula) else list(rules)
    flags = aims(False, None, objective, time_limit)
    return evaluating.evaluate(listed, *_prepared(models, count, samples, scip, settings, flags), _path(out))


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _prepared(
    models: Models, count: int, samples: PathLike, scip: Options, settings: Options, flags: Layer | None = None
) -> tuple[str, list[Layer]]:
    """The family or folder that stands for the models, and the layers of settings."""
    layers = [
        flatten(settings) if isinstance(settings, Mapping) else file_layer(Path(settings)) if settings else {},
        flatten({"scip": scip}) if isinstance(scip, Mapping) else scip_layer([os.fspath(scip)] if scip else []),
        flags or {},
    ]
    load_settings(None, *layers)  # a mistake is named before any model is built
    if isinstance(models, str):
        return models, layers
    if isinstance(models, os.PathLike):
        return str(Path(models).absolute()), layers
    if callable(models):
        folder, parameters = gather_built(lambda number: as_scip_model(models(number)), count, Path(samples, "models"))
        quiet = {name: value for name, value in parameters.items() if not name.startswith("display/")}
        return str(folder), [flatten({"scip": quiet}), *layers]
    paths = list(models) if isinstance(models, Iterable) else None
    if paths is None or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UserError("These are no models. Give a family, paths, or a function that builds a model from a number.")
    return str(gather_files(paths, Path(samples, "models"))), layers


def load_samples(
    instance: str | os.PathLike[str], split: str, root: str | os.PathLike[str] = "samples"
) -> "SampleDataset":
    """The stored "train", "valid" or "test" samples of a family or folder, as a PyTorch Geometric dataset.

    Of samples collected in several ways, it takes those of the default settings, or else the most recent.
    """
    from dso_branch.data.dataset import SampleDataset
    from dso_branch.data.planning import stored_split

    return SampleDataset(stored_split(os.fspath(instance), split, Path(root)).load())


def accuracy(formulas: Iterable[Formula | str], data: "SampleDataset") -> list[float]:
    """For each formula, the share of samples on which its top scored candidate has a best strong-branching score."""
    from dso_branch.data.dataset import SampleDataset, samples_of
    from dso_branch.search.fused_scorer import top1

    if isinstance(formulas, str | Formula):
        raise UserError("accuracy() takes several formulas. Put this one in a list.")
    if not isinstance(data, SampleDataset) or not len(data):
        raise UserError("accuracy() needs samples. Pass a dataset from load_samples(), or a non-empty slice of one.")
    return top1([parse(each) if isinstance(each, str) else each for each in formulas], samples_of(data))
