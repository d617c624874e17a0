"""A run's answer in a few lines. The page, the Markdown, the terminal and `kubectl describe` all open with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kueuebench.analysis.thresholds import judge
from kueuebench.api import conditions
from kueuebench.api.policy import Threshold
from kueuebench.api.record import Conclusion, RunRecord
from kueuebench.api.results import WORST_FIRST, Check, Finding, Outcome, Result
from kueuebench.api.run import RunStatus
from kueuebench.report import meanings

THRESHOLD = "Threshold"
_LABELS = {"NotCheckable": "Not checkable"}


@dataclass(frozen=True)
class ThresholdLine:
    """One threshold in one scenario. A capacity search breaks its thresholds on purpose, so those are Searched."""

    outcome: Outcome | Literal["Searched"]
    scenario: str | None
    message: str
    metric: str | None

    @property
    def label(self) -> str:
        return _LABELS.get(self.outcome, self.outcome)

    @property
    def text(self) -> str:
        return f"{self.scenario}: {self.message}" if self.scenario else self.message

    @property
    def sentence(self) -> str:
        where = f" in {self.scenario}" if self.scenario else ""
        return f"Threshold {self.label.lower()}{where}: {self.message}"

    @property
    def meaning(self) -> str:
        """Empty for a run of release 0.1.0, whose checks do not name their figure."""
        return f"{self.metric}: {meanings.of(self.metric)}" if meanings.is_known(self.metric) else ""


@dataclass(frozen=True)
class Overview:
    reasons: list[str]
    """Why it did not pass, apart from its thresholds."""
    thresholds: list[ThresholdLine]
    answers: list[str]
    """What the scenarios found that ask a question of their own: a capacity, a reclaim, or shares."""
    findings: list[Finding]


def ending(status: RunStatus) -> str:
    """The verdict, or how a run ended that did not get to one by itself."""
    if status.phase == "Completed":
        return str(status.verdict)
    stalled = conditions.find(status.conditions, "Stalled")
    return f"{status.phase} ({stalled.reason if stalled else ''})"


def finding_title(finding: Finding) -> str:
    return f"{finding.cause} in {finding.scenario}" if finding.scenario else finding.cause


def _searched(threshold: Threshold, results: list[Result]) -> str:
    """Its values on both sides of the rate at which it breaks."""
    judged = [judge(threshold, result) for result in sorted(results, key=lambda result: result.count)]
    kept = [message for outcome, message in judged if outcome == "Passed"]
    broken = [message for outcome, message in judged if outcome == "Failed"]
    return "; ".join(kept[-1:] + broken[:1]) or judged[-1][1]


def _unchecked(threshold: Threshold, conclusion: Conclusion) -> Iterator[ThresholdLine]:
    """The lines of a threshold that no check speaks for."""
    selected = [result for result in conclusion.results if threshold.selects(*result.key)]
    if not selected:
        message = f"{threshold.metric} was not measured, because the run did not get that far"
        yield ThresholdLine("NotCheckable", threshold.scenario, message, threshold.metric)
    for search in conclusion.capacity:
        if probes := [result for result in selected if result.scenario == search.scenario]:
            yield ThresholdLine("Searched", search.scenario, _searched(threshold, probes), threshold.metric)


def _answers(conclusion: Conclusion) -> list[str]:
    asking = {search.scenario for search in conclusion.capacity}
    for result in conclusion.results:
        if result.time_to_reclaim or any(entry.share_basis_points for entry in result.classes or []):
            asking.add(result.scenario)
    return [
        f"{check.scenario}: {check.message}"
        for check in conclusion.checks
        if (check.name, check.outcome) == ("ScenarioHappened", "Passed") and check.scenario in asking and check.message
    ]


def _checked(checks: list[Check]) -> list[ThresholdLine]:
    own = sorted((c for c in checks if c.name == THRESHOLD), key=lambda check: WORST_FIRST.index(check.outcome))
    return [ThresholdLine(check.outcome, check.scenario, check.message, check.metric) for check in own if check.message]


def _of(conclusion: Conclusion, thresholds: list[Threshold]) -> Overview:
    lines = _checked(conclusion.checks)
    for threshold in thresholds if conclusion.results else []:
        lines += _unchecked(threshold, conclusion)
    reasons = [reason for reason in conclusion.reasons if not reason.startswith(f"{THRESHOLD} in ")]
    return Overview(reasons, lines, _answers(conclusion), conclusion.findings)


def of_record(record: RunRecord) -> Overview:
    return _of(record, record.spec.thresholds or [])


def of_status(status: RunStatus, thresholds: list[Threshold]) -> Overview:
    """Status keeps the reasons in its Stalled condition. A refusal is a finding too, and is told only once."""
    stalled = conditions.find(status.conditions, "Stalled")
    reasons = []
    if stalled:
        reasons = stalled.message.split(".\n") if status.phase == "Completed" else [stalled.message]
    conclusion = Conclusion(
        reasons=reasons,
        results=status.results or [],
        capacity=status.capacity or [],
        checks=status.checks or [],
        findings=[finding for finding in status.findings or [] if finding.message not in reasons],
    )
    # A status that was cut to size may lack the results by which a threshold would seem not to have been reached.
    return _of(conclusion, [] if status.truncated else thresholds)
