"""One failed test, whichever file told of it."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry

MAX_FAILURES = 50
LOCATION = re.compile(r"(\S+\.go):(\d+)")
STEP = re.compile(r"\s*STEP: ")
CREATED = re.compile(rf'Created namespace.*?namespace"?[=:] ?"({lines.NAME})"')
_DUMPED = re.compile(rf'^\s*[Nn]amespace: "?({lines.NAME})"?,?$')
_WAIT = re.compile(r"(Timed out|Failed|Told to stop trying) after (\d[\d.hms]*s)")
_EXPECTATION = re.compile(r"\s{0,4}(?:not )?to (?:be|have|equal|contain|match|consist|satisfy|succeed)\b")


@dataclass
class Failure:
    name: str
    state: str = "FAILED"
    message: list[Entry] = field(default_factory=list)
    output: list[Entry] = field(default_factory=list)
    """What the test logged, with its steps."""
    header: Entry | None = None
    spec: str | None = None
    """Where the test is defined, as file:line."""
    location: str | None = None
    located_by: Entry | None = None
    started_at: float | None = None
    failed_at: float | None = None
    folder: str | None = None
    """The suite's folder of artifacts, if known."""
    namespaces: dict[str, Entry] = field(default_factory=dict)

    def digest(self) -> "Failure":
        """Finds the namespaces, and gives each line of output a time: its own, or that of the step that it is in."""
        at, near = self.started_at, self.failed_at or self.started_at
        for entry in self.output:
            entry.role, entry.subject = "test", lines.subject(entry.text)
            own, entry.start = lines.parse(entry.text, near) if near else (None, 0)
            entry.start = step.end() if (step := STEP.match(entry.text)) else entry.start
            entry.at = at = entry.at or own or lines.ginkgo_time(entry.text) or at
        if not self.failed_at and self.wait and (steps := [e.at for e in self.output if e.at and STEP.match(e.text)]):
            # The log ends before the line that gives the time.
            self.failed_at = steps[-1] + self.wait
        for pattern, entries in ((CREATED, self.output), (_DUMPED, self.message)):
            for entry in [] if self.namespaces else entries:
                if found := pattern.search(entry.text):
                    self.namespaces.setdefault(found[1], entry)
        return self

    def _wait(self) -> re.Match[str] | None:
        return next(filter(None, (_WAIT.search(entry.text) for entry in self.message[:3])), None)

    @property
    def wait(self) -> float | None:
        """How long its Eventually or Consistently ran."""
        return lines.seconds(found[2]) if (found := self._wait()) else None

    @property
    def timed_out(self) -> bool:
        found = self._wait()
        return self.state in ("TIMEDOUT", "INTERRUPTED") or bool(found and found[1] == "Timed out")

    @cached_property
    def last_step(self) -> Entry | None:
        steps = [entry for entry in self.output if STEP.match(entry.text)]
        return next((step for step in reversed(steps) if not self.failed_at or step.time <= self.failed_at), None)

    @property
    def actual(self) -> list[Entry]:
        """The message without what the matcher hoped for, which did not happen."""
        ends = (index for index, entry in enumerate(self.message) if _EXPECTATION.match(entry.text))
        return self.message[: next(ends, None)]
