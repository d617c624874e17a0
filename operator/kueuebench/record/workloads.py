"""A Workload's transitions. Reasons are an open set, so everything here turns on a condition's type and status."""

import re
from collections.abc import Mapping
from functools import lru_cache

from kueuebench.api import units
from kueuebench.api.log import ALTERED, Usage
from kueuebench.api.names import Json
from kueuebench.api.plan import Shape
from kueuebench.api.refusals import Refusal
from kueuebench.record import assignments
from kueuebench.record.objects import ABSENT
from kueuebench.record.state import Change, WorkloadState

_PREEMPTOR = re.compile(r"\(UID: ([^,)]+)")
# Kueue's words for a Workload that it has yet to look at, is making room for, or will try again at once.
_NOT_FINAL = re.compile(r"PendingEvaluation|[Pp]reempt|PodsReady|no longer fits")
_TOLERATED_BY_EVERY_POD = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
_amount = lru_cache(maxsize=1024)(units.amount)


def preemptor_uid(found: dict[str, Json]) -> str | None:
    """Kueue names the preemptor only in the message."""
    match = _PREEMPTOR.search(found.get("Evicted", ABSENT).get("message", ""))
    return match[1] if match else None


def usage(workload: Json) -> Usage:
    """What the admission charges. Its stored figure is the pod set's total, and does not shrink as pods finish."""
    status = workload.get("status", ABSENT)
    done = {entry["name"]: entry["count"] for entry in status.get("reclaimablePods") or ()}
    sizes = {pod_set["name"]: pod_set.get("count", 1) for pod_set in workload["spec"]["podSets"]}
    held = []
    for assignment in (status.get("admission") or ABSENT).get("podSetAssignments", ()):
        name = assignment["name"]
        admitted = assignment.get("count") or sizes[name] or 1
        left = min(admitted, sizes[name] - done.get(name, 0))
        for resource, text in assignment.get("resourceUsage", ABSENT).items():
            if flavor := assignment.get("flavors", ABSENT).get(resource):
                held.append((flavor, resource, _amount(resource, text) * left // admitted))
    return tuple(held)


def _note_placement(change: Change, state: WorkloadState, admission: Json) -> None:
    """It can come after the reservation, if an admission check adds the nodes, and change if a node fails."""
    domains = assignments.domains(admission)
    if domains and domains != state.domains:
        change.emit("placed", domains=domains)
    state.domains = domains


def _note_unhealthy_nodes(change: Change, state: WorkloadState, entries: list[Json]) -> None:
    """Kueue lists the nodes that it is about to replace in the Workload's assignment."""
    before = state.unhealthy_nodes
    state.unhealthy_nodes = tuple(entry["name"] for entry in entries)
    for node in state.unhealthy_nodes:
        if node not in before:
            change.emit("node_unhealthy", node=node)


def _note_checks(change: Change, state: WorkloadState, checks: list[Json]) -> None:
    before = state.checks or {}
    state.checks = {check["name"]: check["state"] for check in checks}
    for check in checks:
        if before.get(check["name"]) != check["state"]:
            change.emit("check_changed", check, reason=check["state"], message=check["name"])


def _admission(change: Change, state: WorkloadState, found: dict[str, Json]) -> None:
    status = change.obj.get("status", ABSENT)
    admission = status.get("admission") or ABSENT
    reserved = "QuotaReserved" in change.true
    admitted = "Admitted" in change.true
    if reserved and not state.reserved:
        state.usage = usage(change.obj)
        state.waiting = None
        state.domains = ()
        state.unhealthy_nodes = ()
        state.awaits_requeue = False
        change.job.cluster_queue = admission.get("clusterQueue", change.job.cluster_queue)
        change.emit("quota_reserved", found["QuotaReserved"], usage=state.usage)
    # Kueue's replacement of a node can land after the Workload has finished, and take that condition off again.
    if reserved and state.usage is not None and "Finished" not in change.true:
        _note_placement(change, state, admission)
        if state.domains:
            _note_unhealthy_nodes(change, state, status.get("unhealthyNodes") or [])
    if status.get("admissionChecks"):
        _note_checks(change, state, status["admissionChecks"])
    if admitted and not state.admitted:
        change.emit("admitted", found["Admitted"], usage=state.usage)
    if ("PodsReady" in change.true) != state.pods_ready:
        state.pods_ready = not state.pods_ready
        change.emit("pods_ready" if state.pods_ready else "pods_unready", found.get("PodsReady", ABSENT))
    state.reserved = reserved
    state.admitted = admitted


def _eviction(change: Change, state: WorkloadState, found: dict[str, Json], names: Mapping[str, str]) -> None:
    evicted = "Evicted" in change.true
    if evicted and not state.evicted:
        if found["Evicted"].get("reason") == "Preempted":
            # The message is not kept, and a stranger stays unnamed: both would tell of other people's Workloads.
            preemptor = names.get(preemptor_uid(found) or "")
            change.emit("preempted", found.get("Preempted", found["Evicted"]), preemptor=preemptor)
            change.emit("evicted", found["Evicted"], preemptor=preemptor)
        else:
            change.emit("evicted", found["Evicted"], explain=True)
    state.evicted = evicted
    requeue_at = (change.obj.get("status", ABSENT).get("requeueState") or ABSENT).get("requeueAt")
    if requeue_at and requeue_at != state.requeue_at:
        change.emit("backoff", when=requeue_at)
    state.requeue_at = requeue_at


def _release(change: Change, state: WorkloadState, found: dict[str, Json], active: bool) -> None:
    if state.usage is None:
        return
    if "Finished" in change.true:
        change.emit("quota_released", found["Finished"], reason="Finished", usage=state.usage)
    elif change.gone or not active:
        # A plain pod's Workload may go before Kueue has written that it holds nothing.
        gone = "Evicted" if state.evicted and active else "Deleted"
        change.emit("quota_released", reason=gone if change.gone else "Deactivated", usage=state.usage)
    elif not state.reserved:
        change.emit("quota_released", found.get("QuotaReserved", ABSENT), reason="Evicted", usage=state.usage)
    else:
        if "reclaimablePods" in change.obj["status"] and (now := usage(change.obj)) != state.usage:
            state.usage = now
            change.emit("quota_reclaimed", usage=now)
        return
    state.usage = None
    state.awaits_requeue = True


def _waiting(change: Change, state: WorkloadState, found: dict[str, Json]) -> None:
    if state.awaits_requeue and found.get("Requeued", ABSENT).get("status") != "False":
        state.awaits_requeue = False
        change.emit("requeued", reason=found.get("Requeued", ABSENT).get("reason"))
        return
    condition = found.get("QuotaReserved", ABSENT)
    message = condition.get("message", "")
    if not condition or message.startswith("Preempted"):
        return
    said = (condition.get("reason"), Refusal.of(condition.get("reason"), message))
    if said != state.waiting:
        state.waiting = said
        change.emit("pending", condition, explain=True)


def _is_altered(workload: Json, shape: Shape) -> bool:
    """Whether a webhook has made it suit flavors that it did not suit as it was sent."""
    pod = workload["spec"]["podSets"][0].get("template", ABSENT).get("spec", ABSENT)
    added = {entry.get("key") or None for entry in pod.get("tolerations") or ()} - _TOLERATED_BY_EVERY_POD
    added -= {toleration.key for toleration in shape.tolerations}
    return bool(added) or not shape.node_selector.items() <= (pod.get("nodeSelector") or ABSENT).items()


def track(change: Change, names: Mapping[str, str]) -> None:
    """`names` gives the Job of each of our Workloads, by UID."""
    job, workload = change.job, change.obj
    uid = workload["metadata"]["uid"]
    if uid in job.past_workloads:
        return
    priority_before = job.priority
    job.priority = workload["spec"].get("priority", 0)
    if job.workload is None or job.workload.uid != uid:
        if job.workload and job.workload.over:
            job.past_workloads += (job.workload.uid,)
        job.workload = WorkloadState(uid)
        is_altered = job.request and job.request.shape.unusable_flavors and _is_altered(workload, job.request.shape)
        created_at = workload["metadata"].get("creationTimestamp")
        change.emit("workload_created", when=created_at, reason=ALTERED if is_altered else None)
    elif job.priority != priority_before:
        change.emit("reprioritized")
    state = job.workload
    found = change.conditions
    finished = "Finished" in change.true
    active = workload["spec"].get("active", True)
    _admission(change, state, found)
    _eviction(change, state, found, names)
    _release(change, state, found, active)
    state.is_turned_away = False
    if active and not (state.reserved or state.over or finished or change.gone):
        _waiting(change, state, found)
        said = found.get("QuotaReserved")
        if said and not state.evicted:
            state.is_turned_away = not _NOT_FINAL.search(f"{said.get('reason')} {said.get('message')}")
    if change.gone and not (state.over or finished):
        change.emit("workload_deleted")
    state.over = state.over or finished or change.gone
