"""The gauges that are read at each scrape. No label holds a run's name, and an unmeasured figure is absent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from kueuebench import __version__
from kueuebench.api import conditions, units
from kueuebench.api.figures import FIGURES
from kueuebench.api.results import Verdict
from kueuebench.api.schedule import ScheduleStatus
from kueuebench.api.settings import Settings
from kueuebench.artifacts import history
from kueuebench.artifacts.volume import Usage
from kueuebench.controller.schedules.reconciler import ScheduleReconciler
from kueuebench.controller.schedules.schedule_controller import ScheduleController
from kueuebench.controller.schedules.schedule_history import Contents

MAX_RESULTS = 64
"""Of one schedule."""
MAX_REFUSED = 20
"""Of a namespace's schedules past its limit, this many have a series, which is enough for the alert."""

Reading = tuple[str, dict[str, str], float | None]
"""A gauge's name without the prefix, its labels, and its value if it has one."""

GAUGES = {
    "build_info": "The operator's version.",
    "runs": "BenchmarkRuns that exist.",
    "watch_open": "Whether the operator's watch of one of its own kinds is open.",
    "volume_used_bytes": "Bytes in the operator's files.",
    "volume_free_bytes": "Bytes free on the volume's file system.",
    "volume_size_bytes": "The size of the volume's file system.",
    "namespace_runs": "BenchmarkRuns that exist in the namespace.",
    "namespace_volume_used_bytes": "Bytes in the namespace's files.",
    "namespace_volume_limit_bytes": "The namespace's limit artifactBytes.",
    "schedule_ready": "Whether the schedule can start runs.",
    "schedule_suspended": "Whether the schedule is suspended.",
    "schedule_history_stored": "Whether the history has every ended run.",
    "schedule_next_run_timestamp_seconds": "The next scheduled time.",
    "schedule_last_missed_timestamp_seconds": "The last scheduled time that was missed.",
    "schedule_last_finished_timestamp_seconds": "When the last run ended.",
    "schedule_last_success_timestamp_seconds": "When a run last passed.",
    "schedule_last_verdict": "1 for the verdict of the last run.",
    "schedule_last_regressed": "Whether the last run was worse than its baseline; absent if that was not checked.",
    "schedule_inconclusive_streak": "How many of the last runs in a row were Inconclusive.",
    "schedule_info": "What the last run was measured on.",
    "schedule_admission_latency_seconds": "In the last run, from sending a Job to its first admission.",
    "schedule_turnaround_seconds": "In the last run, from sending a Job to its completion.",
    "schedule_completions_per_second": "In the last run, completions from the first send to the last ending.",
    "schedule_completion_ratio": "In the last run, completed Jobs as a share of those planned.",
    "schedule_preemptions": "In the last run, times that a Job was preempted.",
    "schedule_kueue_cpu_cores": "In the last run, the mean CPU use of Kueue's leader.",
    "schedule_kueue_peak_memory_bytes": "In the last run, the highest resident memory of Kueue's leader.",
    "schedule_apiserver_latency_seconds": "In the last run, the latency of single-object requests.",
}
# The gauge, its percentile, the figure, and what to divide that by.
_FIGURES: list[tuple[str, int | None, str, int]] = [
    *(("admission_latency_seconds", p, f"admissionLatency.p{p}", 1000) for p in (50, 95, 99)),
    *(("turnaround_seconds", p, f"turnaround.p{p}", 1000) for p in (50, 95, 99)),
    *(("apiserver_latency_seconds", p, f"controlPlane.apiserverP{p}", 1000) for p in (95, 99)),
    ("completions_per_second", None, "completedPerHour", 3600),
    ("completion_ratio", None, "completionRatio", 10_000),
    ("preemptions", None, "preemptions", 1),
    ("kueue_cpu_cores", None, "controlPlane.kueueCpu", 1000),
    ("kueue_peak_memory_bytes", None, "controlPlane.kueuePeakMemory", 1),
]
_STATES = [
    ("Pending", "None"),
    ("Running", "None"),
    *((phase, verdict) for phase in ("Completed", "Failed", "Cancelled") for verdict in ("Failed", "Inconclusive")),
    ("Completed", "Passed"),
]


def _epoch(moment: str | None) -> float | None:
    return datetime.fromisoformat(moment).timestamp() if moment else None


