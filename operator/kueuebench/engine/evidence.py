"""What a failed step leaves for a diagnosis, gathered before teardown."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from pathlib import Path

from kueuebench.api import units
from kueuebench.api.evidence import EVIDENCE, Evidence, Observation
from kueuebench.api.log import SECOND
from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.plan import Step
from kueuebench.api.quota import Ledger
from kueuebench.diagnose import observing
from kueuebench.diagnose.logs import lines, tenancy
from kueuebench.engine.services import Bench
from kueuebench.engine.survey import read_policy
from kueuebench.kube import clock
from kueuebench.kube.client import NETWORK_ERRORS, path
from kueuebench.kube.errors import ApiError
from kueuebench.record import objects
from kueuebench.record.state import MAX_MESSAGE
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.manifests import Manifests, Owner

# A webhook that hangs is given up on after 10 s. All else is asked at the same time, and answers at once.
DEADLINE_SECONDS = 12
MAX_PAGES = 10
MAX_STEPS = 10
LOG_BYTES = 2 << 20
LOG_LINES = 60
logger = logging.getLogger(__name__)


def _tail(file: Path) -> bytes:
    with file.open("rb") as log:
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
        # A part of a line may have lost the name that would exclude it.
        return log.read(LOG_BYTES).partition(b"\n")[2] if start else log.read(LOG_BYTES)


class _Witness:
    """Each public method looks at one thing, and adds what it sees to `seen`."""

    def __init__(self, bench: Bench, step: Step, tracker: Tracker) -> None:
        self.seen: list[Observation] = []
        self._bench, self._step, self._tracker = bench, step, tracker
        self._namespace, self._index = bench.record.namespace, step.index
        self._runner = bench.runner.retrying_for(0)
        self._operator = bench.services.client.retrying_for(0)

    def note(self, kind: str, state: str | None, count: int = 1, **more: object) -> None:
        self.seen.append(
            Observation.model_validate({"step": self._index, "kind": kind, "state": state, "count": count} | more)
        )

    async def _items(self, url: str, params: dict[str, str] | None = None) -> AsyncIterator[Json]:
        pages = 0
        async for page in self._runner.pages(url, params):
            for item in page["items"]:
                yield item
            if (pages := pages + 1) == MAX_PAGES and page["metadata"].get("continue"):
                self.note("Gap", "TooMany", message=f"only the first {url.rpartition('/')[2]} were looked at")
                return

    async def _group(self, url: str, see: Callable[[Json], list[Observation]], *, labelled: bool = False) -> None:
        params = {"labelSelector": f"{RUN_LABEL}={self._bench.record.uid}"} if labelled else None
        found = [seen async for obj in self._items(url, params) for seen in see(obj)]
        self.seen += observing.grouped(found)

    def progress(self) -> None:
        tracker, ending = self._tracker, self._bench.record.ending
        if ending:
            self.note("Ending", ending.phase, reason=ending.reason, message=ending.message[: 2 * MAX_MESSAGE])
        unfinished = [job for job in tracker.jobs.values() if not job.ended]
        running = sum(
            bool(job.running_pods or (self._step.bare and job.workload and job.workload.admitted)) for job in unfinished
        )
        ended_at = self._bench.record.attempts[-1].ended_at or clock.now()
        self.note("Progress", "Unfinished", len(unfinished))
        self.note("Progress", "Running", running)
        if tracker.last_progress:
            self.note("Progress", "IdleSeconds", max(0, ended_at - tracker.last_progress) // SECOND)
        for state, count in zip(("Holding", "Waiting"), self._bench.outlook.count(), strict=True):
            self.note("Neighbours", state, count)

    async def jobs(self) -> None:
        def see(obj: Json) -> list[Observation]:
            if not (state := self._tracker.jobs.get(obj["metadata"]["name"])):
                return []
            seen = observing.job(self._index, obj, state)
            return [seen, *(observing.lost_pods(self._index, state) if seen.state == "Failed" else ())]

        await self._group(path("batch/v1", "jobs", self._namespace), see, labelled=True)

    async def workloads(self) -> None:
        own = self._tracker.job_of_workload
        await self._group(
            self._bench.kueue.path("workloads", self._namespace),
            lambda obj: [observing.workload(self._index, obj)] if obj["metadata"]["uid"] in own else [],
        )

    async def pods(self) -> None:
        def see(obj: Json) -> list[Observation]:
            job = objects.owner(obj, "Job")
            return [observing.pod(self._index, obj)] if job and job["name"] in self._tracker.jobs else []

        await self._group(path("v1", "pods", self._namespace), see, labelled=True)

    async def events(self) -> None:
        prefix = f"{run_prefix(self._bench.record.uid)}-{self._index}-"
        await self._group(
            path("v1", "events", self._namespace),
            lambda obj: [observing.event(self._index, obj)] if prefix in obj["involvedObject"].get("name", "") else [],
        )

    async def queues(self) -> None:
        for name in sorted(self._step.local_queues)[: observing.MAX_GROUPS]:
            found = await self._runner.get(f"{self._bench.kueue.path('localqueues', self._namespace)}/{name}")
            self.seen.append(observing.local_queue(self._index, name, found))

    async def queueing(self) -> None:
        """Which of the Jobs that wait in a StrictFIFO queue would fit in the quota that is free. Queues are policy."""
        waiting = Counter(
            (job.cluster_queue, job.job_class)
            for job in self._tracker.jobs.values()
            if job.cluster_queue and job.workload and not (job.ended or job.workload.reserved)
        )
        if not waiting:
            return
        policy, _ = await read_policy(self._operator, self._bench.kueue)
        strict = {name for name, queue in policy.cluster_queues.items() if queue.strategy == "StrictFIFO"}
        if not any(queue in strict for queue, _ in waiting):
            return
        ledger = Ledger(policy)
        for queue in await self._operator.items(self._bench.kueue.path("clusterqueues")):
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
        """A dry run of one of the step's Jobs. It passes through Kueue's webhook, and stores nothing."""
        record, batch, kueue = self._bench.record, self._step.batches[0], self._bench.kueue
        manifests = Manifests(Owner(record.name, record.uid), self._step, attempt=0, keep_seconds=0)
        name = f"{manifests.prefix}-trial"
        if self._step.bare:
            url, shape = kueue.path("workloads", self._namespace), self._step.shapes[batch.job_class]
            obj = kueue.workload(manifests.metadata(name), batch.queue or "", shape, manifests.template(name, batch))
        else:
            url, obj = path("batch/v1", "jobs", self._namespace), manifests.job(name, batch)
        try:
            await self._runner.raw("POST", url, obj, params={"dryRun": "All"})
        except ApiError as error:
            self.note("Webhook", "Failed" if error.transient else "Refused", message=str(error)[:MAX_MESSAGE])
        else:
            self.note("Webhook", "Answered")

    async def kueue(self) -> None:
        scrape = await self._bench.services.telemetry.scrape("kueue", clock.now())
        self.note("Kueue", "Unreachable" if scrape.error else "Answered", message=scrape.error or None)

    async def kueue_log(self) -> None:
        services, record = self._bench.services, self._bench.record
        settings, leader = services.settings(), services.telemetry.leader_pod
        if not settings.limits_for(self._namespace).kueue_logs:
            return
        if settings.kueue.log_file:
            log = await asyncio.to_thread(_tail, Path(settings.kueue.log_file))
        elif leader:
            params = {"container": "manager", "tailLines": "4000", "limitBytes": str(2 * LOG_BYTES)}
            log = await self._operator.raw(
                "GET", f"{path('v1', 'pods', settings.kueue.namespace, leader)}/log", params=params
            )
        else:
            self.note("Gap", "kueue_log", message="none of Kueue's pods is known to be the leader")
            return
        whole = log.decode(errors="replace").split("\n")[:-1]
        prefix = run_prefix(record.uid)
        own = await asyncio.to_thread(tenancy.own_lines, whole, self._namespace, prefix, self._step.local_queues)
        now, began = clock.now() / SECOND, record.attempts[-1].started_at
        # The queues are older than the run, and so are some of the lines that name them.
        run_began = datetime.fromisoformat(record.started_at or "").timestamp()
        own = [line for line in own if (lines.parse(line, now).at or now) >= run_began]
        oldest = next(filter(None, (lines.parse(line, now).at for line in whole)), None)
        if len(own) < LOG_LINES and oldest and began and oldest > began / SECOND:
            message = f"only its tail is read, which begins at {lines.stamp(oldest)}, after the step began"
            self.note("Gap", "kueue_log", message=message)
        for line in own[-LOG_LINES:]:
            at = lines.parse(line, now).at
            self.note("KueueLog", None, message=line[: 2 * MAX_MESSAGE], at=lines.stamp(at) if at else None)


async def _gather(witness: _Witness, *, stopped: bool) -> None:
    looks = [witness.jobs, witness.workloads, witness.pods, witness.events, witness.queues, witness.kueue_log]
    looks += [witness.queueing, witness.webhook, witness.kueue] if stopped else []
    witness.progress()
    tasks = (asyncio.wait_for(look(), DEADLINE_SECONDS) for look in looks)
    for look, error in zip(looks, await asyncio.gather(*tasks, return_exceptions=True), strict=True):
        if error:
            if not isinstance(error, (ApiError, *NETWORK_ERRORS)):
                logger.error("Gathering evidence hit a bug", exc_info=error)
            witness.note("Gap", look.__name__, message=(str(error) or "timed out")[:MAX_MESSAGE])


def _store(bench: Bench, step: Step, seen: list[Observation]) -> None:
    """Keeps the first few steps that had failed Jobs, and the latest."""
    stored = bench.store.attached(EVIDENCE)
    earlier = Evidence.model_validate_json(stored).observations if stored else []
    kept = [index for index in dict.fromkeys(each.step for each in earlier) if index != step.index][: MAX_STEPS - 1]
    observations = [each for each in earlier if each.step in kept] + sorted(seen, key=lambda each: each.kind)
    bench.store.attach(EVIDENCE, Evidence(observations=observations).dump())


async def collect(bench: Bench, step: Step, tracker: Tracker) -> None:
    """Never raises."""
    ending = bench.record.ending
    if ending and ending.reason == "Deleted":
        return
    try:
        witness = _Witness(bench, step, tracker)
        await _gather(witness, stopped=ending is not None)
        await asyncio.to_thread(_store, bench, step, witness.seen)
    except Exception:
        logger.exception("The evidence of %s could not be kept", step.title)
