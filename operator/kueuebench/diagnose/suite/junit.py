"""Reads the failures in a JUnit file. It is the last resort, as it has the least to say."""

import re
from pathlib import Path
from xml.parsers import expat

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry
from kueuebench.diagnose.logs.layout import LogFile
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, Failure

MAX_LINES = 1200
_ESCAPED = re.compile("[\"'<>&\t\r]")


class _Reader:
    def __init__(self, file: LogFile) -> None:
        self.failures: list[Failure] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler, self.parser.EntityDeclHandler = self._text, self._refuse
        self._file = file
        self._test = Failure("")
        self._failed, self._seconds = False, 0.0
        self._into: list[Entry] | None = None

    def _refuse(self, *_: object) -> None:
        raise expat.ExpatError("it declares entities")

    def _entry(self, text: str) -> Entry:
        return Entry(self._file.name, self.parser.CurrentLineNumber, text, (_ESCAPED.sub("\0", text),), "test")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            name = attributes.get("name", "")
            self._test = Failure(name, header=self._entry(name), folder=self._file.folder)
            self._failed, self._seconds = False, lines.seconds(f"{attributes.get('time')}s")
        elif tag in ("failure", "error"):
            self._failed, self._into = True, self._test.message
            self._test.state = attributes.get("type", "").upper() or "FAILED"
        elif tag == "system-err" and self._failed:
            self._into = self._test.output

    def _text(self, data: str) -> None:
        if self._into is None or len(self._into) > MAX_LINES:
            return
        if data == "\n" or not self._into or not self._into[-1].text:
            self._into[:] = [*filter(lambda entry: entry.text, self._into), self._entry(data.strip("\n"))]
        elif len(self._into[-1].text) < MAX_KEPT:
            self._into[-1] = self._entry(self._into[-1].text + data)

    def _end(self, tag: str) -> None:
        self._into, test = None, self._test
        if tag != "testcase" or not self._failed or len(self.failures) > MAX_FAILURES:
            return
        placed = [entry for entry in test.message if LOCATION.search(entry.text)]
        test.located_by = next((entry for entry in placed if "] at: " in entry.text), placed[0] if placed else None)
        if test.located_by and (location := LOCATION.search(test.located_by.text)):
            test.location, test.failed_at = location[0], lines.ginkgo_time(test.located_by.text)
            test.started_at = test.failed_at and test.failed_at - self._seconds
        self.failures.append(test.digest())


def read(path: Path, file: LogFile, notes: list[str]) -> list[Failure]:
    reader = _Reader(file)
    try:
        for piece in reading.pieces(path, notes):
            reader.parser.Parse(piece)
        reader.parser.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        notes.append(f"{path} could not be read to its end: {error}")
    return reader.failures
