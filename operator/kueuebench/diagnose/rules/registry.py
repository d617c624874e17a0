"""What a cause and its rules are, and how their answers are ranked.

A score says how directly the evidence ties a cause to the failure:

    90 and up   it explains other causes' symptoms as well, or the times prove it
    75 to 89    the failure's own message shows it
    60 to 74    the logs show it, about the test's own objects, and it lasted until the failure
    50 to 59    the logs show it at the right time, and nothing ties it to the test
    under 50    a lead: it is reported apart, and never as a cause
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from kueuebench.diagnose import intent
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.entry import Entry, Role
from kueuebench.diagnose.logs.signatures import Signature
from kueuebench.diagnose.model import Citation, Confidence, Explanation
from kueuebench.diagnose.run_case import Fact, RunCase
from kueuebench.diagnose.suite.job import Job

CONVINCING = 50
LEAD = 30
UNCERTAIN = 65
"""The most for a state that a failure prints, where it does not say what it wanted instead."""
MAX_EVIDENCE = 8
T = TypeVar("T")


class Hit(NamedTuple):
    score: int
    message: str
    evidence: list[Citation]


Rule = Callable[[T], Iterable[Hit]]
CAUSES: dict[str, "Cause"] = {}


def cite(entries: Sequence[Entry], kind: Signature | None = None) -> list[Citation]:
    """The first and the last of them."""
    return [entry.cite(kind.pattern if kind else None) for entry in dict.fromkeys([*entries[:1], *entries[-1:]])]


def cite_facts(*groups: list[Fact]) -> list[Citation]:
    return [fact.citation for facts in groups for fact in facts[:2]]


@dataclass
class Cause:
    name: str
    advice: str
    run_advice: str | None = None
    """For our own runs, if it differs."""
    shown_by: Role | None = None
    """The log without which it cannot be ruled out."""
    deeper: tuple[str, ...] = ()
    """Causes of which this can be a mere symptom."""
    agrees_with: tuple[str, ...] = ()
    """The bottlenecks that still hold in a scenario with this cause."""
    holds_up: intent.Stage | None = None
    """For a state that tests also bring about on purpose. It is a cause only if the test waited for this."""
    on_purpose: str | None = None
    """A pattern of the words by which a test's name or steps announce that state."""
    log_rules: list[Rule[Case]] = field(default_factory=list)
    job_rules: list[Rule[Job]] = field(default_factory=list)
    run_rules: list[Rule[RunCase]] = field(default_factory=list)

    def __post_init__(self) -> None:
        CAUSES[self.name] = self

    def in_logs(self, rule: Rule[Case]) -> Rule[Case]:
        self.log_rules.append(rule)
        return rule

    def in_job(self, rule: Rule[Job]) -> Rule[Job]:
        self.job_rules.append(rule)
        return rule

    def in_run(self, rule: Rule[RunCase]) -> Rule[RunCase]:
        self.run_rules.append(rule)
        return rule

    def when_said(self, kind: Signature, score: int, message: str) -> None:
        """The rule that the failure's own message shows the signature."""
        self.in_logs(lambda case: [Hit(score, message, cite(said[:1], kind))] if (said := case.said(kind)) else [])


def _confidence(score: int) -> Confidence:
    return "High" if score >= 75 else "Medium" if score >= 60 else "Low"


def _explain(cause: Cause, hits: list[Hit], advice: str) -> list[Explanation]:
    """The best hit speaks for the cause, and the other convincing ones add their evidence."""
    if not hits:
        return []
    best, *others = sorted(hits, key=lambda hit: -hit.score)
    cited = [*best.evidence, *(each for hit in others if hit.score >= CONVINCING for each in hit.evidence)]
    evidence = list({(each.file, each.line): each for each in cited if each.text}.values())[:MAX_EVIDENCE]
    return [
        Explanation(
            cause=cause.name,
            message=best.message,
            recommendation=advice,
            confidence=_confidence(best.score),
            evidence=evidence,
            score=best.score,
        )
    ]


def _ranked(found: Iterable[list[Explanation]]) -> list[Explanation]:
    return sorted((each for some in found for each in some), key=lambda each: (-each.score, each.cause))


def _without_a_test(hit: Hit, case: Case) -> Hit:
    """With no failed test to tie it to, nothing in the cluster's logs is certain."""
    from_tail = any(each.file == entry.file for each in hit.evidence for entry in case.failure.message[:1])
    if not case.is_whole_cluster or from_tail or hit.score < CONVINCING:
        return hit
    return hit._replace(score=CONVINCING + (hit.score - CONVINCING) // 2)


def _held_to_the_failure(hit: Hit, cause: Cause, case: Case) -> Hit:
    if cause.holds_up is None or not hit.evidence:
        return hit
    on_purpose = re.compile(cause.on_purpose, re.IGNORECASE) if cause.on_purpose else None
    bearing = intent.bearing(case, cause.holds_up, on_purpose, hit.evidence[0])
    most = {"explains": hit.score, "may explain": UNCERTAIN, "beside the point": LEAD}[bearing]
    return hit._replace(score=min(hit.score, most))


def _hits(cause: Cause, case: Case) -> list[Hit]:
    found = (hit for rule in cause.log_rules for hit in rule(case))
    return [_without_a_test(_held_to_the_failure(hit, cause, case), case) for hit in found]


def of_case(case: Case) -> list[Explanation]:
    return _ranked(_explain(cause, _hits(cause, case), cause.advice) for cause in CAUSES.values())


def of_job(job: Job) -> list[Explanation]:
    return _ranked(
        _explain(cause, [hit for rule in cause.job_rules for hit in rule(job)], cause.advice)
        for cause in CAUSES.values()
    )


def of_run(run: RunCase) -> list[Explanation]:
    return _ranked(
        _explain(cause, [hit for rule in cause.run_rules for hit in rule(run)], cause.run_advice or cause.advice)
        for cause in CAUSES.values()
    )
