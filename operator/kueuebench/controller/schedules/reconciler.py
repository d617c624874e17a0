"""One BenchmarkSchedule, brought up to date: history, then a new run, then status, and only then pruning.

That order makes a kill harmless. A run is named by what asked for it, so one that status does not know yet is found
and not made again; and it is deleted only after both status and the history know it.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from kueuebench.api import conditions, loading, schedule
from kueuebench.api.conditions import timestamp
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUN_NOW_ANNOTATION, SCHEDULES, Json
from kueuebench.api.schedule import ActiveRun, RunNow, ScheduleRef, ScheduleSpec, ScheduleStatus
from kueuebench.controller.events import Events
from kueuebench.controller.schedules.namespace_runs import NamespaceRuns, NoRoomError
from kueuebench.controller.schedules.run_index import RunEntry
from kueuebench.controller.schedules.schedule_history import HistoryFiles, ScheduleHistory, last_run
from kueuebench.controller.schedules.slots import Slots
from kueuebench.controller.status import MIN_INTERVAL_SECONDS, stamped, write_status
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError

MAX_ACTIVE_LISTED = 50
MAX_TOKEN = 128
RETRY = timedelta(seconds=10)
# Our own pause between two passes must not make a slot late.
GRACE_SECONDS = MIN_INTERVAL_SECONDS + 1
LIMIT_EXCEEDED = "LimitExceeded"
WAITING_FOR_ROOM = "WaitingForRoom"

WallClock = Callable[[], datetime]


class _StalledError(Exception):
    """The schedule can start no run. With `retry`, that may pass without a change to it."""

    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry = retry


class _Wait(NamedTuple):
    """Why a run that is due has not been created, as the condition Ready says it."""

    reason: str
    message: str


_WAIT_FOR_RUN = _Wait("WaitingForRun", "A run is due, and starts when no other is active")


@dataclass(frozen=True)
class _Pass:
    """What one pass works on."""

    body: Json
    spec: ScheduleSpec
    status: ScheduleStatus
    now: datetime


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _parse(body: Json) -> ScheduleSpec:
    try:
        return loading.validate(ScheduleSpec, body["spec"], "spec")
    except UserError as error:
        raise _StalledError("InvalidSpec", str(error)) from None


class ScheduleReconciler:
    """Does for one schedule what its spec, its runs and the time ask for. Its caller says when."""

    def __init__(
        self, ref: ScheduleRef, client: Client, events: Events, runs: NamespaceRuns, files: HistoryFiles, now: WallClock
    ) -> None:
        self.namespace = runs.namespace
        self.ref = ref
        self.history = ScheduleHistory(ref, runs, files)
        self.status: ScheduleStatus | None = None
        """As last written."""
        self.is_suspended = False
        self._client = client
        self._events = events
        self._runs = runs
        self._now = now
        self._replacing: datetime | None = None

    @property
    def waits_for_room(self) -> bool:
        ready = conditions.find(self.status.conditions, "Ready") if self.status else None
        return ready is not None and ready.reason == WAITING_FOR_ROOM

    async def reconcile(self) -> datetime | None:
        """When it is next due, if nothing changes before."""
        body = await self._read()
        if body is None:
            return None
        status = ScheduleStatus.model_validate(body.get("status", {}))
        ended = sorted((run for run in self._runs.of(self.ref) if run.has_ended), key=lambda run: run.finished_at)
        await self.history.record(ended)
        self._describe_history(status)
        await self._describe_results(status, ended)

        spec = None
        retry = self.history.trouble is not None
        status.next_schedule_time = None
        try:
            spec = _parse(body)
            await self._advance(_Pass(body, spec, status, self._now()))
        except _StalledError as error:
            retry |= error.retry
            self._mark_stalled(status, error.reason, str(error))
        status.active = [ActiveRun(name=run.name, uid=run.uid) for run in self._active()[:MAX_ACTIVE_LISTED]] or None
        await self._write(body, status)
        if spec:
            await self._prune(spec, ended)

        due = [self._now() + RETRY] if retry else []
        if status.next_schedule_time:
            due.append(datetime.fromisoformat(status.next_schedule_time))
        return min(due, default=None)

    async def refuse(self, message: str) -> None:
        """Says that the schedule is not served, and takes out of its status what would go stale meanwhile."""
        body = await self._read()
        if body is None:
            return
        status = ScheduleStatus.model_validate(body.get("status", {}))
        status.next_schedule_time = None
        status.active = None
        self._mark_stalled(status, LIMIT_EXCEEDED, message)
        await self._write(body, status)

    async def _read(self) -> Json | None:
        """The watch's copy may lack our own last write, by which a slot or a request counts as served."""
        body = await self._client.get(path(API_VERSION, SCHEDULES, self.namespace, self.ref.name))
        if body is None or body["metadata"]["uid"] != self.ref.uid or "deletionTimestamp" in body["metadata"]:
            return None
        return body

    async def _write(self, body: Json, status: ScheduleStatus) -> None:
        wire = stamped(status.wire(), body["metadata"]["generation"])
        if wire != body.get("status"):
            await write_status(self._client, SCHEDULES, body["metadata"], wire)
        self.status = status
        self.is_suspended = bool(body["spec"].get("suspend"))

    def _announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        about = {"namespace": self.namespace, **self.ref._asdict()}
        self._events.post(schedule.KIND, about, reason, message, warning)

    def _mark_stalled(self, status: ScheduleStatus, reason: str, message: str) -> None:
        stalled = conditions.find(status.conditions, "Stalled")
        if stalled is None or stalled.reason != reason:
            self._announce(reason, message, warning=True)
        conditions.mark_stalled(status.conditions, reason, message)

    def _active(self) -> list[RunEntry]:
        return [run for run in self._runs.of(self.ref) if not run.has_ended]

    def _has_run(self, name: str) -> bool:
        return any(run.name == name for run in self._runs.of(self.ref))

    def _describe_history(self, status: ScheduleStatus) -> None:
        contents = self.history.contents
        status.history_runs = len(contents.uids) or None
        status.artifacts = [contents.artifact] if contents.artifact else None
        if self.history.trouble:
            message = f"{self.history.trouble}. Runs that it lacks are kept until the platform team fixes the volume"
            conditions.put(status.conditions, "HistoryStored", "False", "VolumeUnwritable", message)
        elif status.history_runs or conditions.find(status.conditions, "HistoryStored"):
            conditions.put(status.conditions, "HistoryStored", "True", "Stored")

    async def _describe_results(self, status: ScheduleStatus, ended: list[RunEntry]) -> None:
        passed = [run.finished_at for run in ended if run.verdict == "Passed"]
        status.last_successful_time = max([status.last_successful_time or "", *passed]) or None
        newest = self._newest(ended)
        known = status.last_run
        if newest is None or (known and (newest.name == known.name or newest.finished_at < known.finished_at)):
            return
        run = await self._runs.read(newest)
        if run:
            status.last_run = last_run(run)

    def _newest(self, ended: list[RunEntry]) -> RunEntry | None:
        """The run that ended last, unless it is gone. Of two that ended in one second, the history says which."""
        if self.history.trouble:
            return ended[-1] if ended else None
        latest = {row["run_uid"] for row in self.history.contents.latest}
        return next((run for run in ended if run.uid in latest), None)

    async def _advance(self, this: _Pass) -> None:
        spec = this.spec
        status = this.status
        problems = schedule.timing_problems(spec)
        if problems:
            raise _StalledError(next(iter(problems)), ".\n".join(problems.values()))
        wait = None
        if not spec.suspend:
            slots = Slots(spec.schedule, spec.time_zone)
            following = slots.after(this.now)
            status.next_schedule_time = timestamp(following) if following else None
            wait = await self._serve_slot(this, slots)
        wait = await self._serve_request(this, wait) or wait
        if wait:
            conditions.mark_ready(status.conditions, wait.reason, wait.message)
        elif spec.suspend:
            conditions.mark_ready(status.conditions, "Suspended", "spec.suspend is set, so no scheduled run starts")
        else:
            conditions.mark_ready(status.conditions, "Scheduled", f"Runs at {spec.schedule} in {spec.time_zone}")

    async def _serve_slot(self, this: _Pass, slots: Slots) -> _Wait | None:
        """Starts the latest slot that is due."""
        status = this.status
        served = status.last_schedule_time or this.body["metadata"]["creationTimestamp"]
        slot = slots.latest(datetime.fromisoformat(max(served, status.last_missed_time or "")), this.now)
        if slot is None:
            return None
        name = f"{self.ref.name}-{int(slot.timestamp()) // 60}"
        if not self._has_run(name):
            deadline = this.spec.starting_deadline_seconds
            is_late = deadline is not None and (this.now - slot).total_seconds() > deadline + GRACE_SECONDS
            # A slot that has cancelled a run was in time then, however long that run's clean-up takes.
            if is_late and slot != self._replacing:
                status.last_missed_time = timestamp(slot)
                message = f"No run could start within startingDeadlineSeconds ({deadline}) of {timestamp(slot)}"
                self._announce("MissedSlot", message, warning=True)
                return None
            wait = await self._start(this, name, f"the slot {timestamp(slot)}")
            if wait:
                is_replacing = wait is _WAIT_FOR_RUN and this.spec.concurrency_policy == "Replace"
                self._replacing = slot if is_replacing else None
                return wait
        status.last_schedule_time = timestamp(slot)
        return None

    async def _serve_request(self, this: _Pass, slot_wait: _Wait | None) -> _Wait | None:
        """Starts a run for each new value of the annotation. A slot that waits goes first."""
        status = this.status
        value = this.body["metadata"].get("annotations", {}).get(RUN_NOW_ANNOTATION)
        if value and len(value) > MAX_TOKEN:
            value = _digest(value)
        before = status.run_now or RunNow()
        if value == before.value:
            return None
        if value is None:
            status.run_now = RunNow(served=before.served)
            return None
        request = _digest(f"{self.ref.uid}/{before.served}/{value}")
        name = f"{self.ref.name}-m{request[:9]}"
        if not self._has_run(name):
            wait = slot_wait or await self._start(this, name, RUN_NOW_ANNOTATION)
            if wait:
                return wait
        status.run_now = RunNow(value=value, served=before.served + 1)
        return None

    def _is_busy(self) -> bool:
        """A run that ended during this pass counts too, so that the next one finds it in its baseline."""
        if self._active():
            return True
        return not self.history.trouble and not all(map(self.history.has, self._runs.of(self.ref)))

    async def _start(self, this: _Pass, name: str, cause: str) -> _Wait | None:
        policy = this.spec.concurrency_policy
        if policy != "Allow" and self._is_busy():
            if policy == "Replace":
                await self._cancel_active()
            return _WAIT_FOR_RUN
        try:
            await self._runs.create(self.ref, name, this.body["spec"]["runTemplate"]["spec"])
        except NoRoomError as error:
            message = (
                f"A run is due, but the namespace has reached the limit unfinishedRuns of {error.limit}; "
                "it starts when another run ends, or the platform team raises the limit"
            )
            return _Wait(WAITING_FOR_ROOM, message)
        except ApiError as error:
            if error.transient:
                raise
            if error.reason == "AlreadyExists":
                message = (
                    f"BenchmarkRun {name} exists, and this schedule did not make it; "
                    "delete it, or wait for the next scheduled time"
                )
                raise _StalledError("NameTaken", message, retry=True) from None
            message = f"The apiserver refused BenchmarkRun {name}: {error}"
            raise _StalledError("RunRefused", message, retry=True) from None
        self._announce("RunCreated", f"Created BenchmarkRun {name} for {cause}")
        return None

    async def _cancel_active(self) -> None:
        for run in self._active():
            if not run.cancelled:
                await self._runs.cancel(run)
                self._announce("RunReplaced", f"Cancelled BenchmarkRun {run.name}, to start the next")

    async def _prune(self, spec: ScheduleSpec, ended: list[RunEntry]) -> None:
        baseline = spec.run_template.spec.baseline
        newest_first = [run for run in reversed(ended) if not (baseline and baseline.run == run.name)]
        passed = [run for run in newest_first if run.verdict == "Passed"]
        others = [run for run in newest_first if run.verdict != "Passed"]
        for run in passed[spec.successful_runs_history_limit :] + others[spec.failed_runs_history_limit :]:
            if self.history.has(run):
                await self._runs.delete(run)
