"""A failed test's code, with the set-up and clean-up around it. gofmt's indentation gives the blocks."""

import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from kueuebench.diagnose.logs.layout import is_plain
from kueuebench.diagnose.model import Code
from kueuebench.diagnose.suite.failure import Failure

Find = Callable[[str], Path | None]
"""From a path in Kueue's repository to a file on this machine."""
MAX_BLOCK_LINES = 250
_AROUND = 8
_SET_UP = re.compile(r"\s*(?:var _ = )?(?:ginkgo\.)?((?:Just|Synchronized)?(?:Before|After)(?:Each|All|Suite))\(")


def repository_path(logged: str) -> str | None:
    found = re.match(r"(?:.*?/)??((?:test|pkg|cmd|apis|internal)/.+\.go)$", re.sub(r"^.*?/kueue/", "", logged))
    return found[1] if found and is_plain(found[1]) else None


def checkout(folder: Path, commit: str | None, notes: list[str]) -> Find:
    try:
        command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
        head = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        head = None
    if not head or not commit:
        unknown = f"the commit of {folder}" if commit else "the tested commit"
        notes.append(f"The code shown may not be what ran, as {unknown} is unknown.")
    elif head != commit:
        notes.append(
            f"{folder} is at commit {head[:12]}, but the tested commit is {commit[:12]}: "
            "the code shown may not be what ran, and its line numbers may differ."
        )
    return lambda name: path if (path := folder / name).is_file() else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end(text: list[str], start: int) -> int:
    """The index of the line that closes the block."""
    if not text[start].rstrip().endswith(("{", "(", ",")):
        return start
    closing = (i for i in range(start + 1, len(text)) if re.match(r"\s*[})]", text[i]))
    return next(
        (i for i in closing if _indent(text[i]) <= _indent(text[start]) and not text[i].rstrip().endswith("{")),
        len(text) - 1,
    )


def _set_up(text: list[str], spec: int) -> list[tuple[str, int]]:
    """Those blocks whose container also holds the spec."""
    found = []
    for index, line in enumerate(text):
        if index != spec and (block := _SET_UP.match(line)):
            outer = (i for i in reversed(range(index)) if text[i].strip() and _indent(text[i]) < _indent(line))
            container = next(outer, None)
            if container is None or container < spec <= _end(text, container):
                found.append((block[1], index))
    return found


def _open(place: str | None, find: Find, notes: list[str]) -> tuple[Path, list[str], int] | None:
    logged, _, number = (place or "").rpartition(":")
    if not number.isdecimal() or not (name := repository_path(logged)):
        return None
    path = find(name)
    text = path.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n") if path else []
    if path and 0 < int(number) <= len(text):
        return path.resolve(), text, int(number) - 1
    notes.append(f"The source has no {name}:{number}.")
    return None


def code(failure: Failure, find: Find, notes: list[str]) -> list[Code]:
    def excerpt(title: str, path: Path, text: list[str], first: int, last: int) -> Code:
        shown = text[first : min(last + 1, first + MAX_BLOCK_LINES)]
        return Code(title=title, file=str(path), line=first + 1, text="\n".join(shown))

    blocks = []
    if opened := _open(failure.spec, find, notes):
        path, text, spec = opened
        for title, start in sorted([*_set_up(text, spec), ("The test", spec)], key=lambda block: block[1]):
            blocks.append(excerpt(title, path, text, start, _end(text, start)))
    if opened := _open(failure.location, find, notes):
        path, text, line = opened
        if not any(b.file == str(path) and b.line <= line + 1 <= b.line + b.text.count("\n") for b in blocks):
            blocks.append(excerpt("The failing line", path, text, max(0, line - _AROUND), line + _AROUND))
    return blocks
