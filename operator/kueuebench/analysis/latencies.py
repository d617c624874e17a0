"""Every latency of a Job or a pod, defined once for results, charts and dataItems."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes

Latency = Callable[[list[JobTimes]], Iterable[int]]
"""Microseconds, for those of the Jobs or their pods that got that far."""


def _spans(rows: Iterable[Any], start: str, end: str) -> list[int]:
    marks = map(attrgetter(start, end), rows)
    return [last - first for first, last in marks if first is not None and last is not None]


def _of_job(start: str, end: str) -> Latency:
    return lambda jobs: _spans(jobs, start, end)


def _of_pod(start: str, end: str) -> Latency:
    return lambda jobs: _spans((pod for job in jobs for pod in job.all_pods or ()), start, end)


def _turnarounds(jobs: list[JobTimes]) -> list[int]:
    return _spans([job for job in jobs if job.outcome == "completed"], "submitted_at", "finished_at")


def _overheads(jobs: list[JobTimes]) -> list[int]:
    completed = [job for job in jobs if job.outcome == "completed" and job.shape.known_duration is not None]
    pairs = zip(completed, _turnarounds(completed), strict=True)
    return [turnaround - job.shape.duration_milliseconds * 1000 for job, turnaround in pairs]


def _scheduling_latencies(jobs: list[JobTimes]) -> list[int]:
    return [job.scheduling_latency for job in jobs if job.scheduling_latency is not None]


def _gate_removals(jobs: list[JobTimes]) -> list[int]:
    """The watches are independent, so a pod's change can be seen a moment before the admission that caused it."""
    return [max(0, span) for span in _spans(jobs, "last_admitted_at", "ungated_at")]


LATENCIES: dict[str, Latency] = {
    "admissionLatency": _of_job("submitted_at", "admitted_at"),
    "lastAdmission": _of_job("workload_created_at", "last_admitted_at"),
    "queueWait": _of_job("workload_created_at", "reserved_at"),
    "startLatency": _of_job("submitted_at", "started_at"),
    "gateRemoval": _gate_removals,
    "firstPod": _of_job("submitted_at", "first_pod_at"),
    "turnaround": _turnarounds,
    "overhead": _overheads,
    "schedulingLatency": _scheduling_latencies,
    "pods.createToSchedule": _of_pod("schedulable_at", "scheduled_at"),
    "pods.scheduleToRun": _of_pod("scheduled_at", "started_at"),
    "pods.startup": _of_pod("schedulable_at", "started_at"),
}
"""Those that are figures go by the figure's name."""
OF_CONTAINERS = ("startLatency", "pods.scheduleToRun", "pods.startup")
"""These stand only if the times of all of a step's containers are known."""


def by_class(jobs: list[JobTimes]) -> dict[str, list[JobTimes]]:
    found: dict[str, list[JobTimes]] = defaultdict(list)
    for job in jobs:
        found[job.job_class].append(job)
    return found


class Latencies(Reducer):
    """The values of every latency in one step."""

    observed_rows = "timed"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.by_name: dict[str, dict[str, Distribution]] = {name: defaultdict(Distribution) for name in LATENCIES}
        """By latency, then by class."""

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job_class, members in by_class(jobs).items():
            for name, latency in LATENCIES.items():
                self.by_name[name][job_class].extend(latency(members))

    def of(self, name: str, job_class: str | None = None) -> Distribution:
        """Without a class, of all but the background."""
        found = self.by_name[name]
        wanted = [job_class] if job_class else found.keys() - self.context.step.unmeasured
        return Distribution.pooled(values for key, values in found.items() if key in wanted)
