"""The values behind the record's percentiles, in microseconds and in order."""

from collections import defaultdict

import pyarrow as pa

from kueuebench.analysis import pods
from kueuebench.analysis.pods import PodTimes
from kueuebench.report.source import Source, rows

_POD_COLUMNS = ["pod", "reported_at", "reason", "node"]
Latencies = dict[tuple[str, str, int], dict[str, list[int]]]
"""By result, then by the figure's name. One class's values are under NAME/CLASS."""


def _of_jobs(found: dict[str, list[int]], jobs: pa.Table | None) -> None:
    columns = ("submitted_at", "workload_created_at", "quota_reserved_at", "admitted_at", "finished_at")
    for sent, created, reserved, admitted, ended, outcome, duration, job_class in rows(
        jobs, *columns, "outcome", "duration_milliseconds", "class"
    ):
        if admitted:
            found["admissionLatency"].append(admitted - sent)
            found[f"admissionLatency/{job_class}"].append(admitted - sent)
        if created and reserved:
            found["queueWait"].append(reserved - created)
        if outcome == "completed":
            found["turnaround"].append(ended - sent)
            found[f"turnaround/{job_class}"].append(ended - sent)
            found["overhead"].append(ended - sent - duration * 1000)


def _of_pods(
    found: dict[str, list[int]], events: pa.Table | None, jobs: pa.Table | None, end: int, simulated: bool
) -> None:
    durations = dict(rows(jobs, "job", "duration_milliseconds"))
    seen: dict[str, PodTimes] = {}
    for event, at, job, name, *more in rows(events, "event", "observed_at", "job", *_POD_COLUMNS):
        if name not in seen:
            seen[name] = PodTimes(job, durations.get(job, 0) * 1000, at)
        seen[name].take(event, at, *more)
    is_timed = not pods.settle(list(seen.values()), end, simulated=simulated)
    slowest: dict[str, int] = {}
    for pod in seen.values():
        if pod.scheduled_at:
            found["pods.createToSchedule"].append(pod.scheduled_at - pod.created_at)
            slowest[pod.job] = max(pod.scheduled_at - pod.created_at, slowest.get(pod.job, 0))
        if is_timed and pod.scheduled_at and pod.started_at:
            found["pods.startup"].append(pod.started_at - pod.created_at)
            found["pods.scheduleToRun"].append(pod.started_at - pod.scheduled_at)
    found["schedulingLatency"] += slowest.values()


def of(source: Source) -> Latencies:
    found: Latencies = defaultdict(lambda: defaultdict(list))
    events = source.events(["pod_created", "pod_scheduled", "pod_running", "pod_ran", "pod_finished"], _POD_COLUMNS)
    simulated = bool(source.record.environment.simulated_nodes)
    for counted in source.timed:
        _of_jobs(found[counted.step.group], source.jobs.get(counted.key))
        _of_pods(
            found[counted.step.group], events.get(counted.key), source.jobs.get(counted.key), counted.end, simulated
        )
    for figures in found.values():
        for values in figures.values():
            values.sort()
    return found
