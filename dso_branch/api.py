"""The functions of the public API that take what users have at hand: names, text and paths."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pyscipopt

from dso_branch.data.planning import stored_split
from dso_branch.errors import UserError
from dso_branch.evaluation.accuracy import of_formula
from dso_branch.formula.expression import Formula
from dso_branch.settings.loading import load_settings
from dso_branch.solver import plugin
from dso_branch.solver.rule import load_rule, parse

if TYPE_CHECKING:
    from dso_branch.data.dataset import SampleDataset


def attach(model: pyscipopt.Model, rule: str | os.PathLike[str] | Formula) -> plugin.Handle:
    """Make `model` branch by a rule: a rule file, a run folder, a formula or a formula's text.

    Call it before `model.optimize()`. It changes no SCIP parameter. The handle's `calls` and `seconds` count the
    rule's decisions and their time; the rule stays attached whether or not the handle is kept.
    """
    return plugin.attach(model, load_rule(rule))


def load_samples(
    instance: str | os.PathLike[str], split: str, root: str | os.PathLike[str] = "samples"
) -> "SampleDataset":
    """The stored "train", "valid" or "test" samples of a family or folder, as a PyTorch Geometric dataset.

    Of samples collected in several ways, it takes those of the default settings, or else the most recent.
    """
    from dso_branch.data.dataset import SampleDataset

    name = os.fspath(instance)
    return SampleDataset(stored_split(name, split, load_settings(name), Path(root)).load())


def accuracy(formulas: Iterable[Formula | str], data: "SampleDataset") -> list[float]:
    """For each formula, the share of samples on which its top scored candidate has a best strong-branching score."""
    from dso_branch.data.dataset import SampleDataset, samples_of

    if isinstance(formulas, str | Formula):
        raise UserError("accuracy() takes several formulas. Put this one in a list.")
    if not isinstance(data, SampleDataset) or not len(data):
        raise UserError("accuracy() needs samples. Pass a dataset from load_samples(), or a non-empty slice of one.")
    samples = samples_of(data).scored()
    return [of_formula(parse(f) if isinstance(f, str) else f, samples).top1 for f in formulas]
