"""The functions of the public API that take what users have at hand: names, text and paths."""

import inspect
import keyword
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import pyscipopt

from dso_branch.adapters.common import USAGE, as_scip_model, library_of
from dso_branch.errors import UserError, require_whole
from dso_branch.formula.expression import Formula
from dso_branch.formula.operators import OPERATORS
from dso_branch.instances.gathering import Builder, find_built, gather_built, gather_files
from dso_branch.reports import text
from dso_branch.reports.summary import Summarised
from dso_branch.runs.using import Use
from dso_branch.runtime import deadline
from dso_branch.runtime.own_features import OWN
from dso_branch.runtime.progress import log
from dso_branch.settings.loading import (
    QUICK,
    Layer,
    aims,
    as_flags,
    file_layer,
    flatten,
    load_settings,
    saved_layer,
    scip_layer,
)
from dso_branch.settings.schema import Baseline
from dso_branch.solver.features.catalogue import GROUP_OF
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import parse
from dso_branch.solver.rule_files import shipped_names

if TYPE_CHECKING:
    from dso_branch.data.dataset import GraphDataset, NodeGraph, SampleDataset

PathLike = str | os.PathLike[str]
RuleLike = PathLike | Formula
Models = PathLike | Iterable[PathLike] | Builder
"""A family's name, a folder, a file, several files, or a function from a number to a model: PySCIPOpt's, PuLP's,
Pyomo's, CVXPY's or linopy's."""
Options = Mapping[str, Any] | PathLike | None
Function = TypeVar("Function", bound=Callable[..., Any])


def attach(
    model: pyscipopt.Model, rule: RuleLike, *, force: bool = False, safeguard: bool = True, record: bool = False
) -> branching_rule.Handle:
    """Make `model` branch by a rule: a shipped rule's name, a rule file, a run folder, a formula or a formula's text.

    Call it before `model.optimize()`. Only a rule made with `tune_scip` sets SCIP parameters, and none that the
    model has changed or fixed. The handle's `calls` and `seconds` count the rule's decisions and their time, and `ties`
    those left to SCIP because the formula told no candidates apart. The rule stays attached without the handle.

    A rule whose verdict is to keep the default is applied only with `force`. The `safeguard` goes back to SCIP's
    defaults where the rule does badly, and the handle's `fell_back` then says why. A run's memory of earlier
    solves comes with its rule, and the handle's `memory` says what it gave.

    `record` adds each solve to the run as it ends. Outside the main thread, or beside Python plugins, one that stops at
    a limit may wait until the model is changed or freed, or until `handle.record()`.
    """
    if library := library_of(model):
        raise UserError(
            f"A {library} model needs its adapter: `from dso_branch.adapters import {library}`, "
            f"then `{USAGE[library]}`."
        )
    return Use.load(rule, force, safeguard, record).attach(model)


def feature(function: Function) -> Function:
    """A decorator: formulas may then use the function's name, and samples that are collected hold its values.

    At each decision it gets the model and the candidate variables, and returns one number for each. Defining the
    name again replaces the feature.
    """
    name = function.__name__.lower() if inspect.isfunction(function) else ""
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name) or keyword.iskeyword(name):
        raise UserError("A feature needs a name of ASCII letters, digits and _. Write `def name(model, variables)`.")
    if name in (*GROUP_OF, *OPERATORS, *shipped_names(), *get_args(Baseline)):
        raise UserError(f"{name} is already a feature, an operator or a rule of dso-branch. Rename your function.")
    OWN[name] = function
    return function


def node_graph(model: pyscipopt.Model, variables: Iterable[pyscipopt.Variable]) -> "NodeGraph":
    """For use in a feature: the node's graph as `load_samples(..., graph=True)` gives it, without `x` and `y`."""
    from dso_branch.data.dataset import as_data
    from dso_branch.solver import graph, scip

    if model.getStage() != pyscipopt.SCIP_STAGE.SOLVING or model.getLPSolstat() != pyscipopt.SCIP_LPSOLSTAT.OPTIMAL:
        raise UserError("The model is not at a node whose LP is solved. Call node_graph() in a feature.")
    transformed = (model.getTransformedVar(each) if each.isOriginal() else each for each in variables)
    return as_data(graph.graph_of(scip.address(model), [each.ptr() for each in transformed]))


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
    from dso_branch.commands import profiling

    prepared = _prepared(models, count, samples, scip, settings, aims(False, budget, None, None))
    return Summarised(profiling.profile(*prepared, as_flags(prepared[1][:-1])), text.profiled)


def collect(
    models: Models, *, count: int = 50, samples: PathLike = "samples", scip: Options = None, settings: Options = None
) -> dict[str, Any]:
    """`dso-branch collect`. The arguments are those of `train`."""
    from dso_branch.commands import collecting

    return Summarised(
        collecting.collect(*_prepared(models, count, samples, scip, settings), Path(samples)), text.collected
    )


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
    require_whole("Training")
    from dso_branch.commands import training

    started = time.monotonic()
    instance, layers = _prepared(models, count, samples, scip, settings, aims(tune_scip, budget, objective, time_limit))
    result = training.train([instance], [QUICK if quick else {}, *layers], Path(samples), _path(out), started=started)
    return Summarised(result, text.trained)


