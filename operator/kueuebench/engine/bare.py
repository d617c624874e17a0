"""Does for bare Workloads what controllers do for Jobs: ends them, and gives up their quota on eviction."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from kueuebench.api.conditions import timestamp
from kueuebench.api.log import SECOND
from kueuebench.api.names import Json
from kueuebench.api.plan import Step
from kueuebench.engine.pool import IN_FLIGHT
from kueuebench.kube import clock
from kueuebench.kube.client import MERGE_PATCH, Client
from kueuebench.kube.errors import ApiError
from kueuebench.record.objects import conditions, is_true
from kueuebench.record.state import JobState


@dataclass(slots=True)
class _Held:
    """A Workload that holds quota, as last seen."""

    version: str = ""
    conditions: bytes = b""
    evicted_at: int | None = None
    ends_at: int | None = None
    needs_ready: bool = False
    timer: asyncio.TimerHandle | None = None
    writing: bool = False
    written_over: str = ""
    """The version that our last write was based on. The watch brings the next."""


def _condition(kind: str, status: str, reason: str) -> Json:
    return {
        kind: {
            "type": kind,
            "status": status,
            "reason": reason,
            "message": "Set by kueuebench",
            "lastTransitionTime": timestamp(),
        }
    }


def _acknowledged(found: dict[str, Json]) -> Json:
    """All in one write: Kueue cannot take a reservation without an admission."""
    reason = found["Evicted"]["reason"]
    found |= _condition("QuotaReserved", "False", "Pending") | _condition("Admitted", "False", "NoReservation")
    found |= _condition("Requeued", str(reason in ("Preempted", "NodeFailures")), reason)
    if "PodsReady" in found:
        found |= _condition("PodsReady", "False", "WaitForStart")
    return {"admission": None, "conditions": list(found.values())}


class BareDriver:
    def __init__(
        self, runner: Client, url: str, step: Step, on_reaction: Callable[[int], None], *, pods_ready: bool
    ) -> None:
        self.error: ApiError | None = None
        self._runner = runner
        self._url = url
        self._step = step
        self._on_reaction = on_reaction
        self._pods_ready = pods_ready
        self._held: dict[str, _Held] = {}
        self._writes: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(IN_FLIGHT * 2)

    def changed(self, job: JobState, workload: Json, gone: bool) -> None:
        found = conditions(workload)
        if gone or is_true(found, "Finished") or not is_true(found, "QuotaReserved"):
            if (released := self._held.pop(job.name, None)) and released.timer:
                released.timer.cancel()
            return
        held, now = self._held.setdefault(job.name, _Held()), clock.now()
        held.version, held.conditions = workload["metadata"]["resourceVersion"], orjson.dumps(found)
        held.evicted_at = (held.evicted_at or now) if is_true(found, "Evicted") else None
        if is_true(found, "Admitted"):
            held.needs_ready = self._pods_ready and not is_true(found, "PodsReady")
            held.ends_at = held.ends_at or now + self._step.shapes[job.job_class].duration_milliseconds * 1000
        self._decide(job.name)

    def _decide(self, name: str) -> None:
        held = self._held.get(name)
        if held is None or held.writing or held.written_over == held.version:
            return
        if held.timer:
            held.timer.cancel()
        if held.evicted_at or held.needs_ready or (held.ends_at and held.ends_at <= clock.now()):
            held.writing = True
            task = asyncio.create_task(self._write(name, held))
            self._writes.add(task)
            task.add_done_callback(self._writes.discard)
        elif held.ends_at:
            held.timer = asyncio.get_running_loop().call_later(
                (held.ends_at - clock.now()) / SECOND, self._decide, name
            )

    async def _write(self, name: str, held: _Held) -> None:
        async with self._slots:
            found, due = orjson.loads(held.conditions), held.evicted_at
            if held.evicted_at:
                status = _acknowledged(found)
            elif held.ends_at and held.ends_at <= clock.now():
                status, due = (
                    {"conditions": list((found | _condition("Finished", "True", "Succeeded")).values())},
                    held.ends_at,
                )
            elif held.needs_ready:
                status = {"conditions": list((found | _condition("PodsReady", "True", "Started")).values())}
            else:  # a late write of Kueue's took the eviction back while we waited
                held.writing = False
                return self._decide(name)
            # With the version, a finish cannot land on a Workload that was just evicted.
            held.written_over = held.version
            patch = {"metadata": {"resourceVersion": held.version}, "status": status}
            try:
                await self._runner.raw("PATCH", f"{self._url}/{name}/status", patch, content_type=MERGE_PATCH)
                if due:
                    self._on_reaction(clock.now() - due)
            except ApiError as error:
                if error.status not in (404, 409):
                    self.error = error
        held.writing = False
        return self._decide(name)

    async def stop(self) -> None:
        for held in self._held.values():
            if held.timer:
                held.timer.cancel()
        self._held.clear()
        for task in self._writes:
            task.cancel()
        await asyncio.gather(*self._writes, return_exceptions=True)
