"""Each scenario's proof that it did what it is for. The proofs are their types' own."""

from collections.abc import Iterator

from kueuebench.analysis.checks.registry import Answer, not_checkable, scenario_check, step_check
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event

NAME = "ScenarioHappened"


class Proving(Reducer):
    """Shows the step's proof the events that it asks for."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        step_proof = context.step.scenario_type.step_proof
        self.proof = step_proof(context.step) if step_proof else None
        self.kinds = tuple(self.proof.events) if self.proof else ()

    def take(self, event: Event, job: JobTimes | None) -> None:
        if self.proof:
            self.proof.see(event)


@step_check(NAME, "Validity", reducer=Proving)
def of_step(data: StepData) -> Answer | None:
    proof = data.reduced(Proving).proof
    if proof is None:
        return None
    answer = proof.answer(data)
    doubt = data.doubt(Need.TIMES)
    if answer.outcome == "Failed" and (data.cut_short or doubt):
        return not_checkable(doubt or "a step was cut short", required=True)
    return answer


@scenario_check(NAME, "Validity")
def of_scenario(scenario: ScenarioData) -> Iterator[Answer | None]:
    yield scenario.scenario_type.prove_scenario(scenario)
