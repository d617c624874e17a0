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


class Subject(Model):
    """A failed test, the job as a whole, or a step of a run."""

    name: str
    namespaces: list[str] = Field(default_factory=list)
    failing_line: str | None = None
    facts: list[Claim] = Field(default_factory=list)
    placement: list[Claim] = Field(default_factory=list)
    timeline: list[Moment] = Field(default_factory=list)
    code: list[Code] = Field(default_factory=list)
    findings: list[Explanation] = Field(default_factory=list)
    leads: list[Explanation] = Field(default_factory=list)
    """Seen in the logs, but not shown to bear on the failure."""


class Diagnosis(Model):
    findings: list[Explanation]
    """Of all subjects, best first."""
    root: str
    """The folder that the cited files are in."""
    subjects: list[Subject]
    notes: list[str]

    @classmethod
    def of(cls, root: str, subjects: list[Subject], notes: list[str]) -> "Diagnosis":
        findings = sorted((found for subject in subjects for found in subject.findings), key=lambda found: -found.score)
        return cls(findings=findings, root=root, subjects=subjects, notes=list(dict.fromkeys(notes)))
