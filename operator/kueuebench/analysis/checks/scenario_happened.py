"""Each scenario's proof that it did what it is for. The proofs are their types' own."""

from collections.abc import Iterator

from kueuebench.analysis.checks.registry import Answer, not_checkable, scenario_check, step_check
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData

NAME = "ScenarioHappened"


@step_check(NAME, "Validity")
def of_step(data: StepData) -> Answer | None:
    step_proof = data.step.scenario_type.step_proof
    if step_proof is None:
        return None
    proof = step_proof(data.step)
    for event in data.events():
        if event.event in proof.events:
            proof.see(event)
    answer = proof.answer(data)
    if answer.outcome == "Failed" and (data.cut_short or data.hole):
        return not_checkable(data.hole or "a step was cut short", required=True)
    return answer


@scenario_check(NAME, "Validity")
def of_scenario(scenario: ScenarioData) -> Iterator[Answer | None]:
    yield scenario.scenario_type.prove_scenario(scenario)
