"""A pod's transitions. Its times are those of the load's container, whatever has been injected beside it."""

from kueuebench.api import names
from kueuebench.api.log import GATED
from kueuebench.api.names import Json
from kueuebench.record.objects import ABSENT, conditions, reported
from kueuebench.record.state import MAX_MESSAGE, Change, Obstacle, PodState

_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")


def _load_state(change: Change) -> Json:
    pod, request = change.obj, change.job.request
    name = request.shape.template.container if request and request.shape.template else names.LOAD_CONTAINER
    statuses = pod.get("status", ABSENT).get("containerStatuses") or ()
    return next((each.get("state", ABSENT) for each in statuses if each.get("name") == name), ABSENT)


def _obstacle(pod: Json) -> Json:
    scheduled = conditions(pod).get("PodScheduled", ABSENT)
    if scheduled.get("status") == "False":
        # The condition outlasts the gate, and a gate of Kueue's is no obstacle but the queue itself.
        is_held_by_others = len(pod["spec"].get("schedulingGates") or ()) > len(_kueue_gates(pod))
        return ABSENT if scheduled.get("reason") == "SchedulingGated" and not is_held_by_others else scheduled
    status = pod.get("status", ABSENT)
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    waits = (container.get("state", ABSENT).get("waiting", ABSENT) for container in containers)
    return next((wait for wait in waits if wait.get("reason") not in _ORDINARY_WAITS), ABSENT)


def _kueue_gates(pod: Json) -> list[str]:
    gates = pod["spec"].get("schedulingGates") or ()
    return [gate["name"] for gate in gates if gate["name"].startswith(f"{names.KUEUE_GROUP}/")]


def _why_deleted(change: Change, state: PodState) -> str:
    """Kueue deletes a plain pod itself, and says why on it first. One that it deactivated must not come again."""
    if names.MANAGED not in change.obj["metadata"].get("labels", ABSENT):
        return "Evicted" if state.evicted or change.job.is_evicted else "Deleted"
    reason = change.conditions.get("TerminationTarget", ABSENT).get("reason") or "WorkloadDeleted"
    if "Deactivated" in reason:
        return "Deactivated"
    return "Deleted" if reason == "WorkloadDeleted" else "Evicted"


def _ending(change: Change, state: PodState, terminated: Json) -> str | None:
    """A container that is told to stop may well exit with 0, as stress-ng does. Its work is lost all the same."""
    status = change.obj.get("status", ABSENT)
    phase, is_deleted = status.get("phase"), change.gone or "deletionTimestamp" in change.obj["metadata"]
    if terminated.get("reason") == "OOMKilled":
        return "OOMKilled"
    if phase not in ("Succeeded", "Failed") and not change.gone:
        return None
    # Kueue counts a group's pod that exits with 0 as done, and would delete one that was sent in its place.
    is_done = phase == "Succeeded" and names.POD_GROUP_LABEL in change.obj["metadata"].get("labels", ABSENT)
    if is_deleted and not is_done:
        return _why_deleted(change, state)
    return "Succeeded" if phase == "Succeeded" else str(status.get("reason") or terminated.get("reason") or "Failed")


def _note_obstacle(change: Change, state: PodState, where: Json) -> None:
    found = _obstacle(change.obj)
    if not found:
        state.obstacle = None
        return
    reason, before = found.get("reason"), state.obstacle
    # ErrImagePull and ImagePullBackOff take turns, and are one wait.
    since = before.since if before and before.is_on_node == state.scheduled else change.at
    state.obstacle = Obstacle(reason or "", found.get("message", "")[:MAX_MESSAGE], since, state.scheduled)
    if reason != state.blocked:
        state.blocked = reason
        change.emit("pod_blocked", found, explain=True, **where)


def track(change: Change) -> None:
    job, pod = change.job, change.obj
    name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
    where = {"pod": name, "node": node}
    gates = _kueue_gates(pod)
    if job.pods is None:
        job.pods = {}
    if name not in job.pods:
        job.pods[name] = PodState(is_gated=bool(gates))
        reason = GATED if names.ADMISSION_GATE in gates else None
        change.emit("pod_created", when=pod["metadata"].get("creationTimestamp"), reason=reason, pod=name)
    state = job.pods[name]
    if state.finished:
        return
    if state.is_gated and not gates:
        state.is_gated = False
        change.emit("pod_ungated", pod=name)
    if node and not state.scheduled:
        state.scheduled = True
        change.emit("pod_scheduled", conditions(pod).get("PodScheduled", ABSENT), **where)
    _note_obstacle(change, state, where)
    container = _load_state(change)
    # The phase stays Running for a while after the exit. It counts only where the node tells nothing of containers.
    is_running = "running" in container if container else pod.get("status", ABSENT).get("phase") == "Running"
    if is_running and not state.running:
        state.running = True
        change.emit("pod_running", when=container.get("running", ABSENT).get("startedAt"), **where)
    terminated = container.get("terminated", ABSENT)
    if reason := _ending(change, state, terminated):
        state.finished, state.ending, state.obstacle = True, reason, None
        job.oom_killed = job.oom_killed or reason == "OOMKilled"
        # A container that could not be started has no start time, or the epoch.
        if not state.running and reported(terminated.get("startedAt")):
            change.emit("pod_ran", when=terminated["startedAt"], **where)
        change.emit("pod_finished", when=terminated.get("finishedAt"), reason=reason, **where)
