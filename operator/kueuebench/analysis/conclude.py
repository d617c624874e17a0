"""A run's conclusion: results, checks, findings and the verdict."""

from collections.abc import Iterator

from kueuebench.analysis import bottleneck, capacity, checks
from kueuebench.analysis.checks import Asked
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData, Tables
from kueuebench.api.record import Conclusion, RunRecord
from kueuebench.api.results import Verdict


class Analysis:
    """Analyses each attempt once, so it can be asked again after every step of a run."""

    def __init__(self, record: RunRecord, tables: Tables) -> None:
        self._record = record
        self._tables = tables
        self._steps: list[StepData] = []
        self._step_answers: list[list[Asked]] = []
        self._scenarios: dict[str, ScenarioData] = {}

    @property
    def steps(self) -> list[StepData]:
        for _, attempt in self._record.counted()[len(self._steps) :]:
            before = next(
                (data.telemetry.kueue_instance for data in reversed(self._steps) if data.telemetry.kueue_instance), None
            )
            data = StepData(self._record, attempt, self._tables, before)
            self._step_answers.append(checks.of_step(data))
            self._steps.append(data)
            self._scenarios.pop(data.step.scenario, None)
        return self._steps

    def scenarios(self) -> Iterator[ScenarioData]:
        for name in dict.fromkeys(data.step.scenario for data in self.steps):
            if name not in self._scenarios:
                self._scenarios[name] = ScenarioData(
                    self._record, [data for data in self._steps if data.step.scenario == name]
                )
            yield self._scenarios[name]

    def conclusion(self) -> Conclusion:
        """It has a verdict only once the run has ended."""
        conclusion, asked = Conclusion(), []
        for scenario in self.scenarios():
            of_steps = [
                answer
                for data, answers in zip(self._steps, self._step_answers, strict=True)
                if data.step.scenario == scenario.name
                for answer in answers
            ]
            answers, valid = checks.of_scenario(scenario, of_steps)
            asked += answers
            conclusion.results += [group.result for group in scenario.groups]
            conclusion.repeats += scenario.repeats() if valid else []
            if finding := bottleneck.finding(scenario):
                conclusion.findings.append(finding)
            if scenario.type == "capacity":
                conclusion.capacity.append(capacity.bracket(scenario))
        conclusion.checks = [answer.check for answer in asked]
        conclusion.findings.sort(key=lambda finding: finding.cause == "NoBottleneck")
        if ending := self._record.ending:
            unfinished = [] if ending.phase == "Completed" else [f"{ending.reason}: {ending.message}"]
            conclusion.verdict, conclusion.reasons = _verdict(asked, unfinished)
        return conclusion


def _verdict(asked: list[Asked], unfinished: list[str]) -> tuple[Verdict, list[str]]:
    failures, doubts = [], []
    for answer in asked:
        check = answer.check
        reason = f"{check.name} in {check.scenario}: {check.message}"
        if check.outcome == "Failed" and check.kind != "Validity":
            failures.append(reason)
        elif check.outcome == "Failed" or (check.outcome == "NotCheckable" and answer.required and not unfinished):
            doubts.append(reason)
    reasons = unfinished + failures + doubts
    return "Failed" if failures else "Inconclusive" if reasons else "Passed", reasons


def conclude(record: RunRecord, tables: Tables) -> Conclusion:
    return Analysis(record, tables).conclusion()
