"""A trace that has been read. Times are microseconds since the epoch; a trace without dates begins in 1970."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class TracePods(NamedTuple):
    """One pod set."""

    pods: int
    requests: tuple[tuple[str, int], ...]
    """Resource and amount for one pod, in Kueue's integers, sorted, and none of them 0."""
    placement: str = ""
    """What decides its flavor and its nodes, as JSON with sorted keys, or empty.

    The keys are nodeSelector, affinity (required node affinity alone), tolerations and topologyRequest.
    """


@dataclass(frozen=True, slots=True)
class TraceJob:
    id: str
    """The trace's own, and unique in it."""
    submitted_at: int
    run_time: int
    """Of one attempt that is not preempted. It may be 0."""
    pod_sets: tuple[TracePods, ...]
    queue: str
    """The LocalQueue, as NAMESPACE/NAME."""
    priority: int = 0
    priority_class: str | None = None
    """A WorkloadPriorityClass or PriorityClass. Where a set-up has it, its value takes the place of `priority`."""
    real_wait: int | None = None
    """From the submission to the first start, where the trace has that."""
    at_start: Literal["Running", "Waiting"] | None = None
    """What it was doing when the record began. For one that was running, `run_time` is what it had left."""
    is_run_time_guessed: bool = False
    kueue_order: tuple[int, str] | None = None
    """A real Workload's creationTimestamp and UID. Within one second, Kueue goes by the UID and not by arrival."""


class Remark(NamedTuple):
    """Rows that were dropped for one reason, or in which one thing was guessed."""

    action: Literal["dropped", "guessed"]
    rows: int
    reason: str
    """It follows the count, as in `25 dropped: the run time is unknown`."""
    example: str
    """Where the first of them is, such as `line 34`."""


@dataclass(frozen=True)
class Trace:
    format: str
    """observed, workloads, sacct, swf or csv."""
    jobs: list[TraceJob]
    """In the order of their arrival. Those of one instant are in the file's order."""
    rows: int
    """All that the file has, used or not."""
    remarks: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences on how the whole file was read, such as which columns were taken."""
    begins_at: int | None = None
    """When a record of a live cluster began. Nothing is known of the load before, so nothing starts before."""
    is_from_kueue: bool = False
    """Whether the requests are those of real Workloads, and so are replayed even if no quota covers them."""
