"""The values behind the record's percentiles, in microseconds and in order."""

from collections import defaultdict

import pyarrow as pa

from kueuebench.report.source import Source, rows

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


def _of_pods(found: dict[str, list[int]], events: pa.Table | None) -> None:
    created: dict[str, int] = {}
    bound: dict[str, int] = {}
    slowest: dict[str, int] = {}
    for event, at, job, pod in rows(events, "event", "observed_at", "job", "pod"):
        age = at - created.setdefault(pod, at)
        if event == "pod_scheduled":
            bound[pod], slowest[job] = at, max(age, slowest.get(job, 0))
            found["pods.createToSchedule"].append(age)
        elif event == "pod_running":
            found["pods.startup"].append(age)
            if pod in bound:
                found["pods.scheduleToRun"].append(at - bound[pod])
    found["schedulingLatency"] += slowest.values()


def of(source: Source) -> Latencies:
    found: Latencies = defaultdict(lambda: defaultdict(list))
    pods = source.events(["pod_created", "pod_scheduled", "pod_running"], ["pod"])
    for counted in source.timed:
        _of_jobs(found[counted.step.group], source.jobs.get(counted.key))
        _of_pods(found[counted.step.group], pods.get(counted.key))
    for figures in found.values():
        for values in figures.values():
            values.sort()
    return found
