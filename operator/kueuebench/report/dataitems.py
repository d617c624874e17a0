"""Results in the `dataItems` form that Kubernetes' perf-tests tools read."""

from collections.abc import Iterator

import orjson

from kueuebench.analysis.stats import nearest_rank, to_ms
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.names import Json
from kueuebench.api.record import RunRecord
from kueuebench.api.results import Result
from kueuebench.report.latencies import Latencies

# The pod phases go by the names that those tools know.
_LATENCIES = {
    "admissionLatency": "admission_latency",
    "startLatency": "start_latency",
    "queueWait": "queue_wait",
    "turnaround": "turnaround",
    "overhead": "overhead",
    "schedulingLatency": "scheduling_latency",
    "pods.createToSchedule": "create_to_schedule",
    "pods.scheduleToRun": "schedule_to_watch",
    "pods.startup": "pod_startup",
}
_SINGLE = {
    "completedPerHour": ("throughput", "Average", "jobs/s", 3600),
    "pods.scheduledPerMinute": ("scheduling_throughput", "Average", "pods/s", 60),
    "controlPlane.kueueCpu": ("kueue_cpu", "Average", "cores", 1000),
    "controlPlane.kueuePeakMemory": ("kueue_memory", "Perc100", "MiB", 2**20),
    "controlPlane.apiserverP95": ("apiserver_latency", "Perc95", "ms", 1),
}


def _items(result: Result, values: dict[str, list[int]]) -> Iterator[Json]:
    labels = {"Scenario": result.scenario, "Variant": result.variant, "Count": str(result.count)}
    for name, metric in _LATENCIES.items():
        if values.get(name) and RESULT_FIGURES[f"{name}.p50"].read(result) is not None:
            data = {f"Perc{percent}": to_ms(nearest_rank(values[name], percent)) for percent in (50, 90, 95, 99, 100)}
            yield {"data": data, "unit": "ms", "labels": {"Metric": metric} | labels}
    overlapped = result.control_plane and result.control_plane.overlapped
    for name, (metric, statistic, unit, divisor) in _SINGLE.items():
        value = RESULT_FIGURES[name].read(result)
        if value is not None and not (overlapped and name.startswith("controlPlane")):
            yield {"data": {statistic: round(value / divisor, 4)}, "unit": unit, "labels": {"Metric": metric} | labels}


def document(record: RunRecord, latencies: Latencies) -> bytes:
    """The form has no place for a caveat, so partial results and invalid scenarios are left out."""
    valid = {repeat.scenario for repeat in record.repeats}
    whole = [result for result in record.results if result.scenario in valid and not result.partial]
    items = [item for result in whole for item in _items(result, latencies.get(result.key, {}))]
    return orjson.dumps({"version": "v1", "dataItems": items}, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
