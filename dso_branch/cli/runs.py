"""The commands that make run folders and look at them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dso_branch.cli import options as o
from dso_branch.cli import output
from dso_branch.errors import UserError, require_extra, require_whole
from dso_branch.reports import text


def profile(
    instance: o.Instance,
    budget: Annotated[str | None, Option(metavar="TIME", help="The most wall time; 2m if not given.")] = None,
    scip: o.Scip = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Show where SCIP's time goes on your models. It says what training could gain, and how long it needs."""
    from dso_branch.commands import profiling

    layers = o.layers(
        config, assignments, {"budget": budget, "seed": seed, "jobs": jobs, "ray": ray}, scip, instances=[instance]
    )
    given = {"--config": [config], "--scip": scip or (), "--set": assignments or (), "--jobs": [jobs], "--ray": [ray]}
    flags = [word for flag, values in given.items() for value in values if value for word in (flag, str(value))]
    output.show(profiling.profile(instance, layers, flags), as_json, text.profiled)


def train(
    context: Context,
    instance: o.Instances = None,
    quick: o.Quick = False,
    iterations: Annotated[int | None, Option(help="The most iterations of the search; lifts its time limit.")] = None,
    tune: Annotated[bool | None, Option("--tune/--no-tune", help="End by tuning on real solves (the default).")] = None,
    tune_scip: o.TuneScip = False,
    scip_space: o.ScipSpace = None,
    budget: o.Budget = None,
    objective: o.Objective = None,
    time_limit: o.TimeLimit = None,
    out: o.Out = None,
    resume: Annotated[Path | None, Option(metavar="RUN", help="Go on with this run.")] = None,
    checkpoint: Annotated[int | None, Option(help="With --resume: the iteration to go back to.")] = None,
    pause_after: Annotated[int | None, Option(min=1, help="Pause after this many further iterations.")] = None,
    pause_seconds: Annotated[float | None, Option(min=0.001, max=1e8, help="Pause after this long.")] = None,
    warm_start: Annotated[str | None, Option("--from", metavar="RUN", help="Start from this run's agent.")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda; cpu if not given.")] = None,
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
    """Learn a rule. It collects what is missing, searches for a formula and tunes it on real solves."""
    if resume and (instance or out):
        raise UserError("--resume takes its instances and its folder from the run. Leave out --instance and --out.")
    if not resume and (checkpoint is not None or not instance):
        raise UserError("Give --instance for a new run, or --resume RUN (with --checkpoint, if you like). See --help.")
    require_whole("Training")
    from dso_branch.commands import training
    from dso_branch.settings.loading import aims, space_layer

    flags = {"search.iterations": iterations, "tune.enabled": tune, "search.warm_start": warm_start, "device": device}
    flags |= aims(tune_scip, budget, objective, time_limit) | space_layer(scip_space)
    layers = o.layers(config, assignments, flags | {"seed": seed, "jobs": jobs, "ray": ray}, scip, quick, instance)
    if iterations is not None:
        layers.insert(3, {"search.seconds": None})  # below --set
    pause = training.Pause(pause_after, pause_seconds)
    if resume:
        summary = training.resume(
            resume, layers, pause, checkpoint, context.obj, None if samples == o.SAMPLES else samples
        )
    else:
        summary = training.train(instance or [], layers, samples, out, pause, context.obj)
    output.show(summary, as_json, text.trained)


def tune(
    context: Context,
    rule: o.Rule,
    instance: o.Instances = None,
    seconds: Annotated[
        float | None, Option(help="The time for tuning, without --budget; 600 if not given, or 1800 with --tune-scip.")
    ] = None,
    tune_scip: o.TuneScip = False,
    scip_space: o.ScipSpace = None,
    budget: o.Budget = None,
    objective: o.Objective = None,
    time_limit: o.TimeLimit = None,
    size: o.Size = None,
    as_is: Annotated[
        bool, Option("--as-is", help="Keep the formula and parameters. Only fit the safeguard, and check the rule.")
    ] = False,
    out: Annotated[Path | None, Option(help="The folder to write to; the run's own, or a new one under logs/.")] = None,
    scip: o.Scip = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Tune a rule on real solves. It races a run's formulas, and ways to deploy them.

    On newer models, a run's rule stays unless the new one is proved better.
    """
    from dso_branch.commands import tuning
    from dso_branch.settings.loading import aims, space_layer

    flags = {"tune.seconds": seconds, "tune.size": size, "seed": seed, "jobs": jobs, "ray": ray}
    flags |= aims(tune_scip, budget, objective, time_limit) | space_layer(scip_space)
    layers = o.layers(config, assignments, flags, scip, instances=instance)
    summary = tuning.tune(rule, instance or [], layers, out, context.obj, as_is)
    output.show(summary, as_json, text.tuned)


def restore(run: Annotated[Path, Argument(help="A run folder.")], as_json: o.Json = False) -> None:
    """Bring back the rule that was last replaced. Doing it again undoes that."""
    from dso_branch.commands import restoring

    output.show(restoring.restore(run), as_json, text.restored)


def sweep(
    instance: o.Instances = None,
    space: Annotated[Path | None, Option(help="A YAML search space. Without one, only the seed varies.")] = None,
    trials: Annotated[int | None, Option(min=1, help="How many; 3 seeds, a whole grid or 20 if not given.")] = None,
    quick: o.Quick = False,
    out: o.Out = None,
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
    """Search with several seeds or settings. It gathers the best formulas for `tune`."""
    require_whole("`sweep`")
    require_extra("optuna", "`sweep`")
    from dso_branch.commands import sweeping

    layers = o.layers(config, assignments, {"seed": seed, "jobs": jobs, "ray": ray}, scip, quick, instance)
    output.show(sweeping.sweep(instance or [], layers, samples, out, space, trials), as_json, text.swept)


def status(
    folder: Annotated[Path, Argument(help="The folder to look under.")] = Path("logs"), as_json: o.Json = False
) -> None:
    """Show the runs under a folder: whether each rule is applied, and whether its recorded models have drifted."""
    from dso_branch.commands.status import overview

    output.show(overview(folder), as_json, text.statuses)


def report(
    run: Annotated[Path, Argument(help="A run folder, or one that `evaluate` wrote.")],
    out: Annotated[Path | None, Option(help="The file to write; RUN/report.html if not given.")] = None,
    samples: o.Samples = o.SAMPLES,
    features: o.Features = None,
    as_json: o.Json = False,
) -> None:
    """Write one self-contained HTML page on a run or an evaluation."""
    from dso_branch.commands.reporting import write_report

    output.show({"report": str(write_report(run, out, samples))}, as_json, lambda result: f"Wrote {result['report']}.")
