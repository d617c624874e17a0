"""Reads what planning needs from the cluster. It changes nothing.

The objects are other people's, and lack any field that their schema lets them lack, the whole spec included.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from kueuebench.api import units
from kueuebench.api.names import KWOK_ANNOTATION, MULTIKUEUE, STAND_IN_ANNOTATION, Json, queue_key, runner_user
from kueuebench.api.queue_specs import read_queues
from kueuebench.api.queues import Queues
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Settings
from kueuebench.api.specs import Specs
from kueuebench.engine.preflight import abroad
from kueuebench.kube import kueue_versions
from kueuebench.kube.client import Client, path
from kueuebench.kube.kueue import Kueue
from kueuebench.record.objects import conditions
from kueuebench.scenarios import podgroups
from kueuebench.scenarios.site import ClusterSnapshot, Flavor, Node

NAME_LABEL = "kubernetes.io/metadata.name"


def _by_name(items: list[Json]) -> dict[str, Json]:
    return {item["metadata"]["name"]: item.get("spec", {}) for item in items}


def _newest_by_name(items: list[Json]) -> dict[str, Json]:
    return _by_name([kueue_versions.newest(item) for item in items])


async def _read_specs(operator: Client, kueue: Kueue) -> Specs:
    queues, flavors, cohorts = await asyncio.gather(
        operator.items(kueue.path("clusterqueues")),
        operator.items(kueue.path("resourceflavors")),
        kueue.late_items(operator, "cohorts"),
    )
    return Specs(
        cluster_queues=_newest_by_name(queues), resource_flavors=_by_name(flavors), cohorts=_newest_by_name(cohorts)
    )


async def read_policy(operator: Client, kueue: Kueue) -> Queues:
    """Every ClusterQueue and cohort."""
    return read_queues(await _read_specs(operator, kueue))


def _stand_in_delays(checks: list[Json]) -> dict[str, int]:
    delays = {c["metadata"]["name"]: c["metadata"].get("annotations", {}).get(STAND_IN_ANNOTATION, "") for c in checks}
    return {name: units.milliseconds(delay) for name, delay in delays.items() if re.fullmatch(units.DURATION, delay)}


async def _nodes(operator: Client) -> tuple[list[Node], bool]:
    nodes, simulated = [], False
    async for page in operator.pages(path("v1", "nodes")):
        for item in page["items"]:
            metadata, spec = item["metadata"], item.get("spec", {})
            simulated = simulated or KWOK_ANNOTATION in metadata.get("annotations", {})
            offered = {} if spec.get("unschedulable") else item.get("status", {}).get("allocatable", {})
            allocatable = {name: units.stored_amount(name, text) for name, text in offered.items()}
            nodes.append(Node(metadata["name"], metadata.get("labels", {}), allocatable, spec.get("taints", [])))
    return nodes, simulated


async def _pod_group_apis(operator: Client) -> list[str]:
    groups = (await operator.request("GET", "/apis"))["groups"]
    served = {version["groupVersion"] for group in groups for version in group["versions"]}
    found = []
    for api in (api for api in podgroups.APIS if api in served):
        # A group stays listed for a moment after its last CRD is deleted.
        listing = await operator.get(f"/apis/{api}")
        if listing and any(entry["name"] == "podgroups" for entry in listing["resources"]):
            found.append(api)
    return found


def _excludes(selector: Json | None, namespace: str) -> bool:
    """As far as can be told: of a namespace's labels we know only its name. No selector at all matches none."""
    if selector is None:
        return True
    terms = [
        (t["operator"], t.get("values", [])) for t in selector.get("matchExpressions", []) if t["key"] == NAME_LABEL
    ]
    terms.append(("In", [selector.get("matchLabels", {}).get(NAME_LABEL, namespace)]))
    return any((namespace in values) != (operator == "In") for operator, values in terms if operator in ("In", "NotIn"))


def _dispatching(queues: Queues, checks: list[Json]) -> frozenset[str]:
    remote = {name for name, spec in _by_name(checks).items() if spec.get("controllerName") == MULTIKUEUE}
    return frozenset(name for name, queue in queues.cluster_queues.items() if queue.admission_check_names & remote)


