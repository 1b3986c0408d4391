"""The text of users' files."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from dso_branch.errors import UserError

MAX_BYTES = 2**20
"""Of a settings file or a rule file."""

_PREFERRED = {"utf_8": 0, "cp1252": 1, "latin_1": 2}
_ENCODINGS = [*_PREFERRED, "utf_16", "utf_16_le", "utf_16_be"]


def decoded(data: bytes) -> tuple[str, str]:
    """The text with Unix line ends and no byte-order mark, and its encoding."""
    # Models and settings are no prose, so readings are ranked by their encoding, and not by how natural they look.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(readings, key=lambda each: ("\0" in str(each), _PREFERRED.get(each.encoding, len(_PREFERRED))))
    return str(best).replace("\r\n", "\n").replace("\r", "\n"), best.encoding


def read_text(path: Path, most: int | None = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most and most + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if most and len(data) > most:
        raise UserError(f"{path} holds more than {most:,} bytes, the limit for such a file. Check that it is the one.")
    return decoded(data)[0]
