"""Reads the stored files of a run that observed."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import orjson

from kueuebench.analysis.coverage import Coverage
from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.log import Event
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt
from kueuebench.artifacts import tables
from kueuebench.artifacts.reader import StoredRun
from kueuebench.traces.trace import Remark, Trace, TraceJob, TracePods

Action = Literal["dropped", "guessed"]

_WHOLE_SECONDS = "it came, was admitted or ended in a gap of the record, so that time is the apiserver's whole second"


@dataclass(slots=True)
class _Life:
    """One Workload, as far as the log has been read."""

    submitted: Event
    arrived_at: int
    at_start: Literal["Running", "Waiting"] | None
    has_coarse_time: bool
    first_admitted_at: int | None = None
    running_since: int | None = None
    run_time: int | None = None
    """Set once it has come to its end while it ran."""
    longest_attempt: int = 0
    ending: Event | None = None
    is_active: bool = True
    was_reprioritized: bool = False

    def stop(self, at: int) -> int | None:
        """Gives how long it had run."""
        ran = None if self.running_since is None else max(0, at - self.running_since)
        self.longest_attempt = max(self.longest_attempt, ran or 0)
        self.running_since = None
        return ran


class _Lives:
    """Follows each Workload through the log."""

    def __init__(self, coverage: Coverage) -> None:
        self.by_name: dict[str | None, _Life] = {}
        self._coverage = coverage

    def _time(self, event: Event) -> int:
        """When it happened. Of a late event, that is the apiserver's time, kept within what else is known."""
        at = event.observed_at
        if not self._coverage.is_late(at):
            return at
        earliest = self._coverage.gap_start(at) if at > self._coverage.start else 0
        return min(at, max(earliest, event.reported_at or at))

    def take(self, event: Event) -> None:
        coverage = self._coverage
        is_at_start = event.observed_at <= coverage.start
        is_in_gap = coverage.has_gap(event.observed_at, event.observed_at)
        if event.event == "submitted":
            self.by_name[event.job] = _Life(event, self._time(event), "Waiting" if is_at_start else None, is_in_gap)
        life = self.by_name.get(event.job)
        if life is None:
            return
        match event.event:
            case "admitted":
                at = max(self._time(event), life.arrived_at)
                life.first_admitted_at = life.first_admitted_at or at
                life.running_since = max(at, coverage.start)
                life.at_start = "Running" if is_at_start else life.at_start
                life.has_coarse_time |= is_in_gap
            case "quota_released" if is_in_gap and event.reason != "Finished":
                life.stop(coverage.gap_start(event.observed_at))
            case "quota_released":
                ran = life.stop(self._time(event))
                life.run_time = ran if event.reason in ("Finished", "Deleted", "Replaced") else None
                life.has_coarse_time |= is_in_gap
            case "evicted" | "requeued":
                life.is_active = event.event == "requeued" or not (event.reason or "").startswith("Deactivated")
            case "reprioritized":
                life.was_reprioritized = True
            case "completed" | "failed" | "deleted":
                life.ending = event


class _Remarks:
    """Counts each reason, and keeps its first Workload."""

    def __init__(self) -> None:
        self._found: dict[tuple[Action, str], Remark] = {}

    def add(self, action: Action, reason: str, life: _Life) -> None:
        known = self._found.get((action, reason)) or Remark(action, 0, reason, f"Workload {life.submitted.job}")
        self._found[action, reason] = known._replace(rows=known.rows + 1)

    def listed(self) -> list[Remark]:
        return sorted(self._found.values())


def _queue(life: _Life) -> str:
    return f"{life.submitted.namespace}/{life.submitted.local_queue}"


def _pod_sets(submitted: Event) -> tuple[TracePods, ...]:
    pod_sets = submitted.pod_sets or ()
    placements = orjson.loads(submitted.placement) if submitted.placement else [{}] * len(pod_sets)
    return tuple(
        TracePods(each.pods, each.requests, orjson.dumps(where, option=orjson.OPT_SORT_KEYS).decode() if where else "")
        for each, where in zip(pod_sets, placements, strict=True)
    )


def _why_dropped(life: _Life, coverage: Coverage) -> str | None:
    if life.submitted.local_queue is None:
        return "it names no LocalQueue"
    if life.first_admitted_at is not None:
        return None
    if life.ending and life.ending.event == "deleted" and coverage.is_late(life.ending.observed_at):
        return "it went in a gap of the record, and no admission of it was seen"
    return "it was withdrawn while it waited" if life.ending or not life.is_active else None


