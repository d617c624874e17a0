"""Looks at a failed step's objects and queues while they are still there."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from kueuebench.api import units
from kueuebench.api.evidence import Observation
from kueuebench.api.log import SECOND
from kueuebench.api.names import RUN_LABEL, Json, queue_name, queue_namespace, run_prefix, runner_user
from kueuebench.api.plan import Step
from kueuebench.api.quota import Ledger
from kueuebench.api.record import RunRecord
from kueuebench.api.resources import EVENTS, PODS, WORKLOADS, Resource
from kueuebench.diagnose import observing
from kueuebench.engine.preflight import abroad, dry_run
from kueuebench.engine.preflight.snapshot import read_policy
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.record.state import MAX_MESSAGE, JobState
from kueuebench.scenarios.manifests import Owner

MAX_PAGES = 10


@dataclass(frozen=True)
class LastSeen:
    """What the recorder knew when a step ended."""

    step: Step
    jobs: dict[str, JobState]
    last_progress: int


class StepWitness:
    """Each public method looks at one thing, and adds what it sees to `seen`."""

    def __init__(self, operator: Client, record: RunRecord, last_seen: LastSeen) -> None:
        self.seen: list[Observation] = []
        self._operator = operator
        namespaces = last_seen.step.namespaces(record.namespace)
        self._runners = {name: operator.acting_as(runner_user(name)) for name in namespaces}
        self._record = record
        self._kueue = Kueue(record.environment.kueue_api_version or "")
        self._namespace = record.namespace
        self._step = last_seen.step
        self._index = last_seen.step.index
        self._jobs = last_seen.jobs
        self._last_progress = last_seen.last_progress

    def note(self, kind: str, state: str | None, count: int = 1, **more: object) -> None:
        fields = {"step": self._index, "kind": kind, "state": state, "count": count}
        self.seen.append(Observation.model_validate(fields | more))

    async def _items(self, namespace: str, resource: Resource, params: dict[str, str] | None) -> AsyncIterator[Json]:
        pages = 0
        async for page in self._runners[namespace].pages(resource.path(namespace, self._kueue.version), params):
            for item in page["items"]:
                yield item
            pages += 1
            if pages == MAX_PAGES and page["metadata"].get("continue"):
                self.note("Gap", "TooMany", message=f"only the first {resource.plural} were looked at")
                return

    async def _group(
        self, resource: Resource, see: Callable[[Json], list[Observation]], *, labelled: bool = False
    ) -> None:
        params = {"labelSelector": f"{RUN_LABEL}={self._record.uid}"} if labelled else None
        found = [
            seen for name in self._runners async for obj in self._items(name, resource, params) for seen in see(obj)
        ]
        self.seen += observing.grouped(found)

    def progress(self) -> None:
        ending = self._record.ending
        if ending:
            self.note("Ending", ending.phase, reason=ending.reason, message=ending.message[: 2 * MAX_MESSAGE])
        jobs = [job for job in self._jobs.values() if job.job_class not in self._step.unmeasured]
        self.note("Progress", "Unfinished", sum(not job.ended for job in jobs))
        self.note("Progress", "Running", sum(job.is_at_work(has_pods=self._step.has_pods) for job in jobs))
        attempt = self._record.attempts[-1]
        if attempt.started_at and attempt.ended_at:
            idle = attempt.ended_at - max(attempt.started_at, self._last_progress)
            self.note("Progress", "IdleSeconds", max(0, idle) // SECOND)

    async def jobs(self) -> None:
        def see(obj: Json) -> list[Observation]:
            state = self._jobs.get(obj["metadata"]["name"])
            if state is None:
                return []
            seen = observing.job(self._index, obj, state)
            lost = observing.lost_pods(self._index, state) if seen.state == "Failed" else ()
            return [seen, *lost]

        resource = self._step.kind.resource
        if resource not in (WORKLOADS, PODS):
            await self._group(resource, see, labelled=True)

    async def workloads(self) -> None:
        """The background is meant to wait, so it is no cause of anything."""
        background = self._step.unmeasured
        own = {job.workload.uid for job in self._jobs.values() if job.workload and job.job_class not in background}

        def see(obj: Json) -> list[Observation]:
            return [observing.workload(self._index, obj)] if obj["metadata"]["uid"] in own else []

        await self._group(WORKLOADS, see)

    async def pods(self) -> None:
        def see(obj: Json) -> list[Observation]:
            kind, metadata = self._step.kind, obj["metadata"]
            name = kind.name_of_job(metadata) if kind.resource == PODS else (kind.job_of(metadata) or {}).get("name")
            # One that waits at Kueue's gate is told of by its Workload.
            is_queued = kind.resource == PODS and kind.is_held(obj)
            return [observing.pod(self._index, obj)] if name in self._jobs and not is_queued else []

        await self._group(PODS, see, labelled=True)

    async def events(self) -> None:
        prefix = f"{run_prefix(self._record.uid)}-{self._index}-"

        def see(obj: Json) -> list[Observation]:
            return [observing.event(self._index, obj)] if prefix in obj["involvedObject"].get("name", "") else []

        await self._group(EVENTS, see)

    async def queues(self) -> None:
        for name in sorted(self._step.local_queues)[: observing.MAX_GROUPS]:
            namespace = queue_namespace(name) or self._namespace
            found = await self._runners[namespace].get(self._kueue.path("localqueues", namespace, queue_name(name)))
            self.seen.append(observing.local_queue(self._index, name, found))

    async def queueing(self) -> None:
        """Which of the jobs that wait in a StrictFIFO queue would fit in the quota that is free."""
        waiting = Counter(
            (job.cluster_queue, job.job_class)
            for job in self._jobs.values()
            if job.cluster_queue and job.workload and not (job.ended or job.workload.reserved)
        )
        if not waiting:
            return
        policy = await read_policy(self._operator, self._kueue)
        strict = {name for name, queue in policy.cluster_queues.items() if queue.strategy == "StrictFIFO"}
        if not any(queue in strict for queue, _ in waiting):
            return
        ledger = Ledger(policy)
        for queue in await self._operator.items(self._kueue.path("clusterqueues")):
            for flavor in queue.get("status", {}).get("flavorsReservation") or ():
                used = [
                    (flavor["name"], entry["name"], units.stored_amount(entry["name"], entry.get("total", 0)))
                    for entry in flavor["resources"]
                ]
                ledger.add(queue["metadata"]["name"], used)
        for (name, job_class), count in waiting.most_common(observing.MAX_GROUPS):
            if name in strict:
                fits = ledger.room(name, self._step.shapes[job_class]).slots() > 0
                message = f"waiting Jobs of the class {job_class}, against the free quota of a StrictFIFO queue"
                self.note("Queueing", "Fits" if fits else "DoesNotFit", count, message=message, names=[name])

    async def webhook(self) -> None:
        owner = Owner(self._record.name, self._record.uid)
        step = self._step
        templates = await abroad.confirm(self._operator, self._namespace, step)
        try:
            await dry_run.send(self._operator, self._kueue, self._namespace, owner, step, step.batches[0], templates)
        except ApiError as error:
            self.note("Webhook", "Failed" if error.transient else "Refused", message=str(error)[:MAX_MESSAGE])
        else:
            self.note("Webhook", "Answered")
