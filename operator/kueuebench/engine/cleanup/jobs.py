"""Removes a run's jobs, with their Workloads, pods and PodGroups."""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.record import RunRecord
from kueuebench.api.resources import PODS, Resource
from kueuebench.api.workload_kind import WorkloadKind
from kueuebench.engine.cleanup.remover import Claim, Collection, Deleted, Remover


class _InNamespace:
    """Where the run's objects are in one namespace, and how they are told from other people's."""

    def __init__(self, record: RunRecord, namespace: str) -> None:
        self._uid = record.uid
        self._namespace = namespace
        self._is_abroad = namespace != record.namespace
        self._kueue_version = record.environment.kueue_api_version or ""
        self._job_name = re.compile(rf"{run_prefix(record.uid)}-\d+-\d+-\d+")
        steps = [step for step in record.steps if namespace in step.namespaces(record.namespace)]
        self._kinds = {step.kind.resource: step.kind for step in steps}
        self._pod_group_apis = sorted({step.pod_group_api for step in steps if step.pod_group_api})

    def _is_owned(self, metadata: Json, *, has_our_name: bool) -> bool:
        """At home the label proves nothing, since anyone can put it on. Abroad, it and the name are all there is."""
        if self._is_abroad:
            return has_our_name and metadata.get("labels", {}).get(RUN_LABEL) == self._uid
        return any(owner["uid"] == self._uid for owner in metadata.get("ownerReferences") or ())

    def _claim(self, resource: Resource, made_for: list[WorkloadKind], is_sent: bool, metadata: Json) -> Claim | None:
        """`made_for` are the kinds for whose jobs the cluster makes objects of this resource. `is_sent` is whether
        the run creates such objects itself: if not, one that names the run as its owner is somebody else's."""
        name = self._kinds[resource].name_of_job(metadata) if resource in self._kinds else metadata["name"]
        has_our_name = bool(self._job_name.fullmatch(name))
        if is_sent and self._is_owned(metadata, has_our_name=has_our_name):
            return Claim.OWNED
        for kind in made_for:
            job = kind.job_of(metadata)
            if job and self._job_name.fullmatch(job["name"]):
                return Claim.DEPENDENT
        return Claim.ORPHANED if has_our_name else None

    def collections(self) -> list[Collection]:
        """Dependents come first: a job that lands late is then seen by the list of its own kind, which follows."""
        groups = [Resource(api.partition("/")[0], "podgroups", api.partition("/")[2]) for api in self._pod_group_apis]
        owned = [*self._kinds, *groups]
        made = {kind: [*kind.dependents, *kind.children] for kind in self._kinds.values()}
        dependents = [resource for resources in made.values() for resource in resources]
        collections = []
        for resource in dict.fromkeys([*dependents, *owned]):
            made_for = [kind for kind, resources in made.items() if resource in resources]
            collections.append(
                Collection(
                    resource.path(self._namespace, self._kueue_version),
                    partial(self._claim, resource, made_for, resource in owned),
                    params={"labelSelector": f"{RUN_LABEL}={self._uid}"} if resource == PODS else {},
                    holds_owned=resource in owned,
                    finalizer=self._kinds[resource].finalizer if resource in self._kinds else None,
                )
            )
        return collections


class JobCleaner:
    """Each namespace is cleared by its own runner, and all at once, so that little is admitted into the freed quota."""

    def __init__(self, remover: Callable[[str], Remover], record: RunRecord, patience: Callable[[], float]) -> None:
        """`remover` takes a namespace."""
        self._remover = remover
        self._patience = patience
        self._own = record.namespace
        namespaces = {name for step in record.steps for name in step.namespaces(record.namespace)}
        self._places = {name: _InNamespace(record, name) for name in sorted(namespaces)}
        delays = (shape.stop_delay_milliseconds or 0 for step in record.steps for shape in step.shapes.values())
        self._stop_seconds = max(delays, default=0) / 1000

    async def remove(self, on_deleted: Callable[[str, Deleted], None] = lambda plural, deleted: None) -> str | None:
        """Says what is left."""

        async def clear(namespace: str) -> str | None:
            left = await self._remover(namespace).remove(
                self._places[namespace].collections(),
                self._patience() + self._stop_seconds,
                lambda collection, deleted: on_deleted(collection.plural, deleted),
            )
            return f"in namespace {namespace}, {left}" if left and namespace != self._own else left

        return "; ".join(filter(None, await asyncio.gather(*map(clear, self._places)))) or None
