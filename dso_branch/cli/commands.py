"""The commands. Each imports what it needs when it runs, so that `--help` is quick and only `train` loads torch."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dso_branch.cli import options, output
from dso_branch.cli.options import SAMPLES, Assignments, Config, Instance, Jobs, Json, Quick, Samples, Seed
from dso_branch.errors import UserError

app = typer.Typer(
    help="Discover one-line branching formulas that make SCIP faster on your kind of problem.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def generate(
    instance: Annotated[str, Option(help="setcover, cauctions, facilities or indset.")],
    out: Annotated[Path, Option(help="The folder to write to.")],
    size: Annotated[str | None, Option(help="easy, medium or hard; easy if not given.")] = None,
    count: Annotated[int, Option(min=1, help="How many.")] = 10,
    seed: Seed = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Write generated models as LP files. No sample ever comes from them."""
    from dso_branch import storage
    from dso_branch.instances import families
    from dso_branch.instances.sources import GeneratedInstance
    from dso_branch.progress import progress_bar
    from dso_branch.settings.loading import load_settings

    families.dimensions(instance, size or "easy")
    settings = load_settings(instance, *options.layers(config, assignments, {"seed": seed, "collect.size": size}))
    shape = families.dimensions(instance, settings.collect.size, settings.collect.dimensions)
    files = []
    with progress_bar("Generating", count) as update:
        for index in range(count):
            model = GeneratedInstance(instance, shape, settings.seed, "unseen", index)
            path, text = out / model.name, model.text()
            if path.exists() and path.read_bytes() != text.encode():
                raise UserError(f"{path} already exists and holds something else. Choose another --out.")
            storage.write_text(path, text)
            files.append(str(path))
            update(index + 1, model.name)
    output.show({"out": str(out), "files": files}, as_json, output.generated)


@app.command()
def collect(
    instance: Instance,
    quick: Quick = False,
    samples: Samples = SAMPLES,
    seed: Seed = None,
    jobs: Jobs = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Label nodes by strong branching, adding to the samples already there."""
    from dso_branch.data import collection
    from dso_branch.data.planning import plan_splits
    from dso_branch.progress import log
    from dso_branch.settings.loading import load_settings
    from dso_branch.workers import core_count

    settings = load_settings(
        instance, *options.layers(config, assignments, {"collect.seed": seed, "jobs": jobs}, quick)
    )
    plans = plan_splits(instance, settings, samples)
    collection.collect(plans.values(), settings.jobs or core_count(), settings.collect.budget_seconds)
    splits = {}
    for split, plan in plans.items():
        store = plan.store
        if not len(store):
            log.warning("%s", collection.shortfall(plan))
        dropped = sum(episode.dropped for episode in store.episodes.values())
        splits[split] = {"folder": str(store.folder), "samples": len(store), "wanted": plan.wanted}
        splits[split] |= {"solves": len(store.episodes), "dropped": dropped}
    output.show({"splits": splits}, as_json, output.collected)


@app.command()
def train(
    instance: Annotated[list[str], Option(help=options.INSTANCE_HELP + " Repeat it for one rule for several.")],
    quick: Quick = False,
    iterations: Annotated[int | None, Option(help="The most iterations of the search.")] = None,
    out: Annotated[Path | None, Option(help="The run folder; a new one under logs/ if not given.")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda; cpu if not given.")] = None,
    samples: Samples = SAMPLES,
    seed: Seed = None,
    jobs: Jobs = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Collect what is missing, search for a formula, write the rule and try it."""
    from dso_branch.jobs import training

    flags = {"search.iterations": iterations, "device": device, "seed": seed, "jobs": jobs}
    summary = training.train(instance, options.layers(config, assignments, flags, quick), samples, out)
    output.show(summary, as_json, output.trained)


@app.command()
def test(
    rule: Annotated[str, Argument(help=options.RULE_HELP)],
    instance: Instance,
    top: Annotated[int | None, Option(min=1, help="Also score the vote of a run's best N formulas.")] = None,
    samples: Samples = SAMPLES,
    seed: Seed = None,
    jobs: Jobs = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Measure how often a rule agrees with strong branching on the test split."""
    from dso_branch.jobs.testing import score_rule

    layers = options.layers(config, assignments, {"seed": seed, "jobs": jobs})
    output.show(score_rule(rule, instance, layers, samples, top), as_json, output.tested)


@app.command()
def solve(
    file: Annotated[Path, Argument(help="An LP or MPS file.")],
    rule: Annotated[str | None, Option(help=options.RULE_HELP + " Without it, SCIP branches by default.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**30, help="Shifts SCIP's random seeds.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Solve one model, with SCIP's default parameters unless --set scip.NAME=VALUE changes them."""
    from dso_branch.jobs.solving import solve_file

    result = solve_file(file, rule, options.layers(config, assignments, {"scip.randomization/randomseedshift": seed}))
    output.show(result, as_json, output.solved)
    if result["status"] == "userinterrupt":
        raise typer.Exit(130)


@app.command()
def features(as_json: Json = False) -> None:
    """List the features that formulas can use, with each group's cost in microseconds a decision."""
    from dso_branch.solver.features.catalogue import FEATURES, GROUP_OF

    rows = [
        {"index": index, "name": name, "group": group.name, "cost": group.cost, "meaning": group.meanings[name]}
        for index, name in enumerate(FEATURES)
        for group in [GROUP_OF[name]]
    ]
    output.show({"features": rows}, as_json, output.features)
