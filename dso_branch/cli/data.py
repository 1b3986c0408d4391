"""The commands for instances, samples and features."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dso_branch.cli import options as o
from dso_branch.cli import output
from dso_branch.reports import text


def generate(
    instance: Annotated[str, Option(help="setcover, cauctions, facilities or indset.")],
    out: Annotated[Path, Option(help="The folder to write to.")],
    size: o.Size = None,
    count: Annotated[int, Option(min=1, help="How many.")] = 10,
    seed: o.Seed = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    as_json: o.Json = False,
) -> None:
    """Write generated models as LP files. No sample ever comes from them."""
    from dso_branch.commands import collecting
    from dso_branch.instances.families import dimensions

    dimensions(instance, size or "easy")
    layers = o.layers(config, assignments, {"seed": seed, "collect.size": size})
    output.show(collecting.generate(instance, layers, count, out), as_json, text.generated)


def collect(
    instance: o.Instance,
    quick: o.Quick = False,
    samples: o.Samples = o.SAMPLES,
    scip: o.Scip = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Label nodes by strong branching. It adds to the samples already there."""
    from dso_branch.commands import collecting

    layers = o.layers(config, assignments, {"collect.seed": seed, "jobs": jobs, "ray": ray}, scip, quick, [instance])
    output.show(collecting.collect(instance, layers, samples), as_json, text.collected)


def import_(
    folder: Annotated[Path, Argument(help="Symb4CO's .pkl files, in subfolders train, valid and test.")],
    instance: Annotated[str, Option(help="The family, or the folder of models, that they come from.")],
    split: Annotated[str | None, Option(help="train, valid or test, if the folder holds just that split.")] = None,
    samples: o.Samples = o.SAMPLES,
    as_json: o.Json = False,
) -> None:
    """Bring Symb4CO's samples into the sample store. Nothing in them is executed."""
    from dso_branch.commands import collecting

    output.show(collecting.import_symb4co(folder, instance, split, samples), as_json, text.collected)


def features(features: o.Features = None, as_json: o.Json = False) -> None:
    """List the features that formulas can use. A group's cost is in microseconds a decision."""
    from dso_branch.solver.features.catalogue import known_features

    rows = [
        {"index": index, "name": name, "group": group.name, "cost": group.cost, "meaning": group.meanings[name]}
        for index, (name, group) in enumerate(known_features().items())
    ]
    output.show({"features": rows}, as_json, text.features)
