"""Looks at a failed step's objects and queues while they are still there."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from kueuebench.api import units
from kueuebench.api.evidence import Observation
from kueuebench.api.log import SECOND
from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.plan import Step
from kueuebench.api.quota import Ledger
from kueuebench.api.record import RunRecord
from kueuebench.api.resources import WORKLOADS
from kueuebench.diagnose import observing
from kueuebench.engine.preflight import dry_run
from kueuebench.engine.preflight.snapshot import read_policy
from kueuebench.kube.client import Client, path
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

    def __init__(self, operator: Client, runner: Client, record: RunRecord, last_seen: LastSeen) -> None:
        self.seen: list[Observation] = []
        self._operator = operator
        self._runner = runner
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

    async def _items(self, url: str, params: dict[str, str] | None = None) -> AsyncIterator[Json]:
        pages = 0
        async for page in self._runner.pages(url, params):
            for item in page["items"]:
                yield item
            pages += 1
            if pages == MAX_PAGES and page["metadata"].get("continue"):
                self.note("Gap", "TooMany", message=f"only the first {url.rpartition('/')[2]} were looked at")
                return

    async def _group(self, url: str, see: Callable[[Json], list[Observation]], *, labelled: bool = False) -> None:
        params = {"labelSelector": f"{RUN_LABEL}={self._record.uid}"} if labelled else None
        found = [seen async for obj in self._items(url, params) for seen in see(obj)]
        self.seen += observing.grouped(found)

    def progress(self) -> None:
        ending = self._record.ending
        if ending:
            self.note("Ending", ending.phase, reason=ending.reason, message=ending.message[: 2 * MAX_MESSAGE])
        jobs = self._jobs.values()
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
        if resource != WORKLOADS:
            await self._group(resource.path(self._namespace, self._kueue.version), see, labelled=True)

    async def workloads(self) -> None:
        own = {job.workload.uid for job in self._jobs.values() if job.workload}

        def see(obj: Json) -> list[Observation]:
            return [observing.workload(self._index, obj)] if obj["metadata"]["uid"] in own else []

        await self._group(self._kueue.path("workloads", self._namespace), see)

    async def pods(self) -> None:
        def see(obj: Json) -> list[Observation]:
            job = self._step.kind.job_of(obj["metadata"])
            return [observing.pod(self._index, obj)] if job and job["name"] in self._jobs else []

        await self._group(path("v1", "pods", self._namespace), see, labelled=True)

    async def events(self) -> None:
        prefix = f"{run_prefix(self._record.uid)}-{self._index}-"

        def see(obj: Json) -> list[Observation]:
            return [observing.event(self._index, obj)] if prefix in obj["involvedObject"].get("name", "") else []

        await self._group(path("v1", "events", self._namespace), see)

    async def queues(self) -> None:
        for name in sorted(self._step.local_queues)[: observing.MAX_GROUPS]:
            found = await self._runner.get(self._kueue.path("localqueues", self._namespace, name))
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
        try:
            await dry_run.send(self._runner, self._kueue, self._namespace, owner, self._step, self._step.batches[0])
        except ApiError as error:
            self.note("Webhook", "Failed" if error.transient else "Refused", message=str(error)[:MAX_MESSAGE])
        else:
            self.note("Webhook", "Answered")
