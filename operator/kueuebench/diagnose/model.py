"""What a diagnosis is made of. Its JSON form is the output of `diagnose --json`."""

from typing import Literal

from pydantic import Field

from kueuebench.api.base import Model

UNDETERMINED = "Undetermined"
Confidence = Literal["High", "Medium", "Low"]


class Citation(Model):
    file: str
    """Relative to the input."""
    line: int
    text: str
    """A part of that line, exactly as it stands there."""


class Claim(Model):
    says: str
    evidence: list[Citation]


class Moment(Citation):
    time: str
    source: str


class Explanation(Model):
    cause: str
    message: str
    recommendation: str = ""
    confidence: Confidence | None = None
    subject: str | None = None
    """The test or step that it explains."""
    evidence: list[Citation] = Field(default_factory=list)
    not_ruled_out: list[str] = Field(default_factory=list)
    """Deeper causes whose logs are missing."""
    missing: list[str] = Field(default_factory=list)
    score: int = Field(default=0, exclude=True)


class Code(Model):
    title: str
    file: str
    """The path on this machine."""
    line: int
    text: str


class Difference(Model):
    field: str
    observed: str
    expected: str


class Condition(Model):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None


class ObjectState(Model):
    """An object as the failure's message prints it."""

    kind: str
    name: str | None = None
    namespace: str | None = None
    phase: str | None = None
    deleted_at: str | None = None
    finalizers: list[str] = Field(default_factory=list)
    conditions: list[Condition] = Field(default_factory=list)
    counts: dict[str, int] = Field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}" if self.name else self.kind

    def __str__(self) -> str:
        parts = [f"phase {self.phase}"] if self.phase else []
        parts += [f"{each.type}={each.status}{f' ({each.reason})' if each.reason else ''}" for each in self.conditions]
        parts += [f"deleted at {self.deleted_at}"] if self.deleted_at else []
        parts += [f"finalizers {', '.join(self.finalizers)}"] if self.finalizers else []
        parts += [f"{name} {count}" for name, count in self.counts.items()]
        return f"{self.title}: {'; '.join(parts) or 'no conditions'}"


class Subject(Model):
    """A failed test, the job as a whole, or a step of a run."""

    name: str
    job: str | None = None
    """Which of several jobs it is from."""
    namespaces: list[str] = Field(default_factory=list)
    failing_line: str | None = None
    helper_line: str | None = None
    """Where the function that was polled failed."""
    observed: str = ""
    expected: str = ""
    description: str | None = None
    """The test's own words for the assertion."""
    differences: list[Difference] = Field(default_factory=list)
    objects: list[ObjectState] = Field(default_factory=list)
    facts: list[Claim] = Field(default_factory=list)
    stacks: list[Claim] = Field(default_factory=list)
    """Of a panic, or of both accesses of a data race."""
    stories: list[Claim] = Field(default_factory=list)
    """What the controllers logged of each Workload and queue."""
    earlier: list[Claim] = Field(default_factory=list)
    """The test that ran before, and the objects that outlived it."""
    parting: list[Claim] = Field(default_factory=list)
    """Where it parts from a run of the same test that passed."""
    placement: list[Claim] = Field(default_factory=list)
    timeline: list[Moment] = Field(default_factory=list)
    code: list[Code] = Field(default_factory=list)
    findings: list[Explanation] = Field(default_factory=list)
    leads: list[Explanation] = Field(default_factory=list)
    """Seen in the logs, but not shown to bear on the failure."""


class Group(Model):
    """The failures of one test at one line, over several jobs."""

    name: str
    failing_line: str | None = None
    failures: int
    jobs: list[str]
    causes: list[str]
    runs: int | None = None
    """How often the JUnit files have the test, not counting skips."""
    rate: float | None = None
    """The part of those runs that failed in this way."""
    subjects: list[int] = Field(default_factory=list)
    """Their places in the diagnosis."""


class Diagnosis(Model):
    findings: list[Explanation]
    """Of all subjects, best first."""
    root: str
    """The folder that the cited files are in."""
    subjects: list[Subject]
    notes: list[str]
    groups: list[Group] = Field(default_factory=list)
    """Most frequent first."""

    @classmethod
    def of(cls, root: str, subjects: list[Subject], notes: list[str]) -> "Diagnosis":
        findings = sorted((found for subject in subjects for found in subject.findings), key=lambda found: -found.score)
        return cls(findings=findings, root=root, subjects=subjects, notes=list(dict.fromkeys(notes)))
