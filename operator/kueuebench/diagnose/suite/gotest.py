"""Reads the failures of plain Go tests, as `go test`, `go test -v`, gotestsum and Prow's page print them."""

import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from kueuebench.diagnose.logs import reading
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.suite import races, values
from kueuebench.diagnose.suite.failure import MAX_FAILURES, Failure

MARK = r"^\s*(?:--- FAIL: |=== FAIL: |\{Failed\S* +=== RUN|panic: test timed out)"
EACH_END = 600
_SUMMARY = re.compile(r"\s*=== FAIL: (\S+) (\S*)")
_RUNS = re.compile(r"\s*(?:\{Failed\S* +)?=== (?:RUN|CONT|NAME) +(\S+)")
_RESULT = re.compile(r"\s*--- (FAIL|PASS|SKIP): (\S+)")
_PACKAGE = re.compile(r"(?:FAIL|ok) *\t(\S+)")
_END = re.compile(
    r"DONE \d+ |=== [A-Z]|\s*FAIL$|\s*PASS$|Output from proc |make(\[\d+\])?: |coverage: |exit status |\}$|```"
)
_SAID = re.compile(r"\s*([\w.-]+\.go):(\d+): ")
_LOGGED = re.compile(r'"(?:level|ts|msg)"=|\t(?:DEBUG|INFO|ERROR|LEVEL\(-\d+\))\t')
TIMED_OUT = "panic: test timed out"
_RUNNING = re.compile(r"\s+(Test\S+) \(\S+s\)$")
_COMPLAINS = re.compile(r"\b(?:want|got|[Uu]nexpected|[Ee]xpected|[Ff]ailed)")
_FATAL = re.compile(r"\s*(?:panic: |fatal error: |WARNING: DATA RACE)")


@dataclass
class _Test:
    name: str
    package: str = ""
    header: Entry | None = None
    """Set once it is known to have failed."""
    first: list[Entry] = field(default_factory=list)
    last: deque[Entry] = field(default_factory=lambda: deque(maxlen=EACH_END))

    def add(self, entry: Entry) -> None:
        (self.first if len(self.first) < EACH_END else self.last).append(entry)

    @property
    def entries(self) -> list[Entry]:
        return [*self.first, *self.last]


def failure(name: str, package: str, header: Entry | None, entries: list[Entry]) -> Failure:
    """What the code under test logged is its output. The rest is its message."""
    found = Failure(name, header=header, job_kind="unit")
    into = found.message
    for entry in entries:
        if _SAID.match(entry.text) or _FATAL.match(entry.text):
            into = found.output if _LOGGED.search(entry.text) else found.message
        if not (_RUNS.match(entry.text) or _RESULT.match(entry.text)):
            into.append(entry)
    said = [entry for entry in found.message if _SAID.match(entry.text)]
    said = [entry for entry in said if "_test.go:" in entry.text.partition(" \t")[0]]
    # What a test logs with t.Log looks the same as what it fails with.
    found.located_by = next((entry for entry in said if _COMPLAINS.search(entry.text)), said[0] if said else None)
    if found.located_by and (place := _SAID.match(found.located_by.text)):
        found.location = f"{package}/{place[1]}:{place[2]}".lstrip("/")
    if any(entry.text.lstrip().startswith(("panic: ", "fatal error: ")) for entry in found.message):
        found.state = "TIMEDOUT" if any(TIMED_OUT in entry.text for entry in found.message) else "PANICKED"
    in_test = (e for e in found.message if (place := races.PLACE.match(e.text)) and "_test.go:" in place[1])
    if found.location is None and (frame := next(in_test, None)):
        found.located_by, found.location = frame, frame.text.split()[0]
    return found.digest()


def without_parents(failures: list[Failure]) -> list[Failure]:
    """A test fails with its subtests, and is a failure of its own only if it has something to say."""
    parents = {each.name.rsplit("/", depth)[0] for each in failures for depth in range(1, each.name.count("/") + 1)}
    return [each for each in failures if each.name not in parents or each.location]


class _Reader:
    """Lines belong to the test that was named last. Without -v that is after its result, and with it before."""

    def __init__(self) -> None:
        self.failed: list[_Test] = []
        self._open: dict[str, _Test] = {}
        self._current: _Test | None = None
        self._loose = _Test("")
        """Complaints with no test, as where the start was not pasted."""

    def _fail(self, test: _Test, header: Entry) -> None:
        if test.header is None and len(self.failed) <= 2 * MAX_FAILURES:
            test.header = header
            self.failed.append(test)

    def take(self, entry: Entry) -> None:
        text = entry.text
        if summary := _SUMMARY.match(text):
            self._current = _Test(summary[2] if summary[2][:1] not in "(" else summary[1], summary[1])
            self._open = {self._current.name: self._current}
            self._fail(self._current, entry)
        elif runs := _RUNS.match(text):
            self._current = self._open.setdefault(runs[1], _Test(runs[1]))
            if "{Failed" in text:
                self._fail(self._current, entry)
        elif result := _RESULT.match(text):
            self._take_result(result[2], entry, has_failed=result[1] == "FAIL")
        elif package := _PACKAGE.match(text):
            for test in self.failed:
                test.package = test.package or package[1]
            self._open, self._current = {}, None
        elif text.startswith(TIMED_OUT):
            self._current = self._current if self._current and self._current.header else _Test("")
            self._current.add(entry)
        elif self._current and not self._current.name and (running := _RUNNING.match(text)):
            self._current.name = running[1]
            self._fail(self._current, entry)
        elif _END.match(text):
            self._current = None
        elif self._current:
            self._current.add(entry)
        elif ("_test.go:" in text and _SAID.match(text)) or (self._loose.first and values.indent(entry)):
            self._loose.add(entry)

    def _take_result(self, name: str, entry: Entry, *, has_failed: bool) -> None:
        test = self._open.pop(name, None) or _Test(name, first=self._loose.first, last=self._loose.last)
        self._loose = _Test("")
        self._current = test if has_failed else None
        if has_failed:
            self._fail(test, entry)


def read(path: Path, name: str, notes: list[str]) -> list[Failure]:
    reader = _Reader()
    for block in reading.blocks(path, notes):
        for index, line in enumerate(block.lines):
            reader.take(Entry.of(name, block.first + index, line, "test"))
    # With -v, gotestsum prints each failure twice. So may an issue, and Prow's page gives no package.
    placed = {test.name for test in reader.failed if test.package and test.entries}
    failed = [test for test in reader.failed if test.package or test.name not in placed]
    tests = {(test.name, test.package.rpartition("/")[2]): test for test in failed}.values()
    return without_parents([failure(test.name, test.package, test.header, test.entries) for test in tests])
