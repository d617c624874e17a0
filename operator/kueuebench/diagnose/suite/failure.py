"""One failed test, whichever file told of it. A run of the same test that passed has this form too."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.suite import assertion, dumps, races
from kueuebench.diagnose.suite.assertion import Assertion
from kueuebench.diagnose.suite.dumps import Dump
from kueuebench.diagnose.suite.races import Race

JobKind = Literal["e2e", "integration", "unit"]
MAX_FAILURES = 50
LOCATION = re.compile(r"(\S+\.go):(\d+)")
STEP = re.compile(r"\s*STEP: ")
NODE = re.compile(r"\[(It|(?:Just|Synchronized|Report)?(?:Before|After)(?:Each|All|Suite)|DeferCleanup[^\]]*)\]")
CREATED = re.compile(rf'Created namespace(?:.*?namespace"?[=:] ?"|: )({lines.NAME})')
_DUMPED = re.compile(rf'^\s*[Nn]amespace: "?({lines.NAME})"?,?$')
_WAIT = re.compile(r"(Timed out|Failed|Told to stop trying) after (\d[\d.hms]*s)")
_LABELS = re.compile(r"(?<=\S) \[[^\[\]]*\]$")


def key_of(name: str) -> str:
    """The same for a spec in the build log, the JSON report and JUnit, which put its node and labels differently."""
    node = NODE.search(name)
    words = " ".join(NODE.sub(" ", name).split())
    return (_LABELS.sub("", words) if not words.startswith("[") else "") or (node[0] if node else name)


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
    job_kind: JobKind | None = None
    is_excerpt: bool = False
    """Whether it was pasted without what the test logged."""
    previous: "Failure | None" = None
    """The test that the same process ran before it."""

    def digest(self) -> "Failure":
        """Finds the namespaces, and gives each line of output a time: its own, or that of the step that it is in."""
        at, near = self.started_at, self.failed_at or self.started_at
        for entry in self.output:
            entry.role, entry.subject = "test", lines.subject(entry.text)
            own, entry.start = lines.parse(entry.text, near or lines.SOME_TIME)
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

    @property
    def key(self) -> str:
        return key_of(self.name)

    @property
    def node(self) -> str | None:
        """The part of a spec that failed, such as It or BeforeEach."""
        texts = [self.located_by.text if self.located_by else "", self.name]
        return next((found[1] for text in texts if (found := NODE.search(text))), None)

    @property
    def kind(self) -> JobKind | None:
        """Only an e2e job has nodes and their logs."""
        place = self.spec or self.location or self.helper or ""
        if "test/e2e/" in place:
            return "e2e"
        return "integration" if "test/integration/" in place else self.job_kind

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

    @property
    def steps(self) -> list[Entry]:
        return [entry for entry in self.output if STEP.match(entry.text)]

    @cached_property
    def last_step(self) -> Entry | None:
        return next((step for step in reversed(self.steps) if not self.failed_at or step.time <= self.failed_at), None)

    @cached_property
    def assertion(self) -> Assertion:
        return assertion.read(self.message, "the wait to succeed" if self.wait else "the test to pass")

    @property
    def helper(self) -> str | None:
        """Where the function that was polled failed, as file:line."""
        return next((found[1] for entry in self.message if (found := assertion.HELPER.search(entry.text))), None)

    @property
    def awaits_deletion(self) -> bool:
        """Kueue's helper asks for an object until it is not found. Older ones say no more than that an error is due."""
        said = self.assertion
        is_in_helper = "After" in (self.node or "") or "test/util/" in (self.helper or "")
        is_unsaid = self.timed_out and is_in_helper and any("Error matcher" in entry.text for entry in said.shown)
        is_due = "NotFound" in said.expected or "still exists" in said.description or is_unsaid
        return is_due and said.observed in (assertion.NO_ERROR, "nil")

    @property
    def is_log_check(self) -> bool:
        return "LoggedEntry" in self.assertion.observed_type

    @cached_property
    def actual(self) -> list[Entry]:
        """The message without what the matcher hoped for, which did not happen."""
        hoped = set(self.assertion.hoped)
        return [entry for entry in self.message if entry not in hoped]

    @cached_property
    def dumps(self) -> list[Dump]:
        return dumps.read(self.actual)

    @cached_property
    def races(self) -> list[Race]:
        return races.read(self.message)