def _why_inactive(local_queue: Json, queues: Queues) -> str | None:
    active = conditions(local_queue).get("Active", {})
    target = queues.cluster_queues.get(local_queue.get("spec", {}).get("clusterQueue", ""))
    if active.get("status") != "True":
        return f"{active['reason']}: {active['message']}" if active else "Kueue has not looked at it"
    if target and target.stopped:
        return "its ClusterQueue is stopped"
    if target and _excludes(target.namespace_selector, local_queue["metadata"]["namespace"]):
        return "its ClusterQueue's namespaceSelector is absent or must be made to match this namespace"
    return None


async def _with_rules_for_jobs(
    namespace: str, cluster: ClusterSnapshot, operator: Client, spec: RunSpec
) -> ClusterSnapshot:
    runner = operator.acting_as(runner_user(namespace))
    quotas, ranges, jobs = await asyncio.gather(
        runner.items(path("v1", "resourcequotas", namespace)),
        runner.items(path("v1", "limitranges", namespace)),
        abroad.named_jobs(runner, spec, namespace, cluster.namespace),
    )
    return replace(cluster, resource_quotas=quotas, limit_ranges=ranges, jobs=jobs)


async def _as_found_from(
    namespace: str,
    cluster: ClusterSnapshot,
    local_queues: list[Json],
    operator: Client,
    spec: RunSpec,
    settings: Settings,
) -> ClusterSnapshot:
    """Adds what differs between namespaces. It also adds their LocalQueues to the specs, which all share."""
    if not spec.observes:
        cluster = await _with_rules_for_jobs(namespace, cluster, operator, spec)
    targets, inactive, used_by_others = {}, {}, set()
    for item in local_queues:
        target = item.get("spec", {}).get("clusterQueue", "")
        if item["metadata"]["namespace"] != namespace:
            used_by_others.add(target)
            continue
        key = queue_key(None if namespace == cluster.namespace else namespace, item["metadata"]["name"])
        targets[key] = target
        cluster.specs.local_queues[key] = item.get("spec", {})
        why = _why_inactive(item, cluster.queues)
        if why:
            inactive[key] = why
    return replace(
        cluster,
        namespace=namespace,
        queues=cluster.queues.model_copy(update={"local_queues": targets}),
        limits=settings.limits_for(namespace),
        inactive=inactive,
        used_by_others=frozenset(used_by_others),
    )


async def read_snapshot(
    operator: Client,
    kueue: Kueue,
    namespace: str,
    spec: RunSpec,
    settings: Settings,
    configuration: Json | None,
    watched: Sequence[str] = (),
) -> ClusterSnapshot:
    """The spec's namespaces and the `watched` ones must have consented. `configuration` is Kueue's, if known."""
    specs, (nodes, simulated), pod_group_apis = await asyncio.gather(
        _read_specs(operator, kueue), _nodes(operator), _pod_group_apis(operator)
    )
    queues = read_queues(specs)
    local_queues, checks, classes, pod_classes = await asyncio.gather(
        operator.items(kueue.path("localqueues")),
        operator.items(kueue.path("admissionchecks")),
        operator.items(kueue.path("workloadpriorityclasses")),
        operator.items(path("scheduling.k8s.io/v1", "priorityclasses")),
    )
    specs.admission_checks = _newest_by_name(checks)
    if any(queue.topology_aware for queue in queues.cluster_queues.values()):
        specs.topologies = _by_name(await kueue.late_items(operator, "topologies"))
    cluster = ClusterSnapshot(
        namespace=namespace,
        queues=queues,
        images=settings.images,
        pod_settings=settings.pods,
        simulated_nodes=settings.simulated_nodes or simulated,
        dispatching=_dispatching(queues, checks),
        flavors={name: Flavor.read(flavor, specs.topologies) for name, flavor in specs.resource_flavors.items()},
        priority_classes={item["metadata"]["name"]: item.get("value", 0) for item in classes},
        default_priority=min((item["value"] for item in pod_classes if item.get("globalDefault")), default=0),
        lowest_pod_priority=min((item.get("value", 0) for item in pod_classes), default=None),
        pod_priority_classes={item["metadata"]["name"]: item.get("value", 0) for item in pod_classes},
        nodes=nodes,
        pod_group_apis=pod_group_apis,
        specs=specs,
        stand_in_delays=_stand_in_delays(checks),
        has_fair_sharing=None if configuration is None else "fairSharing" in configuration,
    )
    found = {
        name: await _as_found_from(name, cluster, local_queues, operator, spec, settings)
        for name in (namespace, *spec.abroad(namespace), *watched)
    }
    return replace(found.pop(namespace), abroad=found)
