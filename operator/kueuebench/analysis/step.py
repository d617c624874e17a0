"""One attempt at a step, analysed."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from kueuebench.analysis import arrivals, delivery, order, replay, telemetry, timeline
from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.record import Attempt, RunRecord


class Tables(Protocol):
    """A run's rows, in recorded order. Each call reads them anew, so memory never holds a log."""

    def events(self, step: Step, attempt: Attempt) -> Iterable[Event]: ...

    def samples(self, step: Step, attempt: Attempt) -> Iterable[Sample]: ...


class StepData:
    def __init__(self, record: RunRecord, attempt: Attempt, tables: Tables, kueue_before: str | None = None) -> None:
        self.step = record.step(attempt)
        self.attempt = attempt
        self.queues = record.queues
        self._tables = tables
        start, end = attempt.started_at or 0, attempt.ended_at or 0
        self.telemetry = telemetry.reduce(tables.samples(self.step, attempt), start, end, kueue_before)
        self.timeline = timeline.fold(self.step, self.events(), end, simulated=bool(record.environment.simulated_nodes))
        self.jobs = self.timeline.jobs
        # Pods' times are too short for any lateness, and a step that was cut short may have ended inside a gap.
        self.hole, self.late, self.worst_delay = delivery.judge(
            self.timeline, self.telemetry.watch_delays, may_be_late=self.step.bare and not self.cut_short
        )
        span = self.timeline.span
        self.replay = replay.replay(
            self.queues, self.jobs, self.events(), others=self.others > 0, last_ending=span[1] if span else end, end=end
        )
        self.order = order.examine(self.queues, self.events(), end)

    def events(self) -> Iterator[Event]:
        return iter(self._tables.events(self.step, self.attempt))

    @property
    def cut_short(self) -> bool:
        return self.attempt.state != "Finished"

    @property
    def paced(self) -> bool:
        """Whether any Job was sent at a promised rate."""
        return arrivals.lateness(self) is not None

    @property
    def fell_behind(self) -> bool:
        return arrivals.fell_behind(self)

    @property
    def others(self) -> int:
        """The most Workloads of other people that held or awaited the same quota."""
        return round(max(self.telemetry.most(telemetry.OTHERS_HOLDING), self.telemetry.most(telemetry.OTHERS_WAITING)))

    @property
    def own_queues(self) -> dict[str, ClusterQueue]:
        names = sorted({self.queues.local_queues[name] for name in self.step.local_queues})
        return {name: self.queues.cluster_queues[name] for name in names}

    @property
    def incomplete(self) -> str | None:
        """Why the log may lack events, or have them out of order."""
        return None if self.worst_delay else self.hole

    @property
    def unsound(self) -> str | None:
        """Why the log cannot be held against the queues' policy."""
        return self.incomplete or (
            "a ClusterQueue or cohort was changed during the run" if self.attempt.queues_changed else None
        )
