"""How to take part in the one pass over a step's events."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from kueuebench.analysis.coverage import Coverage
from kueuebench.analysis.layout import Layout
from kueuebench.analysis.sightings import View
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.inventory import Inventory
from kueuebench.api.log import REVISION, Event, EventKind
from kueuebench.api.names import Json
from kueuebench.api.plan import Step
from kueuebench.api.queues import ClusterQueue, Queues
from kueuebench.api.specs import Specs


@dataclass(frozen=True)
class Surroundings:
    """What the record and the samples tell of the cluster. Older records lack all of it."""

    specs: Specs = field(default_factory=Specs)
    inventory: Inventory | None = None
    log_revision: int = REVISION
    is_alone: bool = False
    """Whether it was a sandbox in which no other run measured."""
    simulated_nodes: bool = False
    host_saturated: list[tuple[int, int]] = field(default_factory=list)
    """When a sandbox's host had no CPU to spare."""
    coverage: Coverage | None = None
    """Set for a step that observes."""

    @property
    def shares_gate(self) -> bool:
        """With blockAdmission anybody's pods can hold Kueue up, and it says so only on the next Workload."""
        settings = (self.specs.configuration or {}).get("waitForPodsReady") or {}
        return bool(settings.get("blockAdmission")) and not self.is_alone


@dataclass(frozen=True)
class StepContext:
    """What is known of a step before its events are read."""

    step: Step
    queues: Queues
    end: int
    """When the attempt ended."""
    cut_short: bool
    job: Callable[[str], JobTimes | None]
    """Finds any Job that was sent so far, by its name. Only for use in `take`."""
    surroundings: Surroundings

    @property
    def coverage(self) -> Coverage | None:
        return self.surroundings.coverage

    @cached_property
    def configuration(self) -> Json | None:
        """Kueue's, if the record has it."""
        return self.surroundings.specs.configuration

    @cached_property
    def own_queues(self) -> list[ClusterQueue]:
        """Those that the step sends to."""
        names = self.queues.behind(self.step.local_queues)
        return [self.queues.cluster_queues[name] for name in sorted(names)]

    @cached_property
    def layout(self) -> Layout | None:
        return Layout(self.surroundings.inventory) if self.surroundings.inventory else None

    @cached_property
    def has_full_log(self) -> bool:
        return self.surroundings.log_revision >= REVISION

    def queued_at(self, job: JobTimes) -> int | None:
        """The time by which Kueue orders the Job among those of its priority. None if the record cannot tell."""
        reason, evicted_at = job.last_eviction or (None, 0)
        if reason == "AdmissionCheck":
            return evicted_at
        if reason != "PodsReadyTimeout":
            return job.created_stamp
        if self.configuration is None:
            return None
        strategy = (self.configuration.get("waitForPodsReady") or {}).get("requeuingStrategy") or {}
        return job.created_stamp if strategy.get("timestamp") == "Creation" else evicted_at


class Reducer:
    """Boils a step down to what one check, figure or chart needs. One is made for each step.

    It gets the events that it asks for, then `finish`, then every Job's final row. A step can have a million Jobs, so
    keep nothing of a Job once it has left the queue. Neither events nor rows are a reducer's to change.
    """

    kinds: tuple[EventKind, ...] = ()
    """The events that `take` is given."""
    observed_rows: View = "all"
    """What `take_rows` is given of observed Workloads: see `Sightings.views`."""

    def __init__(self, context: StepContext) -> None:
        self.context = context

    @classmethod
    def made_for(cls, context: StepContext) -> "Reducer":
        """A reducer that works another way on observed Workloads gives a subclass here, and so costs others nothing."""
        return cls(context)

    def take(self, event: Event, job: JobTimes | None) -> None:
        """Called in the log's order. `job` includes this event; it is None for a gap, a Job that was never sent, or
        the deletion of one that had settled.
        """

    def finish(self) -> None:
        """Called after the last event."""

    def take_rows(self, jobs: list[JobTimes]) -> None:
        """Called with a page of rows at a time, in the order in which the Jobs were sent."""
