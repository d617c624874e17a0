"""One scenario's steps, grouped into results."""

from dataclasses import dataclass

from kueuebench.analysis.results import pool
from kueuebench.analysis.step import StepData
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.plan import DIRECT
from kueuebench.api.policy import Policy
from kueuebench.api.record import Repeat, RunRecord
from kueuebench.api.results import Result

_BY_SHORT_NAME = {name: f for name, f in RESULT_FIGURES.items() if not (f.unit and name.endswith(f.unit))}


@dataclass(frozen=True)
class Group:
    steps: list[StepData]
    direct: list[StepData]
    result: Result

    @property
    def title(self) -> str:
        return f"{self.result.variant}, count {self.result.count}"


def pooled(steps: list[StepData]) -> list[Group]:
    """One scenario's steps by count and variant, the direct one last."""
    grouped: dict[tuple[str, int], list[StepData]] = {}
    for data in steps:
        grouped.setdefault((data.step.variant, data.step.count), []).append(data)
    reference = steps[0].step.scenario_type.reference_variant
    groups = []
    for variant, count in sorted(grouped, key=lambda key: (key[1], key[0] == DIRECT)):
        members = grouped[variant, count]
        direct = [] if variant == DIRECT else grouped.get((DIRECT, count), [])
        plain = grouped.get((reference, count), []) if reference and reference != variant else []
        groups.append(Group(members, direct, pool(members, direct, plain)))
    return groups


class ScenarioData:
    """What a scenario check is given: the scenario's results so far, and the run's latest record."""

    def __init__(self, record: RunRecord, steps: list[StepData], groups: list[Group]) -> None:
        self.record = record
        self.steps = steps
        self.groups = groups
        self.name = steps[0].step.scenario
        self.scenario_type = steps[0].step.scenario_type
        self.policy = record.spec.policy or Policy()

    def repeats(self) -> list[Repeat]:
        found = []
        for group in self.groups:
            for data in (data for data in group.steps if not data.cut_short):
                result = group.result if len(group.steps) == 1 else pool([data], [], [])
                figures = {
                    name: value
                    for name, figure in _BY_SHORT_NAME.items()
                    if (value := figure.read(result)) is not None
                    and not name.startswith("versusDirect")
                    and not (data.attempt.overlapped and name.startswith("controlPlane"))
                }
                found.append(
                    Repeat(
                        scenario=self.name,
                        variant=result.variant,
                        count=result.count,
                        repeat=data.step.repeat,
                        figures=figures,
                    )
                )
        return found
