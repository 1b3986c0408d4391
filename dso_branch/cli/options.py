"""The flags that commands share, and their place among the settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

INSTANCE_HELP = "setcover, cauctions, facilities, indset, or a folder of LP and MPS files."
RULE_HELP = "A rule file, a run folder or a formula."
SAMPLES = Path("samples")

Instance = Annotated[str, Option("--instance", help=INSTANCE_HELP, show_default=False)]
Samples = Annotated[Path, Option("--samples", help="The folder that samples are kept in.")]
Seed = Annotated[int | None, Option("--seed", help="The random seed; 0 if not given.")]
Jobs = Annotated[int | None, Option("--jobs", help="Cores to use; all if not given.")]
Config = Annotated[Path | None, Option("--config", help="A YAML file of settings.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")]
Quick = Annotated[bool, Option("--quick", help="Few samples and a short search, for a first look.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]


def layers(
    config: Path | None, assignments: list[str] | None, flags: dict[str, Any], quick: bool = False
) -> list[dict[str, Any]]:
    """Weakest first: the file, `--quick`, `--set`, and the flags that were given."""
    from dso_branch.settings.loading import QUICK, assignment_layer, file_layer

    given = {name: value for name, value in flags.items() if value is not None}
    return [file_layer(config) if config else {}, QUICK if quick else {}, assignment_layer(assignments or ()), given]
