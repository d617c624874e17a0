"""What happened in the queue during one step, over time, from the event log."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kueuebench.analysis.stats import nearest_rank
from kueuebench.api.log import SECOND, Usage, moment
from kueuebench.report.scrapes import Line
from kueuebench.report.source import Counted, Source, rows

State = Literal["waiting", "admitted", "lost"]
_KINDS = [
    *("workload_created", "requeued", "workload_deleted", "admitted", "evicted"),
    *("quota_reserved", "quota_reclaimed", "quota_released"),
]
_WAIT_POINTS = 40


class Stretch(NamedTuple):
    state: State
    """lost is admitted time that ended in an eviction."""
    start: int
    end: int


@dataclass(slots=True)
class Life:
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


@dataclass
class Queueing:
    counted: Counted
    lives: dict[str, Life] = field(default_factory=dict)
    pending: Line = field(default_factory=list)
    admitted: Line = field(default_factory=list)
    held: dict[str, list[tuple[int, str, int]]] = field(default_factory=lambda: defaultdict(list))
    """By resource: when a class's reserved amount changed, and by how much."""

    @property
    def evictions(self) -> int:
        return sum(len(life.evictions) for life in self.lives.values())

    @property
    def classes(self) -> dict[str, int]:
        """Each class's priority, lowest first."""
        priorities = {life.job_class: life.priority for life in self.lives.values()}
        return dict(sorted(priorities.items(), key=lambda item: item[1]))

    def hold(self, life: Life, usage: Usage, at: int) -> None:
        for sign, entries in ((-1, life.usage), (1, usage)):
            for _, resource, amount in entries:
                self.held[resource].append((at, life.job_class, sign * amount))
        life.usage = usage


def _fold(counted: Counted, events: pa.Table) -> Queueing:
    found = Queueing(counted)
    pending: set[str] = set()
    admitted: set[str] = set()
    usages = (usage for batch in events.select(["usage"]).to_batches() for usage in _usages(batch["usage"]))
    for (event, at, job, job_class, priority), usage in zip(
        rows(events, "event", "observed_at", "job", "class", "priority"), usages, strict=True
    ):
        life = found.lives.get(job) or found.lives.setdefault(job, Life(job_class or "", priority or 0))
        match event:
            case "workload_created" | "requeued":
                life.requeues += event == "requeued"
                life.turn("waiting", at)
                pending.add(job)
            case "quota_reserved" | "quota_reclaimed":
                found.hold(life, usage, at)
                pending.discard(job)
            case "admitted":
                life.turn("admitted", at)
                admitted.add(job)
            case _:
                life.turn(None, at, evicted=event == "evicted")
                pending.discard(job)
                admitted.discard(job)
                if event == "evicted":
                    life.evictions.append(at)
                elif event == "quota_released":
                    found.hold(life, (), at)
        found.pending.append((at, len(pending)))
        found.admitted.append((at, len(admitted)))
    for life in found.lives.values():
        life.turn(None, max(counted.end, life.doing[1] if life.doing else 0))
    return found


def _usages(column: Any) -> list[Usage]:
    entries = zip(*(part.to_pylist() for part in column.flatten().flatten()), strict=True)
    return [tuple(next(entries) for _ in range(size or 0)) for size in column.value_lengths().to_pylist()]


def of(source: Source) -> list[Queueing]:
    """Of each step that went through Kueue and has a whole log. What its clean-up did is left out."""
    events = source.events(_KINDS, ["class", "priority", "usage"])
    return [
        _fold(counted, events[counted.key].filter(pc.field("observed_at") <= moment(counted.end)))
        for counted in source.timed
        if counted.key in events and not counted.step.direct
    ]


def featured(steps: list[Queueing]) -> list[Queueing]:
    """For each scenario, its largest step; of those, the one with the most evictions, and then the first."""
    by_scenario: dict[str, list[Queueing]] = {}
    for one in steps:
        if one.lives:
            by_scenario.setdefault(one.counted.step.scenario, []).append(one)
    return [max(own, key=lambda one: (one.counted.step.count, one.evictions)) for own in by_scenario.values()]


def waits(source: Source, counted: Counted) -> dict[int, Line]:
    """By percentile: the queue wait, in seconds, of the step's Jobs that had reserved quota by then."""
    times = rows(source.jobs.get(counted.key), "quota_reserved_at", "workload_created_at")
    reserved = sorted((at, at - created) for at, created in times if at and created)
    found: dict[int, Line] = {50: [], 95: []}
    so_far: list[int] = []
    stride = 1 + len(reserved) // _WAIT_POINTS
    for first in range(0, len(reserved), stride):
        more = reserved[first : first + stride]
        so_far = sorted(so_far + [wait for _, wait in more])
        for percent, line in found.items():
            line.append((more[-1][0], nearest_rank(so_far, percent) / SECOND))
    return found
