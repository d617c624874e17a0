"""What a check is, and how the answers of many steps become one check per scenario."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from kueuebench.analysis.reducer import Reducer
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.api.answers import MAX_EVIDENCE
from kueuebench.api.answers import Answer as Answer
from kueuebench.api.answers import failed as failed
from kueuebench.api.answers import not_checkable as not_checkable
from kueuebench.api.answers import passed as passed
from kueuebench.api.results import WORST_FIRST, Check

Kind = Literal["Correctness", "Validity", "Policy"]
_KINDS = ["Correctness", "Validity", "Policy"]


def worst(answers: Iterable[Answer]) -> Answer | None:
    return min(answers, key=lambda answer: (WORST_FIRST.index(answer.outcome), not answer.required), default=None)


@dataclass(frozen=True)
class Asked:
    """A check with its answer, and whether NotCheckable keeps the run from passing."""

    check: Check
    required: bool


StepCheck = Callable[[StepData], Answer | None]
ScenarioCheck = Callable[[ScenarioData], Iterable[Answer | None]]
STEP_CHECKS: list[tuple[str, Kind, StepCheck]] = []
SCENARIO_CHECKS: list[tuple[str, Kind, ScenarioCheck]] = []
REDUCERS: list[type[Reducer]] = []


def step_check(name: str, kind: Kind, *, reducer: type[Reducer] | None = None) -> Callable[[StepCheck], StepCheck]:
    """The function is asked about each step, and gives None where it does not apply. The worst answer stands.

    A `reducer` joins the pass over each step's events, and the function finds it with `data.reduced(reducer)`.
    """

    def register(function: StepCheck) -> StepCheck:
        STEP_CHECKS.append((name, kind, function))
        if reducer:
            REDUCERS.append(reducer)
        return function

    return register


def scenario_check(name: str, kind: Kind) -> Callable[[ScenarioCheck], ScenarioCheck]:
    """The function is asked about each scenario's results. Each answer that it gives is a check of its own."""

    def register(function: ScenarioCheck) -> ScenarioCheck:
        SCENARIO_CHECKS.append((name, kind, function))
        return function

    return register


def _asked(name: str, kind: Kind, scenario: str, answer: Answer, where: str = "") -> Asked:
    evidence = [event.cite() for event in answer.evidence[:MAX_EVIDENCE]] or None
    check = Check(
        name=name,
        scenario=scenario,
        kind=kind,
        outcome=answer.outcome,
        message=answer.message + where,
        evidence=evidence,
        metric=answer.metric,
    )
    return Asked(check, answer.required)


def _of_what_was_seen(answer: Answer, data: StepData) -> Answer:
    if not data.counts.submitted:
        return not_checkable("no Workload was seen")
    return passed(f"{answer.message}, outside the gaps") if data.coverage and data.coverage.gaps else answer


def of_step(data: StepData) -> list[Asked]:
    step = data.step
    where = f" ({step.caption})"
    found = []
    for name, kind, function in STEP_CHECKS:
        answer = function(data)
        if answer is None:
            continue
        if answer.outcome == "Passed" and kind == "Correctness" and data.coverage:
            answer = _of_what_was_seen(answer, data)
        found.append(_asked(name, kind, step.scenario, answer, where if answer.outcome == "Failed" else ""))
    return found


def _is_valid(found: list[Asked]) -> bool:
    return not any(asked.check.kind == "Validity" and asked.check.outcome == "Failed" for asked in found)


def of_scenario(scenario: ScenarioData, of_steps: list[Asked]) -> tuple[list[Asked], bool]:
    """The scenario's checks, and whether it is valid. Among equally good steps, the last one's message stands."""
    merged: dict[str, Asked] = {}
    last_first = of_steps[::-1]
    for asked in sorted(last_first, key=lambda asked: (WORST_FIRST.index(asked.check.outcome), not asked.required)):
        merged.setdefault(asked.check.name, asked)
    found = list(merged.values())
    for name, kind, function in sorted(SCENARIO_CHECKS, key=lambda entry: _KINDS.index(entry[1])):
        for answer in filter(None, function(scenario)):
            if answer.needs_validity and not _is_valid(found):
                message = f"the scenario is not valid, so this proves nothing: {answer.message}"
                answer = Answer("NotCheckable", message, required=True, metric=answer.metric)
            found.append(_asked(name, kind, scenario.name, answer))
    return sorted(found, key=lambda asked: (_KINDS.index(asked.check.kind), asked.check.name)), _is_valid(found)
