"""One BenchmarkSchedule, brought up to date: history, then a new run, then status, and only then pruning.

That order makes a kill harmless. A run is named by what asked for it, so one that status does not know yet is found
and not made again; and it is deleted only after both status and the history know it.
"""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kueuebench.api import conditions, loading, schedule
from kueuebench.api.conditions import timestamp
from kueuebench.api.errors import UserError
from kueuebench.api.names import (
    API_VERSION,
    REPLACED_ANNOTATION,
    RUN_NOW_ANNOTATION,
    RUNS,
    SCHEDULE_LABEL,
    SCHEDULES,
    Json,
)
from kueuebench.api.schedule import ActiveRun, RunNow, ScheduleRef, ScheduleSpec, ScheduleStatus
from kueuebench.controller.events import Events
from kueuebench.controller.schedules.run_index import RunEntry, RunIndex
from kueuebench.controller.schedules.schedule_history import ScheduleHistory, last_run
from kueuebench.controller.schedules.slots import Slots
from kueuebench.controller.status import MIN_INTERVAL_SECONDS, stamped, write_status
from kueuebench.engine.services import Services
from kueuebench.kube.client import MERGE_PATCH, path
from kueuebench.kube.errors import ApiError

MAX_ACTIVE_LISTED = 50
MAX_TOKEN = 128
RETRY = timedelta(seconds=10)
# Our own pause between two passes must not make a slot late.
GRACE_SECONDS = MIN_INTERVAL_SECONDS + 1


class _StalledError(Exception):
    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry = retry


