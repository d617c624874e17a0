"""The run's watches, as its runner. They feed the current step's tracker, and know what the run still owns."""

import asyncio
from collections.abc import Callable
from functools import partial

from kueuebench.api.log import Event
from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.plan import Step
from kueuebench.engine.holdings import Holdings
from kueuebench.kube.client import Client, path
from kueuebench.kube.kueue import Kueue
from kueuebench.record import objects
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Resource, Tracker


class Recorder:
    def __init__(
        self, runner: Client, kueue: Kueue, namespace: str, run_uid: str, steps: list[Step], idle_timeout: float
    ) -> None:
        self.tracker: Tracker | None = None
        self.on_gap: Callable[[Event], None] | None = None
        self.on_workload: Callable[[JobState, Json, bool], None] | None = None
        self._uid = run_uid
        self._prefix = run_prefix(run_uid)
        labelled = {"labelSelector": f"{RUN_LABEL}={run_uid}"}
        # Job labels do not reach Workloads, so that watch takes the whole namespace.
        watched: list[tuple[Resource, str, dict[str, str]]] = [
            ("jobs", path("batch/v1", "jobs", namespace), labelled),
            ("workloads", kueue.path("workloads", namespace), {}),
            ("pods", path("v1", "pods", namespace), labelled),
        ]
        self.holdings = [
            Holdings(
                runner,
                url,
                params,
                owns=partial(self._owns, resource),
                idle_timeout=idle_timeout,
                on_change=partial(self._changed, resource),
                on_vanish=partial(self._vanished, resource),
                on_gap=partial(self._gap, resource),
            )
            for resource, url, params in watched
        ]
        self.holdings += [
            Holdings(
                runner,
                path(api, "podgroups", namespace),
                labelled,
                owns=partial(self._owns, "jobs"),
                idle_timeout=idle_timeout,
            )
            for api in {step.pod_group_api for step in steps if step.pod_group_api}
        ]

    def _owns(self, resource: Resource, obj: Json) -> bool:
        """What the run created has it as owner. What its Jobs brought about is waited for, never deleted."""
        if objects.owned_by_run(obj, self._uid):
            return True
        job = objects.owner(obj, "Job")
        if resource == "jobs" or job is None or not job["name"].startswith(self._prefix):
            return False
        return resource == "pods" or objects.workload_run(obj) == self._uid

    def _changed(self, resource: Resource, obj: Json, gone: bool, at: int) -> None:
        job = self.tracker and self.tracker.observe(resource, obj, gone, at)
        if job and resource == "workloads" and self.on_workload:
            self.on_workload(job, obj, gone)

    def _vanished(self, resource: Resource, name: str, at: int) -> None:
        if self.tracker:
            self.tracker.vanished(resource, name, at)

    def _gap(self, resource: Resource, reason: str, at: int) -> None:
        if self.on_gap:
            self.on_gap(Event("watch_gap", at, reason=reason, message=resource))

    async def start(self) -> None:
        for result in await asyncio.gather(*(kind.watch.start() for kind in self.holdings), return_exceptions=True):
            if result:
                raise result

    async def stop(self) -> None:
        await asyncio.gather(*(kind.watch.stop() for kind in self.holdings))

    def check(self) -> None:
        for kind in self.holdings:
            kind.watch.check()

    def down_for(self, now: int) -> int:
        return max(kind.watch.down_for(now) for kind in self.holdings)

    @property
    def is_open(self) -> bool:
        return all(kind.watch.is_open for kind in self.holdings)