def _of_status(status: ScheduleStatus) -> Iterator[Reading]:
    ready = conditions.find(status.conditions, "Ready")
    stored = conditions.find(status.conditions, "HistoryStored")
    yield "ready", {}, ready.status == "True" if ready else None
    yield "history_stored", {}, stored.status == "True" if stored else None
    yield "next_run_timestamp_seconds", {}, _epoch(status.next_schedule_time)
    yield "last_missed_timestamp_seconds", {}, _epoch(status.last_missed_time)
    yield "last_success_timestamp_seconds", {}, _epoch(status.last_successful_time)
    last = status.last_run
    if last:
        yield "last_finished_timestamp_seconds", {}, _epoch(last.finished_at)
        yield "last_regressed", {}, {"Failed": 1, "Passed": 0}.get(last.no_regression or "")
        for verdict in get_args(Verdict):
            yield "last_verdict", {"verdict": verdict}, last.verdict == verdict


def of_history(contents: Contents, last_run: str | None) -> Iterator[Reading]:
    """Only figures that can be trusted: of the last run, valid, and not mixed with another run's load."""
    if not contents.latest or contents.latest[0]["run"] != last_run:
        return
    yield "inconclusive_streak", {}, contents.inconclusive_streak
    first = contents.latest[0]
    versions = {key: first[key] for key in ("kueue_version", "kubernetes_version") if first[key]}
    if versions:
        yield "info", versions, 1
    for row in [row for row in contents.latest if row["valid"]][:MAX_RESULTS]:
        key = {label: str(row[label]) for label in ("scenario", "variant", "count")}
        for name, percentile, figure, divisor in _FIGURES:
            value = row[history.column(FIGURES[figure])]
            if value is not None and not (row["overlapped"] and figure.startswith("controlPlane")):
                yield name, key | ({"percentile": str(percentile)} if percentile else {}), value / divisor


def public(schedules: ScheduleController, usage: Usage | None) -> Iterator[Reading]:
    """These name no tenant."""
    yield "build_info", {"version": __version__}, 1
    for watch in schedules.watches.all:
        yield "watch_open", {"resource": watch.plural}, watch.is_open
    if schedules.watches.runs.listed.is_set():
        counts = Counter(dict.fromkeys(_STATES, 0))
        for state, count in schedules.runs.states().items():
            counts[state.phase, state.verdict or "None"] += count
        for (phase, verdict), count in counts.items():
            yield "runs", {"phase": phase, "verdict": verdict}, count
    if usage:
        yield "volume_used_bytes", {}, sum(usage.namespaces.values())
        yield "volume_free_bytes", {}, usage.free
        yield "volume_size_bytes", {}, usage.size


def _of_schedule(schedule: ScheduleReconciler) -> Iterator[Reading]:
    status = schedule.status
    if status:
        yield "suspended", {}, schedule.is_suspended
        yield from _of_status(status)
        yield from of_history(schedule.history.contents, status.last_run.name if status.last_run else None)


def of_tenants(schedules: ScheduleController, usage: Usage | None, settings: Settings) -> Iterator[Reading]:
    for state, count in schedules.runs.states().items():
        labels = {"namespace": state.namespace, "phase": state.phase, "verdict": state.verdict or "None"}
        yield "namespace_runs", labels, count
    if usage:
        for namespace, used in usage.namespaces.items():
            limit = units.quantity(settings.limits_for(namespace).artifact_bytes)
            yield "namespace_volume_used_bytes", {"namespace": namespace}, used
            yield "namespace_volume_limit_bytes", {"namespace": namespace}, float(limit)
    for namespace, its_schedules in schedules.namespaces.items():
        for schedule in its_schedules.served():
            whose = {"namespace": namespace, "schedule": schedule.ref.name}
            for name, labels, value in _of_schedule(schedule):
                yield f"schedule_{name}", whose | labels, value
        for ref in its_schedules.refused(MAX_REFUSED):
            yield "schedule_ready", {"namespace": namespace, "schedule": ref.name}, False


def families(readings: Iterable[Reading]) -> list[Metric]:
    found: dict[str, Metric] = {}
    for name, labels, value in readings:
        if value is not None:
            if name not in found:
                found[name] = GaugeMetricFamily(f"kueuebench_{name}", GAUGES[name])
            found[name].add_sample(f"kueuebench_{name}", labels, float(value))
    return list(found.values())
