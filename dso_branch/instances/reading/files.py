"""Users' model files. SCIP is the parser; it reads a mended copy, and the user's file is never changed."""

import hashlib
import io
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pyscipopt
from xopen import xopen

from dso_branch.errors import UserError
from dso_branch.instances.reading import extras, lp_spellings, mps_spellings, plain
from dso_branch.instances.reading.dialects import format_of, mended, user_name
from dso_branch.instances.reading.misreadings import Text
from dso_branch.runtime import forking, storage
from dso_branch.runtime.capture import scip_errors
from dso_branch.runtime.progress import notice_once
from dso_branch.runtime.text import decoded
from dso_branch.solver.parameters import Parameters

MAX_BYTES = 2**30
"""Of a model file, once it is decompressed."""
HASHES: dict[str, str] = {}
"""The content hashes that are known, by the version of their file."""

_MODEL_NAME = re.compile(r"(?![.~]).+\.(lp|mps|cip)(\.(gz|bz2|xz))?", re.I)
_OTHER_NAME = re.compile(r"(?![.~]).+\.(cnf|fzn|nl|opb|osil|pip|rlp|wbo)(\.(gz|bz2|xz))?", re.I)
"""SCIP's other formats. These are told by name, and reach SCIP as they are."""
_PACKED_NAME = re.compile(r"(?![.~]).+\.(gz|bz2|xz)", re.I)
_RESPELLED = {"lp": lp_spellings.respelled, "mps": mps_spellings.respelled}
_NAME_FILES = (".col", ".row")
"""They lie beside an .nl file, and hold the names of its variables and constraints."""
_PIECE = 2**22
_SHOWN = 3


def is_model_name(name: str) -> bool:
    return bool(_MODEL_NAME.fullmatch(name) or _OTHER_NAME.fullmatch(name))


def model_files(folder: Path) -> list[Path]:
    """The model files directly in a folder, by name. Hidden and other files are passed over.

    Beside LP, MPS or CIP files, those of other formats are taken to be copies of them.
    """
    files = sorted(path for path in folder.iterdir() if not path.is_dir())
    others = [path for path in files if _OTHER_NAME.fullmatch(path.name)]
    usual = [path for path in files if _MODEL_NAME.fullmatch(path.name) or _is_packed_model(path)]
    if usual and others:
        notice_once(
            f"{folder} has LP, MPS or CIP files, so those of other formats, such as {others[0].name}, are not read."
        )
    return usual or others


def _is_packed_model(path: Path) -> bool:
    """A name such as `knap.gz` does not tell, so its start is looked at."""
    if not _PACKED_NAME.fullmatch(path.name) or _OTHER_NAME.fullmatch(path.name):
        return False
    try:
        return _starts_like_a_model(next(_pieces(_stored(path), str(path)), b""))
    except (UserError, OSError):
        return False


def _starts_like_a_model(start: bytes) -> bool:
    return start[257:262] != b"ustar" and format_of(decoded(start)[0]) is not None  # an archive's first file may


def content_hash(path: Path) -> str:
    """The SHA-256 of the model's text, whatever its compression and line ends. A bad file is an error."""
    version = version_of(path)
    if version not in HASHES:
        HASHES[version] = _content_hash(path)
    return HASHES[version]


def version_of(path: Path) -> str:
    """It changes whenever the file is written to or replaced, even by a tool that keeps its date."""
    status = _existing(path).stat()
    return storage.key_of([str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _content_hash(path: Path) -> str:
    data = _decompressed(_stored(path), str(path))
    if not _OTHER_NAME.fullmatch(path.name):
        text, encoding = decoded(data)
        # Splits and stored keys rest on this hash, which takes single-byte encodings as they are.
        data = extras.without_names(mended(text, str(path))[1]).encode(
            "utf-8" if encoding.startswith("utf") else encoding
        )
    return hashlib.sha256(data).hexdigest()


def read_model(path: Path) -> pyscipopt.Model:
    """A silent SCIP model of the file. Its content, not its name, tells its compression and format."""
    return _read(_stored(path), str(path), name_files(path), trusted=False)


def read_bytes(data: bytes, name: str, names: Mapping[str, bytes] | None = None) -> pyscipopt.Model:
    """For generated text, and for files that `read_model` has read before. `names` are its `name_files`."""
    return _read(data, name, names or {}, trusted=True)


def saved_options(path: Path) -> Parameters:
    """The SCIP parameters under which an adapter has saved it."""
    if ".cip" not in path.suffixes[-2:]:
        return {}
    return extras.options_in(decoded(_decompressed(_stored(path), str(path)))[0], str(path))


def name_files(path: Path) -> dict[str, bytes]:
    """The files that SCIP reads along with this one, by their suffix."""
    found = {suffix: name_file(path, suffix) for suffix in _NAME_FILES}
    is_nl = (other := _OTHER_NAME.fullmatch(path.name)) and other[1].lower() == "nl"
    return {suffix: _stored(own) for suffix, own in found.items() if is_nl and own.is_file()}


def name_file(path: Path, suffix: str) -> Path:
    unpacked = path.with_suffix("") if _PACKED_NAME.fullmatch(path.name) else path
    return unpacked.with_suffix(suffix)


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Check the path.")
    return path


def _stored(path: Path) -> bytes:
    with _existing(path).open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_BYTES) + 1)


