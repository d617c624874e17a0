"""A step's queue over time, for the charts. It keeps something of every Workload, so only the report asks for it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kueuebench.analysis.latencies import LATENCIES
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, Usage

State = Literal["waiting", "admitted", "lost"]


class Stretch(NamedTuple):
    """A time that a Workload spent in one state."""

    state: State
    """lost is admitted time that ended in an eviction."""
    start: int
    end: int


@dataclass(slots=True)
class Life:
    """One Workload's way through the queue."""

    job_class: str
    priority: int
    stretches: list[Stretch] = field(default_factory=list)
    """From an eviction until the Job is queued again there is none."""
    evictions: list[int] = field(default_factory=list)
    requeues: int = 0
    doing: tuple[State, int] | None = None
    usage: Usage = ()

    def turn(self, state: State | None, at: int, *, evicted: bool = False) -> None:
        if self.doing:
            was, since = self.doing
            self.stretches.append(Stretch("lost" if evicted and was == "admitted" else was, since, at))
        self.doing = (state, at) if state else None


class QueueHistory(Reducer):
    """How many Workloads waited and were admitted, and what they held, after each event up to the step's end."""

    kinds = (
        *("workload_created", "requeued", "workload_deleted", "admitted", "evicted"),
        *("quota_reserved", "quota_reclaimed", "quota_released"),
    )
    observed_rows = "timed"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.lives: dict[str, Life] = {}
        self.pending: list[tuple[int, float]] = []
        self.admitted: list[tuple[int, float]] = []
        self.held: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
        """By resource: when a class's reserved amount changed, and by how much."""
        self.waits: list[tuple[int, int]] = []
        """For each Job: when it first reserved quota, and its queue wait."""
        self._pending: set[str] = set()
        self._admitted: set[str] = set()

    def _hold(self, life: Life, usage: Usage, at: int) -> None:
        for sign, entries in ((-1, life.usage), (1, usage)):
            for _, resource, amount in entries:
                self.held[resource].append((at, life.job_class, sign * amount))
        life.usage = usage

    def take(self, event: Event, job: JobTimes | None) -> None:
        at = event.observed_at
        if job is None or at > self.context.end:
            return
        if job.name not in self.lives:
            self.lives[job.name] = Life(job.job_class, event.priority or 0)
        life = self.lives[job.name]
        match event.event:
            case "workload_created" | "requeued":
                life.requeues += event.event == "requeued"
                life.turn("waiting", at)
                self._pending.add(job.name)
            case "quota_reserved" | "quota_reclaimed":
                self._hold(life, event.usage or (), at)
                self._pending.discard(job.name)
            case "admitted":
                life.turn("admitted", at)
                self._admitted.add(job.name)
            case _:
                life.turn(None, at, evicted=event.event == "evicted")
                self._pending.discard(job.name)
                self._admitted.discard(job.name)
                if event.event == "evicted":
                    life.evictions.append(at)
                elif event.event == "quota_released":
                    self._hold(life, (), at)
        self.pending.append((at, len(self._pending)))
        self.admitted.append((at, len(self._admitted)))

    def finish(self) -> None:
        for life in self.lives.values():
            life.turn(None, self.context.end)

    def take_rows(self, jobs: list[JobTimes]) -> None:
        reserved = [job for job in jobs if job.reserved_at and job.workload_created_at]
        self.waits += zip([job.reserved_at or 0 for job in reserved], LATENCIES["queueWait"](reserved), strict=True)
