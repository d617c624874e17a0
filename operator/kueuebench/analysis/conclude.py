"""A run's conclusion: results, checks, findings and the verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kueuebench.analysis import bottleneck, checks
from kueuebench.analysis.checks import Asked
from kueuebench.analysis.reducer import Reducer
from kueuebench.analysis.scenario import Group, ScenarioData, pooled
from kueuebench.analysis.step import StepData, Tables
from kueuebench.api.record import Conclusion, RunRecord
from kueuebench.api.results import Verdict


@dataclass
class _Scenario:
    """What is known of one scenario so far."""

    steps: list[StepData] = field(default_factory=list)
    answers: list[Asked] = field(default_factory=list)
    """Of its steps' checks."""
    groups: list[Group] = field(default_factory=list)
    judged: "_Judged | None" = None


class _Judged(NamedTuple):
    """One scenario's part of the conclusion, which stands until the scenario gets another step."""

    given: object
    """What the record said about the scenario at the time."""
    asked: list[Asked]
    conclusion: Conclusion


def _given(record: RunRecord, scenario: str) -> object:
    """All that a scenario's checks read from the record, and that can still change after its last step."""
    return scenario in record.searches_short_of_memory, record.baseline is None


def _judge(scenario: ScenarioData, of_steps: list[Asked]) -> _Judged:
    asked, valid = checks.of_scenario(scenario, of_steps)
    conclusion = Conclusion(
        results=[group.result for group in scenario.groups],
        repeats=scenario.repeats() if valid else [],
        findings=bottleneck.findings(scenario, [answer.check for answer in asked]),
    )
    scenario.scenario_type.add_to_conclusion(conclusion, scenario)
    return _Judged(_given(scenario.record, scenario.name), asked, conclusion)


class Analysis:
    """Folds each attempt of one run once, so it can be asked again after every step.

    Every method takes the run's latest record, which has the steps and attempts of the one before, and perhaps more.
    """

    def __init__(self, tables: Tables, reducers: Iterable[type[Reducer]] = ()) -> None:
        """`reducers` join each pass, beside those of the results and the checks."""
        self._tables = tables
        self._reducers = [*checks.REDUCERS, *reducers]
        self._steps: list[StepData] = []
        self._scenarios: dict[str, _Scenario] = {}
        self._kueue_instance: str | None = None

    def steps(self, record: RunRecord) -> list[StepData]:
        """The attempts that count. It reads the tables of those that it has not seen yet."""
        counted = [attempt for attempt in record.attempts if attempt.counts]
        for attempt in counted[len(self._steps) :]:
            data = StepData(record, attempt, self._tables, self._kueue_instance, self._reducers)
            answers = checks.of_step(data)
            self._kueue_instance = data.telemetry.kueue_instance or self._kueue_instance
            self._steps.append(data)
            known = self._scenarios.setdefault(data.step.scenario, _Scenario())
            known.steps = [*known.steps, data]
            known.answers += answers
            known.judged = None
        return list(self._steps)

    def scenarios(self, record: RunRecord) -> list[ScenarioData]:
        """Those that have a step that counts, in the order in which they began."""
        self.steps(record)
        for known in self._scenarios.values():
            if known.judged is None:
                known.groups = pooled(known.steps, known.groups)
        return [ScenarioData(record, known.steps, known.groups) for known in self._scenarios.values()]

    def conclusion(self, record: RunRecord) -> Conclusion:
        """It has a verdict only once the run has ended."""
        conclusion = Conclusion()
        asked: list[Asked] = []
        for scenario in self.scenarios(record):
            known = self._scenarios[scenario.name]
            if known.judged is None or known.judged.given != _given(record, scenario.name):
                known.judged = _judge(scenario, known.answers)
            asked += known.judged.asked
            conclusion.results += known.judged.conclusion.results
            conclusion.repeats += known.judged.conclusion.repeats
            conclusion.capacity += known.judged.conclusion.capacity
            conclusion.findings += known.judged.conclusion.findings
        conclusion.checks = [answer.check for answer in asked]
        conclusion.findings.sort(
            key=lambda finding: (finding.cause != bottleneck.STALLED, finding.cause == "NoBottleneck")
        )
        ending = record.ending
        if ending:
            unfinished = [] if ending.phase == "Completed" else [f"{ending.reason}: {ending.message}"]
            conclusion.verdict, conclusion.reasons = _verdict(asked, unfinished)
        return conclusion


def _verdict(asked: list[Asked], unfinished: list[str]) -> tuple[Verdict, list[str]]:
    failures, doubts = [], []
    for answer in asked:
        check = answer.check
        reason = check.reason
        if check.outcome == "Failed" and check.kind != "Validity":
            failures.append(reason)
        elif check.outcome == "Failed" or (check.outcome == "NotCheckable" and answer.required and not unfinished):
            doubts.append(reason)
    reasons = unfinished + failures + doubts
    if failures:
        return "Failed", reasons
    return "Inconclusive" if reasons else "Passed", reasons


def conclude(record: RunRecord, tables: Tables) -> Conclusion:
    return Analysis(tables).conclusion(record)
