"""One scenario's steps, grouped into results."""

from dataclasses import dataclass

from kueuebench.analysis import parts
from kueuebench.analysis.results import pool
from kueuebench.analysis.step import StepData
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.names import without_run
from kueuebench.api.plan import DIRECT
from kueuebench.api.policy import Policy
from kueuebench.api.record import Repeat, RunRecord
from kueuebench.api.results import Result

_BY_SHORT_NAME = {name: f for name, f in RESULT_FIGURES.items() if not (f.unit and name.endswith(f.unit))}


@dataclass(frozen=True)
class Group:
    """The steps that are repeats of each other, those that they are compared with, and their result."""

    steps: list[StepData]
    direct: list[StepData]
    plain: list[StepData]
    result: Result
    repeats: list[Repeat]
    """Of those steps that ran to their end."""

    @property
    def title(self) -> str:
        return self.result.caption


def _repeat(data: StepData, result: Result) -> Repeat:
    """`result` is that of this step alone."""
    left_out = ("versusDirect", "controlPlane") if data.attempt.overlapped else ("versusDirect",)
    figures = {}
    for name, figure in _BY_SHORT_NAME.items():
        value = figure.read(result)
        if value is not None and not name.startswith(left_out):
            figures[name] = value
    step = data.step
    repeat = Repeat(scenario=step.scenario, variant=step.variant, count=step.count, repeat=step.repeat, figures=figures)
    # Without that figure, the step's times are not sound.
    if result.admission_latency:
        if len(data.classes) > 1:
            of = data.latencies.of
            repeat.classes = {
                name: parts.figures(of("admissionLatency", name), of("turnaround", name)) for name in data.classes
            }
        by_queue = data.reduced(parts.QueueLatencies).figures()
        repeat.queues = {without_run(name): figures for name, figures in by_queue.items()} or None
    return repeat


def _group(members: list[StepData], direct: list[StepData], plain: list[StepData]) -> Group:
    result = pool(members, direct, plain)
    whole = [data for data in members if not data.cut_short]
    repeats = [_repeat(data, result if len(members) == 1 else pool([data], [], [])) for data in whole]
    return Group(members, direct, plain, result, repeats)


def pooled(steps: list[StepData], before: list[Group]) -> list[Group]:
    """One scenario's steps by count and variant, the direct one last. Groups of `before` stand if they are current."""
    grouped: dict[tuple[str, int], list[StepData]] = {}
    for data in steps:
        grouped.setdefault((data.step.variant, data.step.count), []).append(data)
    known = {(group.result.variant, group.result.count): group for group in before}
    reference = steps[0].step.scenario_type.reference_variant
    groups = []
    for variant, count in sorted(grouped, key=lambda key: (key[1], key[0] == DIRECT)):
        members = grouped[variant, count]
        direct = [] if variant == DIRECT else grouped.get((DIRECT, count), [])
        plain = grouped.get((reference, count), []) if reference and reference != variant else []
        group = known.get((variant, count))
        if group is None or (group.steps, group.direct, group.plain) != (members, direct, plain):
            group = _group(members, direct, plain)
        groups.append(group)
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
        return [repeat for group in self.groups for repeat in group.repeats]
