"""Whether an observation's queues are still as they began, and whether it sees all that uses their quota."""

import asyncio
import hashlib
from typing import NamedTuple

from kueuebench.api.names import Json, queue_key
from kueuebench.api.plan import Step
from kueuebench.api.queue_specs import read_queues
from kueuebench.api.record import RunRecord
from kueuebench.api.specs import Specs
from kueuebench.kube import kueue_versions
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue


class Survey(NamedTuple):
    """It names nobody else's queue."""

    digest: str
    """Of the UID and generation of every queue and cohort that bears on the step."""
    is_as_planned: bool
    is_view_partial: bool


def _specs(items: list[Json]) -> dict[str, Json]:
    return {item["metadata"]["name"]: kueue_versions.newest(item).get("spec", {}) for item in items}


async def survey(operator: Client, record: RunRecord, step: Step) -> Survey:
    kueue = Kueue(record.environment.kueue_api_version or "")
    cluster_queues, cohorts, local_queues, flavors = await asyncio.gather(
        operator.items(kueue.path("clusterqueues")),
        kueue.late_items(operator, "cohorts"),
        operator.items(kueue.path("localqueues")),
        operator.items(kueue.path("resourceflavors")),
    )
    flavor_specs = {item["metadata"]["name"]: item.get("spec", {}) for item in flavors}
    live = read_queues(
        Specs(cluster_queues=_specs(cluster_queues), cohorts=_specs(cohorts), resource_flavors=flavor_specs)
    )
    live.local_queues = record.queues.local_queues
    watched = step.local_queues
    queue_names, cohort_names = live.aliases(watched)
    bearing = [item for item in cluster_queues if item["metadata"]["name"] in queue_names]
    bearing += [item for item in cohorts if item["metadata"]["name"] in cohort_names]
    is_view_partial = False
    for item in local_queues:
        namespace = item["metadata"]["namespace"]
        if queue_key(None if namespace == record.namespace else namespace, item["metadata"]["name"]) in watched:
            bearing.append(item)
        elif item.get("spec", {}).get("clusterQueue") in queue_names:
            is_view_partial = True
    versions = sorted(f"{item['metadata']['uid']}/{item['metadata'].get('generation')}" for item in bearing)
    digest = hashlib.sha256(" ".join(versions).encode()).hexdigest()[:16]
    return Survey(digest, record.queues.around(watched).has_policy_of(live.around(watched)), is_view_partial)
