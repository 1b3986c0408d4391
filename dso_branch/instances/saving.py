"""Writes a built model to a file, with its starts, and for an adapter with its options."""

import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pyscipopt

from dso_branch.instances.reading import extras
from dso_branch.runtime.progress import log


def write_cip(model: pyscipopt.Model, path: Path, with_options: bool = False) -> None:
    """CIP is the one format that holds every kind of constraint. The user's names need not be valid in it."""
    model.writeProblem(str(path), genericnames=True, verbose=False)
    with path.open("a") as file:
        file.write(extras.as_comment(model))
        if with_options:
            file.write(extras.options_as_comment(model))


def save(model: pyscipopt.Model, folder: Path) -> None:
    """Under a name that sorts by time. The file appears whole or not at all, and a failure never costs the solve."""
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}.cip"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            write_cip(model, Path(scratch, name), with_options=True)
            Path(scratch, name).rename(folder / name)
    except Exception as error:  # PySCIPOpt raises plain Exception for some of SCIP's codes
        log.warning("The solve goes on, but its model is not saved in %s: %s", folder, error)