def _read(stored: bytes, name: str, names: Mapping[str, bytes], trusted: bool) -> pyscipopt.Model:
    data = _decompressed(stored, name)
    if other := _OTHER_NAME.fullmatch(Path(name).name):
        return _read_by_scip(other[1].lower(), [data], name, trusted, names, may_crash=not trusted)
    if found := plain.for_scip(data, name):
        kind, pieces, notices = found
        model = _read_by_scip(kind, pieces, name, trusted, names, may_crash=False)
        for notice in () if trusted else notices:
            notice_once(notice)
        return model
    return _read_mended(decoded(data)[0], name, trusted)


def _read_mended(text: str, name: str, trusted: bool) -> pyscipopt.Model:
    kind, text = mended(text, name)
    text = _RESPELLED[kind](text, name) if kind in _RESPELLED else _with_clean_line_ends(text)
    lines = Text(kind, text, name) if kind == "mps" or (kind == "lp" and not trusted) else None
    if lines and not trusted:
        lines.check_lines()
    if lines and kind == "mps" and not lines.fixed:
        text = mps_spellings.as_free(text)
    model = _read_by_scip(kind, [text.encode()], name, trusted, {}, may_crash=not trusted)
    if lines and not trusted:
        lines.check_bounds(model)
    if kind == "cip":
        extras.restore(model, text, name)
    return model


def _with_clean_line_ends(text: str) -> str:
    """SCIP's CIP reader takes no blank at the end of a constraint, and no last line without its end."""
    return "".join(line.rstrip(" \t") + "\n" for line in text.split("\n"))


def _read_by_scip(
    kind: str,
    pieces: Sequence[bytes | memoryview],
    name: str,
    trusted: bool,
    names: Mapping[str, bytes],
    may_crash: bool,
) -> pyscipopt.Model:
    model = pyscipopt.Model()
    model.hideOutput()
    with tempfile.TemporaryDirectory() if kind == "nl" else nullcontext() as folder, _new_file(kind, folder) as copy:
        with copy.open("ab") as file:  # truncating a file makes ext4 write it out
            file.writelines(pieces)
        for suffix, content in names.items():
            copy.with_suffix(suffix).write_text(decoded(content)[0], "utf-8")
        if may_crash and forking.crashes(lambda: model.readProblem(str(copy))):
            raise UserError(f"SCIP's reader crashes on {name}. Look for a line that lacks a field, or save it again.")
        with _new_file("log") as log:
            warnings = _read_copy(model, copy, log, name)
    if model.getNVars() == 0:
        raise UserError(f"{name} holds no model: it has no variables. Check the file.")
    if warnings and not trusted:
        more = f"; and {len(warnings) - _SHOWN} more" if len(warnings) > _SHOWN else ""
        notice_once(f"{name}: SCIP's reader warns: {'; '.join(warnings[:_SHOWN])}{more}. Check that you mean this.")
    return model


@contextmanager
def _new_file(suffix: str, folder: str | None = None) -> Iterator[Path]:
    """A temporary one. Making and removing a folder would add a tenth to the reading of a small model."""
    descriptor, path = tempfile.mkstemp(f".{suffix}", dir=folder)
    os.close(descriptor)
    try:
        yield Path(path)
    finally:
        os.unlink(path)


def _read_copy(model: pyscipopt.Model, copy: Path, log: Path, name: str) -> list[str]:
    """Returns the reader's warnings. SCIP gives some of them only at its highest level of detail."""
    model.setLogfile(str(log))
    model.setParam("display/verblevel", 5)
    try:
        with scip_errors() as messages:
            model.readProblem(str(copy))
    except Exception as error:  # PySCIPOpt raises plain Exception for some of SCIP's codes
        cause = user_name(messages[0].replace(str(copy), name)[:200] if messages else str(error)).rstrip(".!")
        raise UserError(f"SCIP cannot read {name}: {cause}. Correct it, or save it again as MPS.") from None
    finally:
        model.setLogfile(None)
        model.resetParam("display/verblevel")
    found = re.findall(r"^warning:? *(.*[^\s.])", log.read_text("utf-8", "replace"), re.M | re.I)
    return [user_name(warning[:200]) for warning in found]


def _decompressed(stored: bytes, name: str) -> bytes:
    pieces, size = list[bytes](), 0
    for piece in _pieces(stored, name):
        is_long_start = not pieces and len(piece) == _PIECE
        if is_long_start and not _starts_like_a_model(piece) and not _OTHER_NAME.fullmatch(Path(name).name):
            return piece  # it will be refused, so the rest need not be unpacked
        if not pieces and stored.startswith(piece) and len(stored) <= MAX_BYTES:
            return stored  # it is not packed
        pieces.append(piece)
        size += len(piece)
        if size > MAX_BYTES:
            raise UserError(f"{name} holds more than {MAX_BYTES:,} bytes of text, the limit. Use a smaller model.")
    return b"".join(pieces)


def _pieces(stored: bytes, name: str) -> Iterator[bytes]:
    try:
        with xopen(io.BytesIO(stored), "rb", threads=0) as stream:
            yield from iter(lambda: stream.read(_PIECE), b"")
    except Exception as error:  # each decompressor has errors of its own
        raise UserError(f"{name} is damaged or cut off ({error}). Copy it again.") from None
