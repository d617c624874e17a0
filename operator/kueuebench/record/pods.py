"""A pod's transitions."""

from kueuebench.api.names import Json
from kueuebench.record.objects import ABSENT, conditions
from kueuebench.record.state import Change, PodState

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def _container(pod: Json, state: str) -> Json:
    statuses = pod.get("status", ABSENT).get("containerStatuses") or ()
    return next((status["state"][state] for status in statuses if state in status.get("state", ABSENT)), ABSENT)


def _obstacle(pod: Json) -> Json:
    scheduled = conditions(pod).get("PodScheduled", ABSENT)
    if scheduled.get("status") == "False":
        return scheduled
    waiting = _container(pod, "waiting")
    return ABSENT if waiting.get("reason") in (None, *_ORDINARY_WAITS) else waiting


def _ending(pod: Json, gone: bool) -> str | None:
    status = pod.get("status", ABSENT)
    phase, reason = status.get("phase"), _container(pod, "terminated").get("reason")
    if phase == "Succeeded" or reason == "OOMKilled":
        return "OOMKilled" if reason == "OOMKilled" else "Succeeded"
    if gone or (phase == "Failed" and "deletionTimestamp" in pod["metadata"]):
        return "Deleted"
    return str(status.get("reason") or reason or "Failed") if phase == "Failed" else None


def track(change: Change) -> None:
    job, pod = change.job, change.obj
    name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
    if job.pods is None:
        job.pods = {}
    if name not in job.pods:
        job.pods[name] = PodState()
        change.emit("pod_created", when=pod["metadata"].get("creationTimestamp"), pod=name)
    state = job.pods[name]
    if state.finished:
        return
    if node and not state.scheduled:
        state.scheduled = True
        change.emit("pod_scheduled", conditions(pod).get("PodScheduled", ABSENT), pod=name, node=node)
    obstacle = _obstacle(pod)
    if obstacle and obstacle.get("reason") != state.blocked:
        state.blocked = obstacle.get("reason")
        change.emit("pod_blocked", obstacle, explain=True, pod=name, node=node)
    if pod.get("status", ABSENT).get("phase") == "Running" and not state.running:
        state.running = True
        change.emit("pod_running", when=_container(pod, "running").get("startedAt"), pod=name, node=node)
    if reason := _ending(pod, change.gone):
        state.finished = True
        job.oom_killed = job.oom_killed or reason == "OOMKilled"
        change.emit(
            "pod_finished", when=_container(pod, "terminated").get("finishedAt"), reason=reason, pod=name, node=node
        )
