"""The control-plane figures of a result. A figure stands only if every pooled step measured it."""

from collections.abc import Callable, Iterable

from kueuebench.analysis.delivery import Need
from kueuebench.analysis.histogram import Histogram
from kueuebench.analysis.step import StepData
from kueuebench.api.names import KUEUE_GROUP
from kueuebench.api.resources import EVENTS
from kueuebench.api.results import ControlPlane, Omission

MIN_REFERENCE_REQUESTS = 20
MOST_CYCLES_PER_ADMISSION = 1.1
"""A cycle that succeeds admits at least one Workload. The margin is for those whose write fails, or comes late."""


def _of_all(combine: Callable[[list[int]], int], values: Iterable[int | None]) -> int | None:
    listed = list(values)
    known = [value for value in listed if value is not None]
    return combine(known) if len(known) == len(listed) else None


def pooled(histograms: Iterable[Histogram | None]) -> Histogram:
    listed = list(histograms)
    known = [histogram for histogram in listed if histogram is not None]
    return sum(known, Histogram()) if len(known) == len(listed) else Histogram()


def reference(steps: list[StepData], direct: list[StepData]) -> Histogram | None:
    """The requests that the steps' own are compared with; None if there were too few to have a p95."""
    found = (
        pooled(data.telemetry.requests for data in direct)
        if direct
        else pooled(data.telemetry.quiet_requests for data in steps)
    )
    return found if found.count >= MIN_REFERENCE_REQUESTS else None


def kueue_writes(data: StepData) -> int | None:
    """Less what the run itself wrote, which is the creation of its objects and its driver's patches."""
    if not data.telemetry.writes:
        return None
    total = -data.attempt.patches
    for labels, count in data.telemetry.writes.items():
        series = dict(labels)
        if series["resource"] == data.step.kind.resource.plural:
            total += 0 if series["verb"] == "POST" else count
        elif series["group"] == KUEUE_GROUP:
            total += count
    return max(0, total)


def event_writes(data: StepData) -> int | None:
    writes = data.telemetry.writes
    return sum(count for labels, count in writes.items() if ("resource", EVENTS.plural) in labels) if writes else None


def _add_writes(result: ControlPlane, steps: list[StepData]) -> list[Omission]:
    """The apiserver counts for everyone, so the writes are compared with the run's admissions only if those are all."""
    if steps[0].step.direct or steps[0].step.watched:
        return []
    if result.apiserver_sampled:
        return [Omission(figures="controlPlane.*Writes*", reason="several apiservers answer at one address")]
    result.event_writes = _of_all(sum, map(event_writes, steps))
    cycles = _of_all(sum, (data.telemetry.kueue_admitting_cycles for data in steps))
    if cycles is None:  # Kueue's figures are omitted, and it may not have been running
        return []
    result.kueue_writes = _of_all(sum, map(kueue_writes, steps))
    admissions = sum(data.counts.admissions for data in steps)
    if result.kueue_writes is None or not admissions or any(data.doubt(Need.ORDER) for data in steps):
        return []
    if result.overlapped or cycles > admissions * MOST_CYCLES_PER_ADMISSION:
        reason = "Kueue was also admitting Workloads that are not the run's"
        return [Omission(figures="controlPlane.kueueWritesPerAdmission", reason=reason)]
    result.kueue_writes_per_admission_thousandths = round(1000 * result.kueue_writes / admissions)
    return []


def figures(steps: list[StepData], direct: list[StepData]) -> tuple[ControlPlane, list[Omission]]:
    seen = [data.telemetry for data in steps]
    requests, scheduling = pooled(t.requests for t in seen), pooled(t.scheduling for t in seen)
    cpu = _of_all(sum, (None if t.kueue_cpu_seconds is None else round(t.kueue_cpu_seconds * 1000) for t in seen))
    usual = reference(steps, direct)
    result = ControlPlane(
        kueue_cpu_millicores=None if cpu is None else round(cpu / sum(t.kueue_wall_seconds for t in seen)),
        kueue_peak_memory_bytes=_of_all(max, (t.kueue_peak_memory for t in seen)),
        kueue_restarts=sum(t.kueue_restarts or 0 for t in seen) or _of_all(sum, (t.kueue_restarts for t in seen)),
        kueue_peak_pending=_of_all(max, (t.kueue_peak_pending for t in seen)),
        kueue_admission_attempts=_of_all(sum, (t.kueue_attempts for t in seen)),
        apiserver_p95_milliseconds=requests.quantile_ms(0.95),
        apiserver_p99_milliseconds=requests.quantile_ms(0.99),
        apiserver_list_p95_milliseconds=pooled(t.lists for t in seen).quantile_ms(0.95),
        apiserver_reference_p95_milliseconds=usual.quantile_ms(0.95) if usual else None,
        apiserver_requests=requests.count or None,
        apiserver_sampled=any(t.is_sample for t in seen) or None,
        apiserver_peak_inflight=_of_all(max, (t.peak_inflight for t in seen)),
        apiserver_rejections=_of_all(sum, (t.rejections for t in seen)),
        webhook_p95_milliseconds=pooled(t.webhooks for t in seen).quantile_ms(0.95),
        scheduler_attempt_p95_milliseconds=scheduling.quantile_ms(0.95),
        scheduler_attempt_mean_microseconds=round(scheduling.total / scheduling.count * 1e6)
        if scheduling.count > 0
        else None,
        failed_scrapes=sum(t.failed_scrapes for t in seen),
        overlapped=any(data.attempt.overlapped for data in steps) or None,
    )
    missing = {source: why for t in seen for source, why in t.missing.items()}
    omitted = [Omission(figures=f"controlPlane.{source}*", reason=why) for source, why in missing.items()]
    return result, omitted + _add_writes(result, steps)
