"""Users' model files."""

import hashlib
from pathlib import Path

import pyscipopt

from dso_branch.capture import scip_errors
from dso_branch.errors import UserError

_SUFFIXES = (".lp", ".mps", ".lp.gz", ".mps.gz")


def model_files(folder: Path) -> list[Path]:
    """The LP and MPS files directly in a folder, by name. Hidden and other files are passed over."""
    files = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return sorted(path for path in files if path.name.lower().endswith(_SUFFIXES))


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_model(path: Path) -> pyscipopt.Model:
    """A silent SCIP model of the file."""
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Check the path.")
    model = pyscipopt.Model()
    model.hideOutput()
    try:
        with scip_errors() as messages:
            model.readProblem(str(path))
    except Exception as error:  # PySCIPOpt raises plain Exception for some of SCIP's codes
        cause = messages[0][:200] if messages else error
        raise UserError(f"SCIP cannot read {path}: {cause}. Save the model as an .lp or .mps file.") from None
    if model.getNVars() == 0:
        raise UserError(f"{path} holds no model. Save the model as an .lp or .mps file.")
    return model
