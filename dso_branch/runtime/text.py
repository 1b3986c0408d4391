"""The text of users' files."""

import io
import json
from pathlib import Path

from bs4 import UnicodeDammit

from dso_branch.errors import UserError

MAX_BYTES = 2**20
"""Of a settings file or a rule file."""


def decoded(data: bytes) -> tuple[str, str]:
    """The text with Unix line ends and no byte-order mark, and its encoding."""
    read = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252", "latin-1"])
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(read.unicode_markup or "", final=True)
    return text, read.original_encoding or "utf-8"


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > most:
        raise UserError(f"{path} holds more than {most:,} bytes, the limit for such a file. Check that it is the one.")
    return decoded(data)[0]
