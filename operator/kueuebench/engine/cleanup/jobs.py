"""Removes a run's jobs, with their Workloads, pods and PodGroups."""

import re
from collections.abc import Callable
from functools import partial

from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.record import RunRecord
from kueuebench.api.resources import PODS, Resource
from kueuebench.api.workload_kind import WorkloadKind
from kueuebench.engine.cleanup.remover import Claim, Collection, Deleted, Remover


class JobCleaner:
    """Objects are the run's by their owner. Its label proves nothing, since anyone can put it on or take it off."""

    def __init__(self, remover: Remover, record: RunRecord, patience: Callable[[], float]) -> None:
        self._remover = remover
        self._patience = patience
        self._uid = record.uid
        self._namespace = record.namespace
        self._kueue_version = record.environment.kueue_api_version or ""
        self._job_name = re.compile(rf"{run_prefix(record.uid)}-\d+-\d+-\d+")
        self._kinds = {step.kind.resource: step.kind for step in record.steps}
        self._pod_group_apis = sorted({step.pod_group_api for step in record.steps if step.pod_group_api})

    def _claim(self, made_for: list[WorkloadKind], is_sent: bool, metadata: Json) -> Claim | None:
        """`made_for` are the kinds for whose jobs the cluster makes objects of this resource. `is_sent` is whether
        the run creates such objects itself: if not, one that names the run as its owner is somebody else's."""
        if is_sent and any(owner["uid"] == self._uid for owner in metadata.get("ownerReferences") or ()):
            return Claim.OWNED
        for kind in made_for:
            job = kind.job_of(metadata)
            if job and self._job_name.fullmatch(job["name"]):
                return Claim.DEPENDENT
        return Claim.ORPHANED if self._job_name.fullmatch(metadata["name"]) else None

    def _collections(self) -> list[Collection]:
        """Dependents come first: a job that lands late is then seen by the list of its own kind, which follows."""
        groups = [Resource(api.partition("/")[0], "podgroups", api.partition("/")[2]) for api in self._pod_group_apis]
        owned = [*self._kinds, *groups]
        dependents = [resource for kind in self._kinds.values() for resource in kind.dependents]
        collections = []
        for resource in dict.fromkeys([*dependents, *owned]):
            made_for = [kind for kind in self._kinds.values() if resource in kind.dependents]
            collections.append(
                Collection(
                    resource.path(self._namespace, self._kueue_version),
                    partial(self._claim, made_for, resource in owned),
                    params={"labelSelector": f"{RUN_LABEL}={self._uid}"} if resource == PODS else {},
                    holds_owned=resource in owned,
                )
            )
        return collections

    async def remove(self, on_deleted: Callable[[str, Deleted], None] = lambda plural, deleted: None) -> str | None:
        """Says what is left."""
        return await self._remover.remove(
            self._collections(), self._patience(), lambda collection, deleted: on_deleted(collection.plural, deleted)
        )
