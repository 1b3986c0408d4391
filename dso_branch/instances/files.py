"""Users' model files. SCIP is the parser; it reads a mended copy, and the user's file is never changed."""

import bz2
import gzip
import hashlib
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyscipopt

from dso_branch.capture import scip_errors
from dso_branch.errors import UserError
from dso_branch.instances.dialects import mended

MAX_BYTES = 2**31
"""Of a model file, once it is decompressed."""

_MODEL_NAME = re.compile(r"[^.].*\.(lp|mps)(\.(gz|bz2|xz))?", re.I)
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def model_files(folder: Path) -> list[Path]:
    """The LP and MPS files directly in a folder, by name. Hidden and other files are passed over."""
    return sorted(path for path in folder.iterdir() if path.is_file() and _MODEL_NAME.fullmatch(path.name))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_model(path: Path) -> pyscipopt.Model:
    """A silent SCIP model of the file. Its content, not its name, tells its compression and format."""
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Check the path.")
    return read_bytes(_decompressed(path), str(path))


def read_bytes(data: bytes, name: str) -> pyscipopt.Model:
    kind, data = mended(data, name)
    model = pyscipopt.Model()
    model.hideOutput()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model.{kind}")
        copy.write_bytes(data)
        try:
            with scip_errors() as messages:
                model.readProblem(str(copy))
        except Exception as error:  # PySCIPOpt raises plain Exception for some of SCIP's codes
            cause = (messages[0][:200] if messages else str(error)).rstrip(".!")
            raise UserError(f"SCIP cannot read {name}: {cause}. Correct it, or save it again as MPS.") from None
    if model.getNVars() == 0:
        raise UserError(f"{name} holds no model: it has no variables. Check the file.")
    return model


def _decompressed(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.peek(8)
        stream = next((opener(file) for magic, opener in _OPENERS.items() if start.startswith(magic)), file)
        data = bytearray()
        try:
            while len(data) <= MAX_BYTES and (piece := stream.read(2**24)):
                data += piece
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"{path} is damaged or cut off ({error}). Copy it again.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES:,} bytes of text, the limit. Use a smaller model.")
    return bytes(data)
