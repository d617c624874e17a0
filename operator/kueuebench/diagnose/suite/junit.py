"""Reads a JUnit file. For a failure it is the last resort, as it has the least to say, but it counts every run."""

import re
from collections import Counter
from pathlib import Path
from xml.parsers import expat

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry
from kueuebench.diagnose.logs.layout import LogFile
from kueuebench.diagnose.suite import gotest
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, NODE, Failure

EACH_END = 600
_ESCAPED = re.compile("[\"'<>&\t\r]")
_SPEC = re.compile(r"> Enter \[It\] .* - (\S+\.go:\d+)")


class _Reader:
    def __init__(self, file: LogFile, wanted: str | None = None) -> None:
        """`wanted` is the key of a test whose first passing run is kept."""
        self.failures: list[Failure] = []
        self.runs: Counter[str] = Counter()
        self.passed: Failure | None = None
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler, self._parser.EntityDeclHandler = self._text, self._refuse
        self._file = file
        self._wanted = wanted
        self._test = Failure("")
        self._package, self._seconds = "", 0.0
        self._into: list[Entry] | None = None
        self._line = ""

    def read(self, path: Path, notes: list[str]) -> "_Reader":
        try:
            for piece in reading.pieces(path, notes):
                self._parser.Parse(piece)
            self._parser.Parse(b"", True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            notes.append(f"{path} could not be read to its end: {error}")
        return self

    def _refuse(self, *_: object) -> None:
        raise expat.ExpatError("it declares entities")

    def _entry(self, text: str) -> Entry:
        return Entry(self._file.name, self._parser.CurrentLineNumber, text, (_ESCAPED.sub("\0", text),), "test")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            name = attributes.get("name", "")
            self._test = Failure(name, "PASSED", header=self._entry(name), folder=self._file.folder)
            self._package, self._seconds = attributes.get("classname", ""), lines.seconds(f"{attributes.get('time')}s")
        elif tag == "skipped":
            self._test.state = "SKIPPED"
        elif tag in ("failure", "error"):
            self._into = self._test.message
            self._test.state = attributes.get("type", "").upper() or "FAILED"
        elif tag == "system-err" and (self._test.message or self._test.key == self._wanted):
            self._into = self._test.output

    def _text(self, data: str) -> None:
        """The parser hands over each line break, and each escaped character, by itself."""
        if data == "\n":
            self._end_line()
        elif self._into is not None and len(self._line) < MAX_KEPT:
            self._line += data

    def _end_line(self) -> None:
        if self._into is not None and self._line:
            self._into.append(self._entry(self._line))
            if len(self._into) > 2 * EACH_END:
                del self._into[EACH_END]
        self._line = ""

    def _of_ginkgo(self, test: Failure) -> Failure:
        placed = [entry for entry in test.message if LOCATION.search(entry.text)]
        test.located_by = next((entry for entry in placed if "] at: " in entry.text), placed[0] if placed else None)
        if test.located_by and (location := LOCATION.search(test.located_by.text)):
            test.location, test.failed_at = location[0], lines.ginkgo_time(test.located_by.text)
            test.started_at = test.failed_at and test.failed_at - self._seconds
            if "] at: " in test.located_by.text and test.state != "PANICKED":
                del test.message[test.message.index(test.located_by) :]
        test.spec = next((found[1] for entry in test.output if (found := _SPEC.search(entry.text))), None)
        return test.digest()

    def _end(self, tag: str) -> None:
        self._end_line()
        self._into, test = None, self._test
        if tag != "testcase" or test.state == "SKIPPED":
            return
        self.runs[test.key] += 1
        if test.state == "PASSED":
            if test.key == self._wanted and self.passed is None:
                self.passed = test.digest()
        elif len(self.failures) <= 2 * MAX_FAILURES:
            is_of_go = test.name.startswith("Test") and not NODE.search(test.name)
            found = gotest.failure(test.name, self._package, test.header, test.message) if is_of_go else None
            self.failures.append(found or self._of_ginkgo(test))


def read(path: Path, file: LogFile, notes: list[str]) -> list[Failure]:
    return gotest.without_parents(_Reader(file).read(path, notes).failures)


def runs(path: Path, file: LogFile) -> Counter[str]:
    """By the key of each test that was not skipped."""
    return _Reader(file).read(path, []).runs


def passing(path: Path, file: LogFile, key: str) -> Failure | None:
    return _Reader(file, key).read(path, []).passed
