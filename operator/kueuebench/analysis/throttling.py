"""Whether Kueue was at its client's rate limit. It exports nothing on that, so this goes by the apiserver's counts."""

from typing import NamedTuple

from kueuebench.analysis import control_plane
from kueuebench.analysis.step import StepData
from kueuebench.api.record import RunRecord

NEAR_THE_LIMIT = 0.8
# The Job controller writes an Event for each pod and for each Job's suspension, start and end; the scheduler one a pod.
_OTHERS_EVENTS_PER_POD = 2
_OTHERS_EVENTS_PER_JOB = 3


class Pace(NamedTuple):
    """Kueue's writes, Events included, which share one limit."""

    peak: float | None
    """For each second between two scrapes. None if the apiserver's counts are missing, or only a sample."""
    qps: int | None
    is_at_limit: bool


def _own_writes(data: StepData) -> int:
    events = control_plane.event_writes(data) or 0
    if data.step.has_pods:
        events -= _OTHERS_EVENTS_PER_POD * data.step.pods + _OTHERS_EVENTS_PER_JOB * data.counts.submitted
    return (control_plane.kueue_writes(data) or 0) + max(0, events)


def pace(record: RunRecord, steps: list[StepData]) -> Pace:
    qps = record.environment.kueue_client_qps
    configuration = steps[0].surroundings.specs.configuration or {}
    burst = (configuration.get("clientConnection") or {}).get("burst") or 0
    peaks = []
    is_at_limit = False
    for data in steps:
        seen = data.telemetry
        if seen.is_sample or not seen.writes.total():
            return Pace(None, qps, is_at_limit=False)
        writes = _own_writes(data)
        peaks.append(seen.peak_write_rate * writes / seen.writes.total())
        is_at_limit |= qps is not None and writes > burst and peaks[-1] >= NEAR_THE_LIMIT * qps
    return Pace(max(peaks), qps, is_at_limit)
