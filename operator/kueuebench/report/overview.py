"""A run's answer in a few lines. The page, the Markdown, the terminal and `kubectl describe` all open with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kueuebench.analysis.thresholds import judge
from kueuebench.api import conditions
from kueuebench.api.names import Json
from kueuebench.api.policy import Threshold
from kueuebench.api.record import Conclusion, RunRecord
from kueuebench.api.results import Finding, Outcome, Result
from kueuebench.api.run import RunStatus
from kueuebench.report import content, meanings


@dataclass(frozen=True)
class ThresholdLine:
    """One threshold in one scenario. A capacity search breaks its thresholds on purpose, so those are Searched."""

    outcome: Outcome | Literal["Searched"]
    scenario: str | None
    message: str
    metric: str | None

    @property
    def label(self) -> str:
        return content.label(self.outcome)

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


def _unchecked(threshold: Threshold, conclusion: Conclusion, *, has_completed: bool) -> Iterator[ThresholdLine]:
    """The lines of a threshold that no check speaks for."""
    selected = [result for result in conclusion.results if threshold.selects(*result.key)]
    if not selected and has_completed:
        message = f"{threshold.metric} was not measured, because the search did not try that rate"
        yield ThresholdLine("Searched", threshold.scenario, message, threshold.metric)
    elif not selected:
        message = f"{threshold.metric} was not measured, because the run did not get that far"
        yield ThresholdLine("NotCheckable", threshold.scenario, message, threshold.metric)
    for search in conclusion.capacity:
        probes = [result for result in selected if result.scenario == search.scenario]
        # A search has no classes.
        if probes and not threshold.class_name:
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


def _of(conclusion: Conclusion, thresholds: list[Threshold], *, has_completed: bool) -> Overview:
    checks = [check for check in content.worst_first(conclusion.checks) if check.is_threshold]
    lines = [ThresholdLine(check.outcome, check.scenario, check.message, check.metric) for check in checks]
    for threshold in thresholds if conclusion.results else []:
        lines += _unchecked(threshold, conclusion, has_completed=has_completed)
    told = {check.reason for check in checks}
    reasons = [reason for reason in conclusion.reasons if reason not in told]
    return Overview(reasons, lines, _answers(conclusion), conclusion.findings)


def of_record(record: RunRecord) -> Overview:
    has_completed = record.ending is not None and record.ending.phase == "Completed"
    return _of(record, record.spec.thresholds or [], has_completed=has_completed)


def _reasons(status: RunStatus) -> list[str]:
    """Status does not say which NotCheckable checks the verdict needed. The Stalled condition names those."""
    stalled = conditions.find(status.conditions, "Stalled")
    if stalled is None:
        return []
    found = [] if status.phase == "Completed" else [stalled.message]
    for check in content.worst_first(status.checks or []):
        is_named = f"{check.name} in {check.scenario}:" in stalled.message
        if check.outcome == "Failed" or (check.outcome == "NotCheckable" and is_named):
            found.append(check.reason)
    return found or [stalled.message]


def of_status(status: RunStatus, spec: Json) -> Overview:
    """A refusal is both the reason and a finding, and is told only once."""
    reasons = _reasons(status)
    conclusion = Conclusion(
        reasons=reasons,
        results=status.results or [],
        capacity=status.capacity or [],
        checks=status.checks or [],
        findings=[finding for finding in status.findings or [] if finding.message not in reasons],
    )
    # A refused run's thresholds may not be valid, and a status that was cut to size may lack their results.
    has_all_results = status.results and not status.truncated
    thresholds = [Threshold.model_validate(each) for each in spec.get("thresholds", [])] if has_all_results else []
    return _of(conclusion, thresholds, has_completed=status.phase == "Completed")
