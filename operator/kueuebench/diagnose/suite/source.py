"""A failed test's code, with the set-up and clean-up around it. gofmt's indentation gives the blocks."""

import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from kueuebench.diagnose.logs.layout import is_plain
from kueuebench.diagnose.model import Code
from kueuebench.diagnose.suite.failure import Failure
from kueuebench.diagnose.suite.races import Race, own_frame, stack

Find = Callable[[str], Path | None]
"""From a path in Kueue's repository to a file on this machine."""
MAX_BLOCK_LINES = 250
_AROUND = 8
_LONGEST_FUNCTION = 80
"""Of a longer one, only the innermost block that fits is shown."""
_SPEC = re.compile(r"\s*(?:ginkgo\.)?[FPX]?(?:It|Entry)\(")
_TITLE = re.compile(r'\("((?:[^"\\]|\\.)+)"')
_TABLE = re.compile(r"\s*(?:var _ = )?(?:ginkgo\.)?DescribeTable\w*\(")
_SET_UP = re.compile(r"\s*(?:var _ = )?(?:ginkgo\.)?((?:Just|Synchronized)?(?:Before|After)(?:Each|All|Suite))\(")


def repository_path(logged: str) -> str | None:
    found = re.match(r"(?:.*?/)??((?:test|pkg|cmd|apis|internal)/.+\.go)$", re.sub(r"^.*?/kueue/", "", logged))
    is_library = re.search(r"/vendor/|(?<!kueue)@v\d", logged)
    return found[1] if found and is_plain(found[1]) and not is_library else None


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
    is_whole = text[start].rstrip().endswith("),") and text[start].count("(") == text[start].count(")")
    if is_whole or not text[start].rstrip().endswith(("{", "(", ",")):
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


def _enclosing(text: list[str], line: int) -> Iterator[int]:
    """The first lines of the blocks around it, innermost first."""
    depth = _indent(text[line])
    for index in reversed(range(line)):
        code = text[index].strip()
        if code and _indent(text[index]) < depth and not code.startswith(("//", "}", ")")):
            depth = _indent(text[index])
            yield index


def _spec_named(text: list[str], failure: Failure, line: int) -> int | None:
    """Pasted text does not say where a spec is. It is around the failing line, or else known by its last words."""
    around = next((index for index in (line, *_enclosing(text, line)) if _SPEC.match(text[index])), None)
    titles = {i: found[1] for i, each in enumerate(text) if _SPEC.match(each) and (found := _TITLE.search(each))}
    named = [index for index, title in titles.items() if failure.key.endswith(f" {title}")]
    nearest = min(named, key=lambda index: (-len(titles[index]), index < line, abs(index - line)), default=None)
    return nearest if around is None else around


class _Excerpts:
    def __init__(self, find: Find, notes: list[str]) -> None:
        self.blocks: list[Code] = []
        self._find = find
        self._notes = notes

    def add(self, title: str, path: Path, text: list[str], first: int, last: int) -> None:
        shown = text[first : min(last + 1, first + MAX_BLOCK_LINES)]
        self.blocks.append(Code(title=title, file=str(path), line=first + 1, text="\n".join(shown)))

    def add_spec(self, path: Path, text: list[str], spec: int) -> None:
        of_suite = _SET_UP.match(text[spec])
        starts = [(of_suite[1], spec)] if of_suite else [*_set_up(text, spec), ("The test", spec)]
        blocks = [(title, start, _end(text, start)) for title, start in starts]
        table = next((index for index in _enclosing(text, spec) if _TABLE.match(text[index])), None)
        if table is not None and "Entry(" in text[spec]:
            entries = (
                index for index in range(table, spec + 1) if _SPEC.match(text[index]) and "Entry(" in text[index]
            )
            blocks.append(("The table's body", table, next(entries) - 1))
        for title, first, last in sorted(blocks, key=lambda block: block[1]):
            self.add(title, path, text, first, last)

    def add_place(self, title: str, place: str | None) -> None:
        """With its whole function, unless that is long or is shown already."""
        opened = _open(place, self._find, self._notes)
        if not opened:
            return
        path, text, line = opened
        if any(b.file == str(path) and b.line <= line + 1 <= b.line + b.text.count("\n") for b in self.blocks):
            return
        spans = [(start, _end(text, start)) for start in _enclosing(text, line) if "func" in text[start]]
        fitting = [(first, last) for first, last in spans if line <= last < first + _LONGEST_FUNCTION]
        self.add(title, path, text, *(fitting[-1] if fitting else (max(0, line - _AROUND), line + _AROUND)))

    def add_case(self, path: Path, text: list[str], name: str) -> None:
        """A subtest's row of its table. Go writes its spaces as underscores."""
        wanted = f'"{name.partition("/")[2]}"'
        rows = (index for index, each in enumerate(text) if wanted in each.strip().replace(" ", "_"))
        row = next(rows, None)
        if row is not None and "/" in name and "t.Run(" not in text[row]:
            first = row if text[row].rstrip().endswith("{") else next(_enclosing(text, row), row)
            self.add("The table's case", path, text, first, _end(text, first))


def code(failure: Failure, races: list[Race], find: Find, notes: list[str]) -> list[Code]:
    excerpts = _Excerpts(find, notes)
    if opened := _open(failure.spec, find, notes):
        excerpts.add_spec(*opened)
    elif opened := _open(failure.location, find, notes):
        path, text, line = opened
        if failure.job_kind == "unit":
            excerpts.add_case(path, text, failure.name)
        elif (spec := _spec_named(text, failure, line)) is not None:
            excerpts.add_spec(path, text, spec)
    excerpts.add_place("The failing line", failure.location)
    excerpts.add_place("The helper in which it failed", failure.helper)
    if failure.state == "PANICKED" and (frame := own_frame(stack(failure.message))):
        excerpts.add_place("The panic", frame.place)
    for access in races[0].accesses if races else []:
        if frame := own_frame(access.frames):
            excerpts.add_place(f"The {access.verb}", frame.place)
    return excerpts.blocks