@dataclass(frozen=True)
class _Pass:
    """What one pass works on."""

    body: Json
    spec: ScheduleSpec
    status: ScheduleStatus
    now: datetime


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class Schedule:
    def __init__(self, services: Services, events: Events, census: RunIndex, metadata: Json) -> None:
        self.namespace: str = metadata["namespace"]
        self.owner = ScheduleRef(metadata["name"], metadata["uid"])
        self.chronicle = ScheduleHistory(services, self.namespace, self.owner)
        self.status: ScheduleStatus | None = None
        """As last written."""
        self.is_suspended = False
        self._client = services.client
        self._events = events
        self._census = census
        self._replacing: datetime | None = None

    def _announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        about = {"namespace": self.namespace, **self.owner._asdict()}
        self._events.post(schedule.KIND, about, reason, message, warning)

    def _runs(self) -> list[RunEntry]:
        return self._census.of_schedule((self.namespace, self.owner.uid))

    def _active(self) -> list[RunEntry]:
        return [run for run in self._runs() if not run.has_ended]

    def _has(self, name: str) -> bool:
        return any(run.name == name for run in self._runs())

    async def reconcile(self) -> datetime | None:
        """When it is next due, if nothing changes before."""
        body = await self._client.get(path(API_VERSION, SCHEDULES, self.namespace, self.owner.name))
        if body is None or body["metadata"]["uid"] != self.owner.uid or "deletionTimestamp" in body["metadata"]:
            return None
        status = ScheduleStatus.model_validate(body.get("status", {}))
        ended = sorted((run for run in self._runs() if run.has_ended), key=lambda run: run.finished_at)
        await self._record(status, ended)
        spec, retry = None, self.chronicle.trouble is not None
        status.next_schedule_time = None
        try:
            spec = self._parse(body)
            await self._advance(_Pass(body, spec, status, datetime.now(UTC)))
        except _StalledError as error:
            retry |= error.retry
            stalled = conditions.find(status.conditions, "Stalled")
            if stalled is None or stalled.reason != error.reason:
                self._announce(error.reason, str(error), warning=True)
            conditions.mark_stalled(status.conditions, error.reason, str(error))
        status.active = [ActiveRun(name=run.name, uid=run.uid) for run in self._active()[:MAX_ACTIVE_LISTED]] or None
        if (wire := stamped(status.wire(), body["metadata"]["generation"])) != body.get("status"):
            await write_status(self._client, SCHEDULES, body["metadata"], wire)
        self.status, self.is_suspended = status, bool(body["spec"].get("suspend"))
        if spec:
            await self._prune(spec, ended)
        following = datetime.fromisoformat(status.next_schedule_time) if status.next_schedule_time else None
        again = datetime.now(UTC) + RETRY
        return min(following or again, again) if retry else following

    @staticmethod
    def _parse(body: Json) -> ScheduleSpec:
        try:
            return loading.validate(ScheduleSpec, body["spec"], "spec")
        except UserError as error:
            raise _StalledError("InvalidSpec", str(error)) from None

    async def _record(self, status: ScheduleStatus, ended: list[RunEntry]) -> None:
        chronicle = self.chronicle
        await chronicle.record(ended)
        status.history_runs = len(chronicle.contents.uids) or None
        status.artifacts = [chronicle.contents.artifact] if chronicle.contents.artifact else None
        if chronicle.trouble:
            message = f"{chronicle.trouble}. Runs that it lacks are kept until the platform team mends the volume"
            conditions.put(status.conditions, "HistoryStored", "False", "VolumeUnwritable", message)
        elif status.history_runs or conditions.find(status.conditions, "HistoryStored"):
            conditions.put(status.conditions, "HistoryStored", "True", "Stored")
        passed = [run.finished_at for run in ended if run.verdict == "Passed"]
        status.last_successful_time = max([status.last_successful_time or "", *passed]) or None
        known, latest = status.last_run, chronicle.contents.latest
        if not chronicle.trouble:
            ended = [run for run in ended if latest and run.uid == latest[0]["run_uid"]]
        if ended and (known is None or (ended[-1].finished_at >= known.finished_at and ended[-1].name != known.name)):
            status.last_run = last_run(run) if (run := await chronicle.live(ended[-1])) else known

    async def _advance(self, this: _Pass) -> None:
        spec, status = this.spec, this.status
        if problems := schedule.timing_problems(spec):
            raise _StalledError(next(iter(problems)), ".\n".join(problems.values()))
        slots, waits = Slots(spec.schedule, spec.time_zone), False
        if not spec.suspend:
            following = slots.after(this.now)
            status.next_schedule_time = timestamp(following) if following else None
            waits = await self._serve_slot(this, slots)
        waits = await self._serve_request(this, behind=waits) or waits
        if waits:
            conditions.mark_ready(
                status.conditions, "WaitingForRun", "A run is due, and starts when no other is active"
            )
        elif spec.suspend:
            conditions.mark_ready(status.conditions, "Suspended", "spec.suspend is set, so the clock starts no run")
        else:
            conditions.mark_ready(status.conditions, "Scheduled", f"Runs at {spec.schedule} in {spec.time_zone}")

    async def _serve_slot(self, this: _Pass, slots: Slots) -> bool:
        """Starts the latest slot that is due. Tells whether one has to wait."""
        status, deadline = this.status, this.spec.starting_deadline_seconds
        served = status.last_schedule_time or this.body["metadata"]["creationTimestamp"]
        slot = slots.latest(datetime.fromisoformat(max(served, status.last_missed_time or "")), this.now)
        if slot is None:
            return False
        name = f"{self.owner.name}-{int(slot.timestamp()) // 60}"
        if not self._has(name):
            is_late = deadline is not None and (this.now - slot).total_seconds() > deadline + GRACE_SECONDS
            # A slot that has cancelled a run was in time then, however long that run's clean-up takes.
            if is_late and slot != self._replacing:
                status.last_missed_time = timestamp(slot)
                message = f"No run could start within startingDeadlineSeconds ({deadline}) of {timestamp(slot)}"
                self._announce("MissedSlot", message, warning=True)
                return False
            if not await self._start(this, name, f"the slot {timestamp(slot)}"):
                self._replacing = slot if this.spec.concurrency_policy == "Replace" else None
                return True
        status.last_schedule_time = timestamp(slot)
        return False

    async def _serve_request(self, this: _Pass, *, behind: bool) -> bool:
        """Starts a run for each new value of the annotation. Tells whether one has to wait."""
        status = this.status
        value = this.body["metadata"].get("annotations", {}).get(RUN_NOW_ANNOTATION)
        value = _digest(value) if value and len(value) > MAX_TOKEN else value
        before = status.run_now or RunNow()
        if value == before.value:
            return False
        if value is None:
            status.run_now = RunNow(served=before.served)
            return False
        name = f"{self.owner.name}-m{_digest(f'{self.owner.uid}/{before.served}/{value}')[:9]}"
        if not self._has(name) and (behind or not await self._start(this, name, RUN_NOW_ANNOTATION)):
            return True
        status.run_now = RunNow(value=value, served=before.served + 1)
        return False

    async def _start(self, this: _Pass, name: str, cause: str) -> bool:
        """False if it has to wait for an active run to end."""
        policy = this.spec.concurrency_policy
        # A run that ended during this pass counts as active, so that the next one finds it in its baseline.
        unrecorded = [] if self.chronicle.trouble else self._runs()
        busy = self._active() or [run for run in unrecorded if run.uid not in self.chronicle.contents.uids]
        if busy and policy != "Allow":
            for run in self._active() if policy == "Replace" else []:
                await self._cancel(run)
            return False
        # None of the schedule's labels or annotations: Argo CD and Flux would take the run for their own, and prune it.
        owner = {"apiVersion": API_VERSION, "kind": schedule.KIND, "controller": True, **self.owner._asdict()}
        manifest = {
            "apiVersion": API_VERSION,
            "kind": "BenchmarkRun",
            "metadata": {"name": name, "labels": {SCHEDULE_LABEL: self.owner.name}, "ownerReferences": [owner]},
            "spec": this.body["spec"]["runTemplate"]["spec"],
        }
        try:
            created = await self._client.create(
                path(API_VERSION, RUNS, self.namespace),
                manifest,
                is_ours=lambda existing: schedule.maker(existing["metadata"]) == self.owner,
            )
        except ApiError as error:
            if error.transient:
                raise
            if error.status == 409 and "already exists" in str(error):
                message = (
                    f"BenchmarkRun {name} exists, and this schedule did not make it; delete it, or await the next slot"
                )
                raise _StalledError("NameTaken", message, retry=True) from None
            raise _StalledError(
                "RunRefused", f"The apiserver refused BenchmarkRun {name}: {error}", retry=True
            ) from None
        self._census.created(created)
        self._announce("RunCreated", f"Created BenchmarkRun {name} for {cause}")
        return True

    async def _cancel(self, run: RunEntry) -> None:
        """Deleting it, as a CronJob would, would lose what it has measured."""
        if run.cancelled:
            return
        patch = {"metadata": {"uid": run.uid, "annotations": {REPLACED_ANNOTATION: "true"}}}
        try:
            await self._client.raw(
                "PATCH", path(API_VERSION, RUNS, run.namespace, run.name), patch, content_type=MERGE_PATCH
            )
        except ApiError:
            if await self.chronicle.live(run):
                raise
        self._announce("RunReplaced", f"Cancelled BenchmarkRun {run.name}, to start the next")

    async def _prune(self, spec: ScheduleSpec, ended: list[RunEntry]) -> None:
        baseline = spec.run_template.spec.baseline
        ended = [run for run in ended if not (baseline and baseline.run == run.name)]
        for passed, limit in ((True, spec.successful_runs_history_limit), (False, spec.failed_runs_history_limit)):
            newest_first = [run for run in reversed(ended) if (run.verdict == "Passed") == passed]
            for run in newest_first[limit:]:
                if run.uid in self.chronicle.contents.uids:
                    await self._client.delete(path(API_VERSION, RUNS, run.namespace, run.name), run.uid)
