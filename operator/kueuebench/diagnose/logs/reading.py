"""Streams a log in blocks of lines. RE2, through Arrow, picks the few lines that Python then looks at."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
_BOM = b"\xef\xbb\xbf"
_CRI = re.compile(rb"\S+ (std(?:out|err)) ([FP]) ?")
_PARTIAL = r"^\S+ std(out|err) P "


def pieces(path: Path, notes: list[str]) -> Iterator[bytes]:
    """The file's bytes, unzipped. A damaged file gives what it still holds, and a note."""
    try:
        with path.open("rb") as stored:
            file: BufferedIOBase = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
            first = True
            while piece := file.read1(BLOCK_BYTES):
                yield piece.removeprefix(_BOM) if first else piece
                first = False
    except (OSError, EOFError, zlib.error) as error:
        notes.append(f"{path} could not be read to its end: {getattr(error, 'strerror', None) or error}")


def _whole_lines(path: Path, notes: list[str]) -> Iterator[list[bytes]]:
    held: list[bytes] = []
    size = 0
    for piece in pieces(path, notes):
        held.append(piece)
        size += len(piece)
        if size >= BLOCK_BYTES:
            lines = b"".join(held).split(b"\n")
            held, size = [lines.pop()[:MAX_LINE_BYTES]], 0
            if len(held[0]) == MAX_LINE_BYTES:
                # Marks the cut, so that no quotation spans it.
                held.append(b"\0")
            if lines:
                yield lines
    if rest := b"".join(held):
        yield rest.removesuffix(b"\n").split(b"\n")


@dataclass
class Block:
    first: int
    """The number of its first line. Only a line feed ends a line, as for grep and sed."""
    lines: list[bytes]

    parts: dict[int, list[bytes]] = field(default_factory=dict)
    """By index, the lines that were joined to make a line."""

    @cached_property
    def _array(self) -> "pa.BinaryArray":
        return pa.array(self.lines, pa.binary())

    def matching(self, pattern: str, among: list[int] | None = None) -> list[int]:
        """The indexes of the lines that hold the pattern."""
        if among == []:
            return []
        array = self._array if among is None else self._array.take(pa.array(among, pa.int32()))
        found: list[int] = pc.indices_nonzero(pc.match_substring_regex(array, pattern)).to_pylist()  # type: ignore[assignment]
        return found if among is None else [among[index] for index in found]

    def join_partial_lines(self) -> list[bytes]:
        """The runtime splits a long line into P parts and a last F part. Gives back the parts that still lack that."""
        lines, partial = self.lines, self.matching(_PARTIAL)
        unfinished: list[bytes] = []
        for start in partial:
            if not (head := _CRI.match(lines[start])):
                continue
            parts, whole = [lines[start]], lines[start].removesuffix(b"\r")
            for index in range(start + 1, len(lines)):
                part = _CRI.match(lines[index])
                if not part or part[1] != head[1] or len(whole) > MAX_LINE_BYTES:
                    break
                parts.append(lines[index])
                whole += lines[index][part.end() :].removesuffix(b"\r")
                lines[index] = b""
                if part[2] == b"F":
                    break
            else:
                unfinished = parts
                del lines[start:]
                break
            lines[start], self.parts[start] = whole, parts
        if partial:
            del self._array
        return unfinished


def blocks(path: Path, notes: list[str], *, cri: bool = False) -> Iterator[Block]:
    first = 1
    unfinished: list[bytes] = []
    for lines in _whole_lines(path, notes):
        block = Block(first, unfinished + lines)
        unfinished = block.join_partial_lines() if cri else []
        first += len(block.lines)
        if block.lines:
            yield block
    if unfinished:
        yield Block(first, unfinished)
