"""From a path to the text of a trace."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.yaml_text import MEBIBYTE
from kueuebench.traces import limits

_GZIP = b"\x1f\x8b"
_MAX_BYTES = limits.MEBIBYTES * MEBIBYTE


def _within_limit(data: bytes) -> bytes:
    if len(data) > _MAX_BYTES:
        raise UserError(f"it is larger than the limit of {limits.MEBIBYTES} MiB, unpacked; cut it to a shorter period")
    return data


def _stored(path: Path) -> bytes:
    if str(path) == "-":
        return sys.stdin.buffer.read(_MAX_BYTES + 1)
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read it: {error.strerror}") from None


def _unpacked(data: bytes) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"this gzip file is damaged or cut short ({error}); copy it again") from None


def text_of(path: Path) -> str:
    """Every line ends in a line feed alone. Bytes that are no text stay as escapes: a job's name may hold any."""
    data = _within_limit(_stored(path))
    if data.startswith(_GZIP):
        data = _within_limit(_unpacked(data))
    text = loading.decode(data, str(path), errors="backslashreplace")
    if "\0" in text:
        raise UserError("it is not UTF-8 text; unpack an archive, or save a spreadsheet as CSV in UTF-8")
    if not text.strip():
        raise UserError("it is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lines_of(text: str) -> list[str]:
    if text.count("\n", 0, -1) >= limits.LINES:
        raise UserError(f"it has more than the limit of {limits.LINES:,} lines; cut it to a shorter period")
    return text.split("\n")
