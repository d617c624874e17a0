"""Reads Ginkgo's JSON report one spec at a time, so that neither its size nor a lost end matters."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kueuebench.api.names import Json
from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry
from kueuebench.diagnose.logs.layout import LogFile
from kueuebench.diagnose.logs.signatures import SIGNATURES, union
from kueuebench.diagnose.suite.failure import MAX_FAILURES, Failure, key_of

MAX_SPEC_CHARACTERS = 24 << 20
EACH_END = 600
_FAILED = ("failed", "panicked", "timedout", "interrupted", "aborted")
_LIST = re.compile(r'"SpecReports"\s*:\s*\[')
_GAP = re.compile(r"[\s,]*")
_STRING = r'"((?:[^"\\]++|\\.)*+)"'


def _specs(path: Path, notes: list[str]) -> Iterator[tuple[Json, str, int]]:
    """Each spec with its text, and the line on which that starts."""
    decode, text, line, inside = codecs.getincrementaldecoder("utf-8")("replace").decode, "", 1, False
    decoder = json.JSONDecoder()
    for piece in reading.pieces(path, notes):
        text, position, counted = text + decode(piece), 0, 0
        while True:
            if not inside:
                if not (found := _LIST.search(text, position)):
                    position = max(position, len(text) - 100)
                    break
                position, inside = found.end(), True
            position = gap.end() if (gap := _GAP.match(text, position)) else position
            if text.startswith("]", position):
                inside = False
                continue
            try:
                spec, end = decoder.raw_decode(text, position)
            except (ValueError, RecursionError):
                break
            line, counted = line + text.count("\n", counted, position), position
            yield spec, text[position:end], line
            position = end
        line, text = line + text.count("\n", counted, position), text[position:]
        if len(text) > MAX_SPEC_CHARACTERS:
            break
    if inside:
        notes.append(f"{path} is cut short or damaged from line {line}; the specs before that were read")


def _unescaped(raw: str) -> str:
    try:
        return lines.ANSI.sub("", json.loads(f'"{raw}"').encode(errors="replace").decode())
    except ValueError:
        return raw


class _Spec:
    def __init__(self, file: str, text: str, line: int) -> None:
        self._file, self._text, self._line = file, text, line

    def _entry(self, position: int, raw: str, text: str) -> Entry:
        return Entry(self._file, self._line + self._text.count("\n", 0, position), text, (raw[:MAX_KEPT],), "test")

    def _after(self, section: str) -> int:
        return max(0, self._text.find(f'"{section}"')) if section else 0

    def strings(self, key: str, section: str = "") -> list[Entry]:
        """The lines of the first string of this key. They all stand on one line of the file."""
        found = re.compile(rf'"{key}"\s*:\s*{_STRING}').search(self._text, self._after(section))
        if not found:
            return []
        pieces = [piece for piece in re.sub(r"(\\\\)|\\n", lambda m: m[1] or "\n", found[1]).split("\n") if piece]
        told = re.compile(union(SIGNATURES))
        middle = [piece for piece in pieces[EACH_END:-EACH_END] if told.search(_unescaped(piece))]
        pieces[EACH_END:-EACH_END] = middle[-2 * EACH_END :]
        line = self._entry(found.start(), "", "").line
        return [Entry(self._file, line, _unescaped(raw)[:MAX_KEPT], (raw[:MAX_KEPT],), "test") for raw in pieces]

    def steps(self, events: list[Json]) -> list[Entry]:
        found = re.compile(rf'"Message"\s*:\s*{_STRING}').finditer(self._text, self._after("SpecEvents"))
        steps = []
        for event, match in zip((event for event in events[:EACH_END] if "Message" in event), found, strict=False):
            if event.get("SpecEventType") == "By":
                steps.append(self._entry(match.start(), match[1], f"STEP: {_unescaped(match[1])}"))
                steps[-1].at = lines.instant(event["TimelineLocation"]["Time"])
        return steps


def _place(location: Json | None) -> str | None:
    return f"{location['FileName']}:{location['LineNumber']}" if location and location.get("FileName") else None


def _name(spec: Json) -> str:
    node = (spec.get("Failure") or {}).get("FailureNodeType") or spec.get("LeafNodeType")
    words = [*(spec.get("ContainerHierarchyTexts") or []), f"[{node}]", spec.get("LeafNodeText")]
    return " ".join(filter(None, words)).encode(errors="replace").decode()


def _failure(spec: Json, source: _Spec, folder: str) -> Failure:
    failure = spec.get("Failure") or {}
    message = source.strings("Message", "Failure") + source.strings("ForwardedPanic", "Failure")
    if failure.get("ForwardedPanic"):
        message += source.strings("FullStackTrace", "Failure")
    failed_at = (failure.get("TimelineLocation") or {}).get("Time") or spec.get("EndTime", "")
    return Failure(
        name=_name(spec),
        state=spec["State"].upper(),
        message=message if failure else [],
        output=source.strings("CapturedGinkgoWriterOutput") + source.steps(spec.get("SpecEvents") or []),
        header=next(iter(source.strings("LeafNodeText") or source.strings("LeafNodeType")), None),
        spec=_place(spec.get("LeafNodeLocation")),
        location=_place(failure.get("Location")),
        located_by=next(iter(source.strings("FileName", "Failure")), None),
        started_at=_known(spec.get("StartTime", "")),
        failed_at=_known(failed_at),
        folder=folder,
    ).digest()


def _known(time: str) -> float | None:
    """Go writes a time that was never set as the year 1."""
    return at if (at := lines.instant(time)) and at > 0 else None


def read(path: Path, file: LogFile, notes: list[str]) -> list[Failure]:
    failures = []
    last_of_process: dict[object, tuple[Json, _Spec]] = {}
    for spec, text, line in _specs(path, notes):
        try:
            state, process, source = spec.get("State"), spec.get("ParallelProcess"), _Spec(file.name, text, line)
            if state in _FAILED:
                failures.append(_failure(spec, source, file.folder))
                before = last_of_process.get(process)
                failures[-1].previous = _failure(*before, file.folder) if before else None
            if spec.get("LeafNodeType") != "It":
                last_of_process.pop(process, None)
            elif state == "passed" or state in _FAILED:
                last_of_process[process] = spec, source
        except (AttributeError, KeyError, TypeError):
            notes.append(f"{path}:{line} is not a spec as Ginkgo writes it, and was left out")
        if len(failures) > MAX_FAILURES:
            break
    return failures


def passing(path: Path, file: LogFile, key: str) -> Failure | None:
    """A run of that test which passed."""
    for spec, text, line in _specs(path, []):
        with suppress(AttributeError, KeyError, TypeError):
            if spec.get("State") == "passed" and key_of(_name(spec)) == key:
                return _failure(spec, _Spec(file.name, text, line), file.folder)
    return None
