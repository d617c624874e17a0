"""Runs the real Kueue's scheduler one cycle at a time.

Every cycle ends with a write to the gate, a Workload that is never admitted, and the webhook keeps that write
waiting. So the scheduler stands still while finishes and arrivals are stored, and no decision races with them.
"""

import asyncio
import time
from collections.abc import Callable

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.record import workloads
from kueuebench.record.objects import conditions
from kueuebench.replay import manifests, webhook
from kueuebench.replay.etcd import Etcd
from kueuebench.replay.jobs import Job
from kueuebench.replay.manifests import Manifests
from kueuebench.replay.pending import Offer, Pending
from kueuebench.replay.stepping import Cycle

DEADLINE_SECONDS = 25
"""For any one answer from Kueue, and for how long the gate is kept shut. It is within the webhook's timeout."""
KNOCK_SECONDS = 0.25


class LockStep:
    """The `Scheduler` of a `Stepper`. It answers the webhook, and listens to a watch of Workloads."""

    def __init__(self, store: Etcd, made: Manifests, begins_at: int) -> None:
        self._store = store
        self._manifests = made
        self._begins_at = begins_at
        self._pending = Pending(made)
        self._running: dict[str, Offer] = {}
        self._name_of: dict[Job, str] = {}
        self._spent: list[Json] = []
        """Those that the next write deletes."""
        self._second = 0
        self._news = asyncio.Event()
        self._gate: asyncio.Event | None = None
        self._shut_at = 0.0
        self._sentinel: str | None = None
        """Its name, until Kueue has written to it."""
        self._refusals: dict[str, str] = {}
        self._admissions: dict[str, Json] = {}
        self._evictions: set[str] = set()
        self._trials: dict[str, str | None] = {}

    async def review(self, workload: Json) -> Json:
        """Only admissions and preemptions are stored. So a Workload stays new, and each refusal is written again."""
        name = workload["metadata"]["name"]
        found = conditions(workload)
        reservation = found.get("QuotaReserved", {})
        is_reserved = reservation.get("status") == "True"
        self._news.set()
        if name == manifests.GATE:
            self._gate = asyncio.Event()
            self._shut_at = time.monotonic()
            await self._gate.wait()
        elif name == self._sentinel:
            self._sentinel = None
        elif name in self._running and found.get("Evicted", {}).get("reason") == "Preempted":
            self._evictions.add(name)
            return webhook.ALLOW
        elif reservation.get("reason") == "PendingEvaluation":
            pass
        elif name in self._trials:
            self._trials[name] = "" if is_reserved else reservation.get("message", "")
        elif name in self._pending.by_name:
            if is_reserved and self._pending.by_name[name].job:
                return self._in_virtual_time(found)
            self._refusals[name] = manifests.POD_SET.sub("", reservation.get("message", ""))
        return webhook.DISCARD

    def _in_virtual_time(self, found: dict[str, Json]) -> Json:
        """Kueue preempts the last to be admitted first. Pods are ready at once, so that no timeout is left running."""
        stamped = [each | {"lastTransitionTime": manifests.stamp(self._second)} for each in found.values()]
        return webhook.with_conditions([*stamped, manifests.condition("PodsReady", self._second)])

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        """An admission counts once it is stored, since Kueue writes it beside the cycle and not in it."""
        name = obj["metadata"]["name"]
        if name in self._pending.by_name and "admission" in obj.get("status", {}):
            self._admissions[name] = obj
            self._news.set()

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        return

    async def _until(self, is_done: Callable[[], bool], what: str) -> None:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                while not is_done():
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            raise UserError(f"the sandbox's Kueue did not {what} in {DEADLINE_SECONDS} s") from None

    async def _write(self, ending: list[Json], new: list[Json]) -> None:
        """Returns when Kueue has read all of it."""
        sentinel = self._manifests.sentinel()
        self._sentinel = sentinel["metadata"]["name"]
        spent, self._spent = self._spent, [*ending, sentinel]
        for workload in [*map(manifests.finished, ending), *new, sentinel]:
            await self._store.put(workload)
        for workload in spent:
            await self._store.delete(workload)
        await self._until(lambda: self._sentinel is None, "read the Workloads")

    async def connect(self) -> None:
        """The apiserver takes a moment to learn of a webhook, and until then stores the sentinel's status."""
        for _ in range(round(DEADLINE_SECONDS / KNOCK_SECONDS)):
            try:
                await asyncio.wait_for(self._write([], []), KNOCK_SECONDS)
            except TimeoutError:
                continue
            return
        raise UserError(f"the sandbox's apiserver did not call the replay's webhook in {DEADLINE_SECONDS} s")

    async def try_out(self, workload: Json) -> str:
        """Before `start`: what Kueue says of a Workload in empty queues. Nothing, if it would admit it."""
        name = workload["metadata"]["name"]
        self._trials[name] = None
        await self._write([], [workload])
        await self._until(lambda: self._trials[name] is not None, "look at a Workload")
        message = self._trials.pop(name)
        await self._write([workload], [])
        return message or ""

    async def start(self) -> None:
        await self._write([], [self._manifests.gate()])
        await self._until(lambda: self._gate is not None, "stop at the gate")

    def release(self, job: Job) -> None:
        self._pending.withdrawn.append(self._running.pop(self._name_of.pop(job)))

    async def cycle(self, offers: list[Job], now: int) -> Cycle:
        new = self._pending.become(offers)
        ending, self._pending.withdrawn = self._pending.withdrawn, []
        if new or ending:
            await self._write([offer.workload for offer in ending], [offer.workload for offer in new])
        self._second = manifests.next_second(self._second, now - self._begins_at)
        heads = len(self._pending.cluster_queues)
        cycle = Cycle(may_vary=self._pending.is_exposed_to_timer)
        self._open_gate()
        await self._until(
            lambda: self._gate is not None and len(self._refusals) + len(self._admissions) >= heads, "end its cycle"
        )
        self._fill_in(cycle)
        return cycle

    def _open_gate(self) -> None:
        assert self._gate
        if time.monotonic() - self._shut_at > DEADLINE_SECONDS:
            raise UserError(f"the replay was suspended for over {DEADLINE_SECONDS} s, and Kueue went on without it")
        self._gate.set()
        self._gate = None

    def _fill_in(self, cycle: Cycle) -> None:
        """In the order of arrival, and not in that of Kueue's writes."""
        victims = [self._running[name].job for name in self._evictions]
        cycle.preempted = sorted(filter(None, victims), key=lambda job: job.index)
        for name, message in sorted(self._refusals.items()):
            offer = self._pending.by_name[name]
            cycle.refused |= self._pending.passed_over(offer) | self._pending.refused(offer, message)
        for name, workload in sorted(self._admissions.items()):
            offer = self._pending.by_name[name]
            assert offer.job
            cycle.refused |= self._pending.passed_over(offer)
            cycle.admitted[offer.job] = workloads.usage(workload)
            self._pending.remove(offer)
            self._running[name] = offer
            self._name_of[offer.job] = name
        self._refusals, self._admissions, self._evictions = {}, {}, set()
