"""Whether Kueue was at its client's rate limit. It exports nothing on that, so this goes by the apiserver's counts."""

from typing import NamedTuple

from kueuebench.analysis import control_plane
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.record import RunRecord

NEAR_THE_LIMIT = 0.8
_DEFAULTS = {"qps": 300, "burst": 500}
_DEFAULTS_SINCE = (0, 19)
_EARLIER_DEFAULTS = {"qps": 20, "burst": 30}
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


def _limits(record: RunRecord) -> tuple[int | None, int]:
    """The QPS and the burst. A negative QPS turns the limiter off."""
    stated = record.environment.kueue_client_qps
    configuration = record.specs.configuration if record.specs else None
    version = units.release(record.environment.kueue_version)
    if configuration is None or not version:
        return stated, 0
    connection = (_DEFAULTS if version >= _DEFAULTS_SINCE else _EARLIER_DEFAULTS) | (
        configuration.get("clientConnection") or {}
    )
    return stated or (round(connection["qps"]) if connection["qps"] >= 1 else None), connection["burst"]


def pace(record: RunRecord, steps: list[StepData]) -> Pace:
    qps, burst = _limits(record)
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
