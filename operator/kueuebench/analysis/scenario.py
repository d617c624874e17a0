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


class ScenarioData:
    def __init__(self, record: RunRecord, steps: list[StepData]) -> None:
        self.record = record
        self.steps = steps
        self.name, self.type = steps[0].step.scenario, steps[0].step.type
        self.policy = record.spec.policy or Policy()
        grouped: dict[tuple[str, int], list[StepData]] = {}
        for data in steps:
            grouped.setdefault((data.step.variant, data.step.count), []).append(data)
        self.groups = []
        for (variant, count), members in sorted(grouped.items(), key=lambda item: (item[0][1], item[0][0] == DIRECT)):
            direct = [] if variant == DIRECT else grouped.get((DIRECT, count), [])
            plain = [] if variant == "none" else grouped.get(("none", count), [])
            self.groups.append(Group(members, direct, pool(members, direct, plain)))

    @property
    def is_whole(self) -> bool:
        """Whether every planned step ran to its end."""
        finished = {data.step.index for data in self.steps if not data.cut_short}
        return all(step.index in finished for step in self.record.steps if step.scenario == self.name)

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
