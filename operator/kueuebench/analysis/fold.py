"""The one pass over a step's events. Results, checks and charts all read what it leaves.

A Job is an object only while it is in flight. When it settles its row is packed away, and after the last event the
rows are shown once to every reducer. So memory follows the Jobs in flight, and the rest take few bytes each.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kueuebench.analysis.containers import Containers
from kueuebench.analysis.reducer import Reducer, StepContext, Surroundings
from kueuebench.analysis.replay import ObservedReplay, Replay
from kueuebench.analysis.rows import JobRows, RowWriter
from kueuebench.analysis.shapes import ObservedShapes, Shapes
from kueuebench.analysis.sightings import Sightings
from kueuebench.analysis.timeline import WRITERS, JobTimes
from kueuebench.api.log import Event
from kueuebench.api.plan import Step
from kueuebench.api.queues import Queues


@dataclass(frozen=True)
class Folded:
    """What one pass leaves."""

    jobs: JobRows
    replay: Replay
    reducers: dict[type[Reducer], Reducer]
    unknown_class: str | None
    """A class whose size and duration neither the plan nor the log tells."""


class _Jobs:
    """A step's Jobs during the pass: those in flight as objects, and the settled ones as rows."""

    def __init__(self, step: Step) -> None:
        self.in_flight: dict[str | None, JobTimes] = {}
        self.settled = RowWriter()
        self.shapes = Shapes(step)
        self.count = 0

    def find(self, name: str) -> JobTimes | None:
        return self.in_flight.get(name) or self.settled.find(name)

    def revive(self, event: Event) -> JobTimes | None:
        """Puts a settled Job back in flight, so that an event that comes late, or twice, counts like any other."""
        # Every Job is deleted in the end, which changes nothing for one that has ended.
        if event.job is None or event.event == "deleted":
            return None
        job = self.settled.find(event.job)
        if job:
            self.in_flight[job.name] = job
        return job

    def add(self, submitted: Event) -> JobTimes:
        job = JobTimes(
            self.count,
            submitted.job or "",
            submitted.job_class or "",
            self.shapes.of(submitted),
            submitted.cluster_queue,
            submitted.priority,
            submitted.due_at or submitted.observed_at,
            submitted.observed_at,
            submitted.namespace,
        )
        self.count += 1
        self.in_flight[job.name] = job
        return job


class _ObservedJobs(_Jobs):
    """Other people's Workloads, whose rows are marked."""

    def __init__(self, step: Step, sightings: Sightings) -> None:
        super().__init__(step)
        self.shapes = ObservedShapes(step)
        self._sightings = sightings

    def add(self, submitted: Event) -> JobTimes:
        job = super().add(submitted)
        self._sightings.begin(job, submitted)
        return job


def fold(
    step: Step,
    queues: Queues,
    events: Iterable[Event],
    reducer_types: Iterable[type[Reducer]],
    *,
    end: int,
    cut_short: bool,
    simulated: bool,
    shares_quota: bool,
    surroundings: Surroundings | None = None,
) -> Folded:
    """`shares_quota` is whether other people's Workloads held or awaited the same quota."""
    sightings = Sightings(surroundings.coverage, queues) if surroundings and surroundings.coverage else None
    jobs = _ObservedJobs(step, sightings) if sightings else _Jobs(step)
    writers = sightings.writers if sightings else WRITERS
    containers = Containers(end, simulated=simulated)
    context = StepContext(step, queues, end, cut_short, jobs.find, surroundings or Surroundings())
    replay = (ObservedReplay if sightings else Replay)(context, shares_quota=shares_quota)
    reducers = {reducer_type: reducer_type.made_for(context) for reducer_type in dict.fromkeys(reducer_types)}
    everyone = [replay, *reducers.values()]
    takers: dict[str, list[Callable[[Event, JobTimes | None], None]]] = {}
    for reducer in everyone:
        for kind in reducer.kinds:
            takers.setdefault(kind, []).append(reducer.take)

    def settle(job: JobTimes) -> None:
        replay.forget(job)
        job.stop_waiting(end)
        if job.all_pods:
            containers.note(job)
        jobs.settled.write(job)

    has_pods = step.has_pods
    for event in events:
        kind = event.event
        job = jobs.in_flight.get(event.job) or jobs.revive(event)
        if job is None:
            if kind == "submitted":
                job = jobs.add(event)
        elif kind in writers:
            writers[kind](job, event)
        for take in takers.get(kind, ()):
            take(event, job)
        if job and job.finished_at and job.is_settled(has_pods=has_pods) and not replay.is_open(job.name):
            settle(jobs.in_flight.pop(job.name))

    for reducer in everyone:
        reducer.finish()
    for job in jobs.in_flight.values():
        if sightings:
            sightings.leave_unfinished(job)
        settle(job)
    jobs.in_flight.clear()
    containers.finish()

    rows = JobRows(jobs.settled.close(), jobs.count, containers.complete)
    for page in rows.pages():
        views = sightings.views(page) if sightings else None
        for reducer in everyone:
            reducer.take_rows(views[reducer.observed_rows] if views else page)
    return Folded(rows, replay, reducers, jobs.shapes.unknown_class)