def tune(
    rule: RuleLike,
    models: Models,
    *,
    out: PathLike | None = None,
    as_is: bool = False,
    tune_scip: bool = False,
    budget: float | str | None = None,
    objective: str | None = None,
    time_limit: float | None = None,
    count: int = 50,
    samples: PathLike = "samples",
    scip: Options = None,
    settings: Options = None,
) -> dict[str, Any]:
    """`dso-branch tune`. The arguments are those of `attach` and `train`, and `as_is` is its `--as-is`."""
    from dso_branch.commands import tuning

    started = time.monotonic()
    instance, layers = _prepared(models, count, samples, scip, settings, aims(tune_scip, budget, objective, time_limit))
    return Summarised(tuning.tune(rule, [instance], layers, _path(out), as_is=as_is, started=started), text.tuned)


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
    """`dso-branch evaluate`. Of your own models it solves the test models, so give the same ones as to `train`."""
    from dso_branch.commands import evaluating

    listed = [rules] if isinstance(rules, str | os.PathLike | Formula) else list(rules)
    flags = aims(False, None, objective, time_limit)
    if count != 50 and not callable(models):
        log.warning("`count` is how often a function builds a model. For other models, set evaluate.count.")
    prepared = _prepared(models, count, samples, scip, settings, flags)
    return Summarised(evaluating.evaluate(listed, *prepared, _path(out)), text.evaluated)


def status(folder: PathLike = "logs") -> dict[str, Any]:
    """`dso-branch status`: for each run in the folder, whether its rule is `applied` and its models `drifted`."""
    from dso_branch.commands.status import overview

    return Summarised(overview(Path(folder)), text.statuses)


def report(run: PathLike | Mapping[str, Any], out: PathLike | None = None, *, samples: PathLike = "samples") -> Path:
    """`dso-branch report`, on a folder or on what `train`, `tune` or `evaluate` returned. Returns the page's path."""
    from dso_branch.commands.reporting import write_report

    folder = run.get("run", run.get("folder")) if isinstance(run, Mapping) else run
    if not isinstance(folder, str | os.PathLike):
        raise UserError("That is no run. Give what `train`, `tune` or `evaluate` returned, or its folder.")
    return write_report(Path(folder), _path(out), Path(samples))


def export(rule: RuleLike, format: str, out: PathLike | None = None, *, force: bool = False) -> str:
    """`dso-branch export`: the rule as "c", "set", "python", "latex" or "sympy". It is also written to `out`.

    `force` exports a rule whose verdict is to keep the default, and lets a settings file weaken heuristics.
    """
    from dso_branch.commands.exporting import export_rule

    return export_rule(rule, format, [], _path(out), force)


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
    budget = load_settings(None, *layers).budget  # a mistake is named before any model is built
    with deadline.reading(budget, time.monotonic()):
        if isinstance(models, str | os.PathLike) or not callable(models):
            instance = _named(models, samples)
            return instance, [saved_layer([instance]), *layers]
        folder, parameters = gather_built(lambda number: as_scip_model(models(number)), count, Path(samples, "models"))
    return str(folder), [_builders_layer(parameters), *layers]


def _named(models: object, samples: PathLike) -> str:
    if isinstance(models, str):
        return models
    return str(Path(models).absolute()) if isinstance(models, os.PathLike) else _gathered(models, samples)


def _builders_layer(parameters: Mapping[str, Any]) -> Layer:
    return {f"scip.{name}": value for name, value in parameters.items() if not name.startswith("display/")}


def _gathered(models: object, samples: PathLike) -> str:
    paths = list(models) if isinstance(models, Iterable) else None
    if paths is None or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UserError("These are no models. Give a family, paths, or a function that builds a model from a number.")
    return str(gather_files(paths, Path(samples, "models")))


def load_samples(
    instance: Models, split: str, root: PathLike = "samples", *, graph: bool = False
) -> "SampleDataset | GraphDataset":
    """The stored "train", "valid" or "test" samples of some models or of a run, as a PyTorch Geometric dataset.

    Of samples collected in several ways, it takes those of the default settings, or else the most recent. With
    `graph`, each sample is its node's bipartite graph, which the setting `collect.graphs` stores.
    """
    from dso_branch.commands.finding import find_samples
    from dso_branch.data.dataset import GraphDataset, SampleDataset, loaded

    layer: Layer = {}
    if callable(build := instance):
        if not (built := find_built(lambda number: as_scip_model(build(number)), Path(root, "models"))):
            raise UserError(f"{root} has no samples of this function's models. Give it to `dso_branch.collect` first.")
        instance, layer = built[0], _builders_layer(built[1])
    name = os.fspath(instance) if isinstance(instance, str | os.PathLike) else _gathered(instance, root)
    parts = find_samples(name, split, Path(root), layer, graph)
    return GraphDataset(parts) if graph else SampleDataset(loaded(parts))


def accuracy(formulas: Iterable[Formula | str], data: "SampleDataset | GraphDataset") -> list[float]:
    """For each formula, the share of samples on which its top scored candidate has a best strong-branching score."""
    from dso_branch.data.dataset import GraphDataset, SampleDataset, samples_of
    from dso_branch.search.ensemble.fused import top1

    if isinstance(formulas, str | Formula):
        raise UserError("accuracy() takes several formulas. Put this one in a list.")
    if not isinstance(data, SampleDataset | GraphDataset) or not len(data):
        raise UserError("accuracy() needs samples. Pass a dataset from load_samples(), or a non-empty slice of one.")
    return top1([parse(each) if isinstance(each, str) else each for each in formulas], samples_of(data))
