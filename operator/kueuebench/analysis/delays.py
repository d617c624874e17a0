"""The time that Jobs did not spend running, by cause."""

from collections import Counter
from dataclasses import dataclass

from kueuebench.analysis import split, throttling
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.analysis.victims import VictimWait
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import SECOND

# The Job controller's own batching delays every completion by up to a second, so less than this limits nothing.
NOTICEABLE_MILLISECONDS = 1000
HOST = "host"
_PACING = "pacing"
_FOR_VICTIMS = "for_victims"
_HELD_BY_KUEUE = "held_by_kueue"
_OF_KUEUE = ("workload_creation", "admission")

CAUSE_OF_PART: dict[str, str] = {
    _PACING: "Generator",
    split.UNSENT: "ApiServer",
    "submit": "ApiServer",
    "workload_creation": "KueueThroughput",
    "admission": "KueueThroughput",
    _HELD_BY_KUEUE: "KueueThroughput",
    "quota_wait": "Quota",
    "preempted": "Quota",
    _FOR_VICTIMS: "Preemption",
    Wait.VICTIMS: "Preemption",
    Wait.HEAD: "HeadOfLine",
    Wait.SIBLING_HEAD: "HeadOfLine",
    Wait.TOPOLOGY: "Topology",
    "ungating": "Topology",
    Wait.GATE: "PodsReadyGate",
    Wait.TIMEOUT: "PodsReadyGate",
    Wait.CHECK: "AdmissionCheck",
    Wait.STALL: "KueueStalled",
    "pod_creation": "JobController",
    "scheduling": "Scheduler",
    "victim_stop": "Nodes",
    "start": "Nodes",
    "exit_report": "Nodes",
    split.ON_NODE: "Nodes",
    HOST: "HostSaturated",
}


@dataclass(frozen=True)
class Delay:
    """Of some classes of one result, in mean milliseconds for each Job. The largest come first."""

    group: Group
    classes: list[str]
    by_part: dict[str, float]
    by_cause: dict[str, float]

    @property
    def total(self) -> float:
        return sum(self.by_cause.values())

    @property
    def cause(self) -> str:
        return next(iter(self.by_cause)) if self.total >= NOTICEABLE_MILLISECONDS else "NoBottleneck"

    def parts_of(self, cause: str) -> list[str]:
        return [part for part in self.by_part if CAUSE_OF_PART[part] == cause]


def limits_reached(scenario: ScenarioData, group: Group) -> dict[str, float]:
    """The limit jobsPerSecond of each namespace in which Jobs mostly left as close together as that allows."""
    record = scenario.record
    limits = {record.namespace: record.jobs_per_second or 0} | (record.jobs_per_second_abroad or {})
    reached = {}
    for data in group.steps:
        for namespace, gaps in data.pacing.gaps.items():
            limit = limits.get(namespace or record.namespace, 0)
            if limit and gaps and gaps.percentile(50) * throttling.NEAR_THE_LIMIT <= SECOND / limit:
                reached[namespace or record.namespace] = limit
    return reached


def _is_paced(scenario: ScenarioData, group: Group, job_class: str) -> bool:
    """A burst or a closed loop waits only for the apiserver's answers, unless the platform's limit holds it back."""
    batches = (batch for batch in group.steps[0].step.batches if batch.job_class == job_class)
    return any(batch.arrivals and not batch.closed_loop for batch in batches) or bool(limits_reached(scenario, group))


def _move(times: Counter[str], amount: float, source: str, target: str) -> int:
    moved = max(0, min(times[source], round(amount)))
    times.update({source: -moved, target: moved})
    return moved


def _of_class(data: StepData, job_class: str, *, is_paced: bool, is_throttled: bool) -> Counter[str]:
    """In microseconds, summed over its Jobs."""
    step = data.reduced(split.TimeSpent)
    spent = step.classes[job_class]
    times = spent.by_part()
    if is_paced:
        _move(times, times[split.UNSENT], split.UNSENT, _PACING)
    for_victims = data.reduced(VictimWait).by_class[job_class]
    for_victims -= _move(times, for_victims, "quota_wait", _FOR_VICTIMS)
    _move(times, for_victims, Wait.TOPOLOGY, _FOR_VICTIMS)
    # Quota that stays taken while its holders do no work is the doing of whatever holds those up.
    holds = step.holds_around(job_class)
    waited = times["quota_wait"] / max(1, holds[split.HELD])
    for idle, part in (
        (split.IN_CHECKS, Wait.CHECK),
        (split.FOR_KUEUE, _HELD_BY_KUEUE),
        (split.BEYOND_THE_NODES, "scheduling"),
    ):
        _move(times, waited * holds[idle], "quota_wait", part)
    _move(times, times[Wait.GATE] * holds[split.UNSCHEDULABLE] / max(1, holds[split.STARTING]), Wait.GATE, "scheduling")
    # A Kueue that waits for its own rate limiter would be no faster on an idle host.
    if not is_throttled and spent.saturated:
        share = sum(spent.saturated[part] for part in _OF_KUEUE) / max(1, sum(times[part] for part in _OF_KUEUE))
        _move(times, share * times[_HELD_BY_KUEUE], _HELD_BY_KUEUE, HOST)
    for part, time in spent.saturated.items():
        if not (is_throttled and part in _OF_KUEUE):
            _move(times, time, part, HOST)
    return times


def measured_classes(group: Group) -> list[str]:
    return list(dict.fromkeys(name for data in group.steps for name in data.reduced(split.TimeSpent).classes))


def of(scenario: ScenarioData, group: Group, classes: list[str]) -> Delay:
    is_throttled = throttling.pace(scenario.record, group.steps).is_at_limit
    by_part: Counter[str] = Counter()
    jobs = 0
    for name in classes:
        is_paced = _is_paced(scenario, group, name)
        for data in group.steps:
            spent = data.reduced(split.TimeSpent).classes.get(name)
            if spent:
                by_part.update(_of_class(data, name, is_paced=is_paced, is_throttled=is_throttled))
                jobs += spent.jobs
    means = {part: time / 1000 / jobs for part, time in by_part.most_common() if part in CAUSE_OF_PART and time > 0}
    by_cause: dict[str, float] = {}
    for part, mean in means.items():
        by_cause[CAUSE_OF_PART[part]] = by_cause.get(CAUSE_OF_PART[part], 0) + mean
    return Delay(group, classes, means, dict(sorted(by_cause.items(), key=lambda item: -item[1])))


def by_result(scenario: ScenarioData) -> list[Delay]:
    """Of each result whose times are sound, over all its classes."""
    sound = [group for group in scenario.groups if not any(data.doubt(Need.TIMES) for data in group.steps)]
    return [of(scenario, group, measured_classes(group)) for group in sound if group.result.submitted]


def is_the_hosts(scenario: ScenarioData, group: Group) -> bool:
    """Whether the result's times are mostly those of a sandbox's host."""
    return of(scenario, group, measured_classes(group)).cause == "HostSaturated"