class _UsualRunTimes:
    """For Workloads that never ran. Times that were seen whole come first, and lower bounds where there are none."""

    def __init__(self, lives: list[_Life], window: int) -> None:
        whole: dict[str, list[int]] = defaultdict(list)
        for life in lives:
            if life.run_time is not None and life.at_start != "Running":
                whole[_queue(life)].append(life.run_time)
        self._by_queue = {queue: statistics.median_low(times) for queue, times in whole.items()}
        every = [time for times in whole.values() for time in times]
        bounds = [life.longest_attempt for life in lives if life.first_admitted_at is not None]
        self._of_all = statistics.median_low(every or bounds or [window])

    def of(self, life: _Life) -> tuple[int, str]:
        """With the words for it."""
        if _queue(life) in self._by_queue:
            return self._by_queue[_queue(life)], "the median run time of its queue"
        return self._of_all, "the median run time of all queues, as none of its own ran to its end"


def _run_time(life: _Life, usual: _UsualRunTimes) -> tuple[int, str | None]:
    """And why it is a guess, if it is."""
    if life.run_time is not None:
        return life.run_time, None
    if life.first_admitted_at is None:
        time, words = usual.of(life)
        return time, f"it was still waiting at the end, and has {words}"
    if life.ending is None:
        return life.longest_attempt, "it was unfinished at the end, so its run time is a lower bound"
    return life.longest_attempt, "it went after an eviction or in a gap, so its run time is a lower bound"


def _job(life: _Life, run_time: int, *, is_guessed: bool) -> TraceJob:
    submitted = life.submitted
    return TraceJob(
        id=submitted.job or "",
        submitted_at=life.arrived_at,
        run_time=run_time,
        pod_sets=_pod_sets(submitted),
        queue=_queue(life),
        priority=submitted.priority or 0,
        priority_class=submitted.priority_class,
        real_wait=None if life.first_admitted_at is None else life.first_admitted_at - life.arrived_at,
        at_start=life.at_start,
        kueue_order=(submitted.reported_at or life.arrived_at, submitted.workload_uid or ""),
        is_run_time_guessed=is_guessed,
    )


def _windows(run: StoredRun) -> list[tuple[Step, Attempt]]:
    record = run.record
    if not record.spec.observes:
        raise UserError(
            f"{run.folder} is a run that sent its own Jobs, and so is no trace; name a run with a scenario of "
            "type observe, or run this one under another set-up with `kueuebench experiment`"
        )
    if not record.counted() or not (run.folder / tables.EVENTS).is_file():
        raise UserError(f"{run.folder} has no record, as the run ended before its window began; observe again")
    return record.counted()


def _notes(step: Step, attempt: Attempt, coverage: Coverage, windows: int) -> list[str]:
    notes = []
    if windows > 1:
        notes.append(f"The run has {windows} windows. The longest is read: {step.title}.")
    if coverage.gaps:
        missed = units.show_ms(coverage.missed / 1000)
        notes.append(f"Gaps took {missed} of the window. Workloads that came and went within one are missing.")
    if attempt.is_view_partial or coverage.lost_a_namespace:
        notes.append("LocalQueues that were not observed lead to the same quota, and their load is missing.")
    if attempt.queues_changed:
        notes.append(
            "A ClusterQueue or cohort was changed in the window, so the real waits do not belong to a single set-up."
        )
    return notes


def read(folder: Path) -> Trace:
    run = StoredRun(folder)
    windows = _windows(run)
    step, attempt = max(windows, key=lambda window: (window[1].ended_at or 0) - (window[1].started_at or 0))
    coverage = Coverage.read(run.events(step, attempt), attempt.started_at or 0, attempt.ended_at or 0)
    followed = _Lives(coverage)
    for event in run.events(step, attempt):
        followed.take(event)
    lives = sorted(followed.by_name.values(), key=lambda life: life.arrived_at)
    for life in lives:
        life.stop(coverage.last_seen)

    usual = _UsualRunTimes(lives, coverage.end - coverage.start)
    remarks = _Remarks()
    jobs = []
    for life in lives:
        why_dropped = _why_dropped(life, coverage)
        if why_dropped:
            remarks.add("dropped", why_dropped, life)
            continue
        run_time, why_guessed = _run_time(life, usual)
        if why_guessed:
            remarks.add("guessed", why_guessed, life)
        if life.was_reprioritized:
            remarks.add("guessed", "its priority was changed, and it is replayed with its first", life)
        if life.has_coarse_time:
            remarks.add("guessed", _WHOLE_SECONDS, life)
        jobs.append(_job(life, run_time, is_guessed=why_guessed is not None))
    return Trace(
        format="observed",
        jobs=jobs,
        rows=len(lives),
        remarks=remarks.listed(),
        notes=_notes(step, attempt, coverage, len(windows)),
        begins_at=coverage.start,
        is_from_kueue=True,
    )
