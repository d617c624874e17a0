"""All that the controller and the recorder say to each other about one attempt at a step.

controller:  Order           Begin          Preemptor*   Stop?
recorder:          Watching         Began   Rows*                JobStates*  Outcome

For a step that observes:

controller:  WatchOrder          Unwatch*   Stop?
recorder:               Began    Rows*              Outcome

The recorder may answer with its Outcome at any point, and says nothing after it.
"""

from array import array
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kueuebench.api.log import Sample
from kueuebench.api.names import Json
from kueuebench.api.plan import Step, Watched
from kueuebench.api.record import Ending
from kueuebench.record.memory import Memory
from kueuebench.record.state import JobState
from kueuebench.scenarios.manifests import Owner


@dataclass(frozen=True)
class Ping:
    """Sent back as it is, to show that the recorder's loop turns."""


@dataclass(frozen=True)
class Order:
    """Everything that the recorder knows of a run. It reads no settings and no files."""

    owner: Owner
    namespace: str
    step: Step
    attempt: int
    cluster_queues: dict[str, str]
    """Of each LocalQueue."""
    kueue_api_version: str
    jobs_per_second: float | None
    keep_seconds: int
    stall_timeout: str
    retry_seconds: float
    watch_idle_seconds: float
    clock_offset: int
    jobs_per_second_abroad: dict[str, float] = field(default_factory=dict)
    strict_queues: frozenset[str] = frozenset()
    """The LocalQueues that lead to a StrictFIFO queue."""
    templates: dict[str, Json] = field(default_factory=dict)
    """The pod template of each class with `job.from`."""
    may_preempt_others: bool = False


@dataclass(frozen=True)
class WatchOrder:
    """Record other people's Workloads, and send nothing."""

    namespace: str
    """The run's own."""
    watched: Watched
    window: int
    """In microseconds."""
    cluster_queues: dict[str, str]
    kueue_api_version: str
    retry_seconds: float
    watch_idle_seconds: float
    clock_offset: int
    started_at: int | None
    """Set if an earlier operator began the window."""
    memory: Memory
    refusing: frozenset[str]
    """The namespaces that no longer consent."""


@dataclass(frozen=True)
class Unwatch:
    """This namespace no longer consents."""

    namespace: str


@dataclass(frozen=True)
class Watching:
    """The watches are open."""


@dataclass(frozen=True)
class Begin:
    """Start sending."""

    waits_for_pods_ready: bool


@dataclass(frozen=True)
class Began:
    """The measurement runs from this time."""

    at: int


@dataclass(frozen=True)
class Preemptor:
    """This Workload has preempted one that is not the run's. It may be the run's own, or anybody's."""

    workload_uid: str


@dataclass(frozen=True)
class Stop:
    """Stop sending, and give the Outcome."""


class Counts(NamedTuple):
    """Of the attempt so far."""

    submitted: int = 0
    admitted: int = 0
    finished: int = 0
    retries: int = 0
    throttled: int = 0
    patches: int = 0


@dataclass(frozen=True)
class Rows:
    """What has been recorded since the last such message."""

    events: list[tuple[Any, ...]]
    """The fields of each Event. A plain tuple is pickled without a call into Python."""
    gaps: list[str]
    """The reason of each watch_gap among them."""
    gauges: list[Sample]
    counts: Counts


@dataclass(frozen=True)
class JobStates:
    """Some of the jobs as last seen, for the evidence. They come only if the step went wrong."""

    jobs: list[JobState]


@dataclass(frozen=True)
class Outcome:
    """How the attempt ended."""

    ended_at: int
    ending: Ending | None = None
    """Why the recorder gave up by itself, if it did."""
    has_failures: bool = False
    last_progress: int = 0
    batch_of_job: "array[int]" = field(default_factory=lambda: array("I"))
    """For each job sent, by the number in its name: the position of its batch in the step."""
