"""The flags that commands share, and their place among the settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dso_branch.runtime import own_features

INSTANCE_HELP = "setcover, cauctions, facilities, indset, a folder of LP and MPS files, or one file."
RULE_HELP = "A shipped rule's name, a rule file, a run folder or a formula."
SAMPLES = Path("samples")

Rule = Annotated[str, Argument(metavar="RULE", help=RULE_HELP, show_default=False)]
Instance = Annotated[str, Option("--instance", metavar="INSTANCE", help=INSTANCE_HELP, show_default=False)]
Instances = Annotated[
    list[str] | None, Option("--instance", metavar="INSTANCE", help=INSTANCE_HELP + " Repeat it for several.")
]
Size = Annotated[str | None, Option("--size", help="easy, medium or hard; easy if not given.")]
Samples = Annotated[Path, Option("--samples", help="The folder that samples are kept in.")]
Out = Annotated[Path | None, Option("--out", help="The folder to write to; a new one under logs/ if not given.")]
Seed = Annotated[int | None, Option("--seed", help="The random seed; 0 if not given.")]
Jobs = Annotated[int | None, Option("--jobs", help="Cores to use; all if not given.")]
Ray = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster; `local` starts one.")]
Scip = Annotated[
    list[str] | None,
    Option(
        "--scip",
        metavar="SPEC",
        help="SCIP parameters: a .set file, NAME=VALUE, `papers` or `default`; may be repeated.",
    ),
]
Config = Annotated[Path | None, Option("--config", help="A YAML file of settings.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")]
Quick = Annotated[bool, Option("--quick", help="Few samples, a short search and little tuning, for a first look.")]
TuneScip = Annotated[
    bool,
    Option(
        "--tune-scip", help="Choose SCIP's parameters too. The rule carries them, and is held against SCIP's defaults."
    ),
]
ScipSpace = Annotated[
    Path | None,
    Option("--scip-space", metavar="FILE", help="Race these too: YAML, from a SCIP parameter to a list of values."),
]
Budget = Annotated[
    str | None, Option("--budget", metavar="TIME", help="The wall time of the whole job, such as 90s, 40m or 2h.")
]
Objective = Annotated[
    str | None,
    Option("--objective", metavar="NAME", help="time (the default); gap at the time limit; or integral, primal-dual."),
]
TimeLimit = Annotated[float | None, Option("--time-limit", help="The seconds after which you stop a solve.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]


def _load_features(paths: list[Path] | None) -> None:
    for path in dict.fromkeys(paths or ()):
        own_features.load_file(path)


Features = Annotated[
    list[Path] | None,
    Option(
        "--features",
        metavar="FILE.py",
        callback=_load_features,
        help="Run this Python file, which defines your own features; may be repeated.",
    ),
]
"""It acts while the flags are read, so a command only has to name it."""


def layers(
    config: Path | None,
    assignments: list[str] | None,
    flags: dict[str, Any],
    scip: list[str] | None = None,
    quick: bool = False,
    instances: list[str] | None = None,
) -> list[dict[str, Any]]:
    """Weakest first: saved models' options, the file, `--quick`, `--scip`, `--set`, and the other flags given."""
    from dso_branch.settings.loading import QUICK, assignment_layer, file_layer, saved_layer, scip_layer

    return [
        saved_layer(instances or ()),
        file_layer(config) if config else {},
        QUICK if quick else {},
        scip_layer(scip or ()),
        assignment_layer(assignments or ()),
        {name: value for name, value in flags.items() if value is not None},
    ]
