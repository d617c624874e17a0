"""The rows of the event log and of the metrics table. Times are microseconds since the epoch, UTC."""

from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

EventKind = Literal[
    "submitted",
    "accepted",
    "workload_created",
    "pending",
    "reprioritized",
    "quota_reserved",
    "placed",
    "node_unhealthy",
    "check_changed",
    "admitted",
    "pods_ready",
    "pods_unready",
    "job_resumed",
    "job_suspended",
    "pod_created",
    "pod_ungated",
    "pod_blocked",
    "pod_scheduled",
    "pod_running",
    "pod_ran",
    "pod_finished",
    "preempted",
    "preempted_other",
    "evicted",
    "quota_reclaimed",
    "quota_released",
    "backoff",
    "requeued",
    "workload_deleted",
    "completed",
    "failed",
    "deleted",
    "watch_gap",
    "watch_resumed",
]
Usage = tuple[tuple[str, str, int], ...]
"""Flavor, resource and amount."""
Domains = tuple[tuple[str, int], ...]
"""A hostname, or else the values of all topology levels with commas between; and how many pods go there."""
Labels = tuple[tuple[str, str], ...]
Source = Literal["kueue", "apiserver", "scheduler", "recorder"]
Window = Literal["quiet", "before", "during", "after"]

TEARDOWN = "Teardown"
"""The reason of a `deleted` event that the run itself caused."""
GATED = "Gated"
"""The reason of a `pod_created` event of a pod that waits for Kueue to admit it."""
ALTERED = "Altered"
"""The reason of a `workload_created` event if a webhook has added tolerations, or changed the node selector."""
AT_START = "AtStart"
"""The reason of a `submitted` event of an observed Workload that was there when the window began."""
UNWATCHED = "Unwatched"
"""The reason of the events by which an observation gives up a namespace that no longer allows it."""
REVISION = 2
"""Revision 1 has no placed, check_changed, pods_ready, pods_unready or backoff, and one pending for each reason."""


class PodSet(NamedTuple):
    """Pods of one size within a job, as in a Workload's spec."""

    name: str
    pods: int
    requests: tuple[tuple[str, int], ...]
    """Resource and amount for one pod, in Kueue's integers."""


class Event(NamedTuple):
    """One transition of one job, or a gap in a watch."""

    event: EventKind
    observed_at: int
    job: str | None = None
    job_class: str | None = None
    cluster_queue: str | None = None
    priority: int | None = None
    workload_uid: str | None = None
    resource_version: str | None = None
    reported_at: int | None = None
    reason: str | None = None
    message: str | None = None
    preemptor: str | None = None
    pod: str | None = None
    node: str | None = None
    usage: Usage | None = None
    due_at: int | None = None
    # The job's request, on its first event.
    namespace: str | None = None
    local_queue: str | None = None
    pod_sets: tuple[PodSet, ...] | None = None
    duration_milliseconds: int | None = None
    domains: Domains | None = None
    # On the first event of an observed Workload.
    priority_class: str | None = None
    placement: str | None = None
    """A JSON list with an object for each pod set: see `pod_sets.placement_of`. None if all would be empty."""

    def cite(self) -> str:
        """Enough to find this row in events.parquet."""
        version = f", resource_version {self.resource_version}" if self.resource_version else ""
        return f"{moment(self.observed_at):%H:%M:%S.%f} {self.event} {self.job or self.reason}{version}"


class Sample(NamedTuple):
    observed_at: int
    source: Source
    instance: str
    name: str
    labels: Labels
    value: float
    window: Window = "during"


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
