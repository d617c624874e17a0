"""Turns a failed step's objects into observations. Nothing here may name someone else's Workload."""

import re
from collections.abc import Iterable, Iterator

from kueuebench.api.evidence import Observation
from kueuebench.api.names import Json
from kueuebench.record import objects
from kueuebench.record.objects import ABSENT
from kueuebench.record.state import MAX_MESSAGE, JobState

MAX_GROUPS = 20
MAX_NAMES = 3
MAX_NODES = 10
# Kueue names the preemptor and its queue; the scheduler, the pod that took the place.
_PREEMPTOR = re.compile(r"(Preempted (?:to accommodate|by) (?:a )?(?:workload|pod)?).*", re.DOTALL)
_VARYING = re.compile(r"kb-[0-9a-f]{12}[-\w]*|\d+")


def _words(message: str | None) -> str | None:
    return _PREEMPTOR.sub(r"\1", message)[:MAX_MESSAGE] if message else None


def grouped(observations: Iterable[Observation]) -> list[Observation]:
    """One for each state, reason and wording, the largest first."""
    groups: dict[object, Observation] = {}
    for seen in observations:
        group = groups.setdefault((seen.kind, seen.state, seen.reason, _VARYING.sub("", seen.message or "")), seen)
        if group is not seen:
            group.count += seen.count
            group.names = list(dict.fromkeys([*(group.names or []), *(seen.names or [])]))[:MAX_NAMES] or None
            group.nodes = list(dict.fromkeys([*(group.nodes or []), *(seen.nodes or [])]))[:MAX_NODES] or None
    return sorted(groups.values(), key=lambda group: -group.count)[:MAX_GROUPS]


def _of(step: int, kind: str, obj: Json, state: str, why: Json) -> Observation:
    conditions = objects.conditions(obj).values()
    return Observation(
        step=step,
        kind=kind,
        state=state,
        reason=why.get("reason"),
        message=_words(why.get("message")),
        names=[obj["metadata"]["name"]],
        nodes=[node] if (node := obj.get("spec", ABSENT).get("nodeName")) else None,
        conditions=[f"{c['type']}={c['status']} {c.get('reason', '')}".strip() for c in conditions] or None,
        at=why.get("lastTransitionTime") or why.get("finishedAt"),
    )


def workload(step: int, obj: Json) -> Observation:
    found = objects.conditions(obj)
    if objects.is_true(found, "Finished"):
        return _of(step, "Workload", obj, "Finished", found["Finished"])
    if not obj["spec"].get("active", True):
        return _of(step, "Workload", obj, "Deactivated", found.get("Evicted", ABSENT))
    for condition, state in (("Evicted", "Evicted"), ("Admitted", "Admitted"), ("QuotaReserved", "Reserved")):
        if objects.is_true(found, condition):
            return _of(step, "Workload", obj, state, found[condition])
    waiting = found.get("QuotaReserved", ABSENT)
    is_evaluated = waiting and waiting.get("reason") != "PendingEvaluation"
    return _of(step, "Workload", obj, "Pending" if is_evaluated else "Unevaluated", waiting)


def pod(step: int, obj: Json) -> Observation:
    status = obj.get("status", ABSENT)
    scheduled = objects.conditions(obj).get("PodScheduled", ABSENT)
    if not obj["spec"].get("nodeName"):
        state = "Unschedulable" if scheduled.get("reason") == "Unschedulable" else "Unscheduled"
        return _of(step, "Pod", obj, state, scheduled)
    states = [each.get("state", ABSENT) for each in status.get("containerStatuses") or ()]
    if waiting := next((state["waiting"] for state in states if "waiting" in state), None):
        return _of(step, "Pod", obj, "Waiting", waiting)
    ended = next((state["terminated"] for state in states if "terminated" in state), status)
    return _of(step, "Pod", obj, status.get("phase", "Pending"), ended)


def event(step: int, obj: Json) -> Observation:
    return Observation(
        step=step,
        kind="Event",
        state=obj.get("type"),
        reason=obj.get("reason"),
        message=_words(obj.get("message")),
        names=[f"{obj['involvedObject'].get('kind')}/{obj['involvedObject']['name']}"],
        at=obj.get("lastTimestamp") or obj.get("eventTime"),
    )


def local_queue(step: int, name: str, obj: Json | None) -> Observation:
    if obj is None:
        return Observation(step=step, kind="LocalQueue", state="Missing", message=f"LocalQueue {name} is gone")
    active = objects.conditions(obj).get("Active", ABSENT)
    return _of(step, "LocalQueue", obj, "Inactive" if active.get("status") == "False" else "Active", active)


def job(step: int, obj: Json, state: JobState) -> Observation:
    found = objects.conditions(obj)
    if objects.is_true(found, "Failed"):
        return _of(step, "Job", obj, "Failed", found["Failed"] | ({"reason": "OOMKilled"} if state.oom_killed else {}))
    if objects.is_true(found, "Complete") or objects.is_true(found, "Completed"):
        return _of(step, "Job", obj, "Complete", ABSENT)
    if not obj["spec"].get("suspend"):
        return _of(step, "Job", obj, "Unsuspended", ABSENT)
    admitted = state.workload and state.workload.admitted
    name = "AdmittedButSuspended" if admitted else "Suspended" if state.workload else "WithoutWorkload"
    return _of(step, "Job", obj, name, ABSENT)


def lost_pods(step: int, state: JobState) -> Iterator[Observation]:
    """A Job that fails at its deadline takes its pods with it, so only the recorder knows what held them up."""
    for name, seen in (state.pods or {}).items():
        if seen.blocked and not seen.running and not (seen.scheduled and seen.blocked == "Unschedulable"):
            yield Observation(step=step, kind="Pod", state="NeverStarted", reason=seen.blocked, names=[name])
