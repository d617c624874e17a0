"""Turns deliveries of other people's Workloads into the events that a run's own would give."""

from collections import OrderedDict
from collections.abc import Callable, Mapping

from kueuebench.api import names, units
from kueuebench.api.log import SECOND, UNWATCHED, Event, PodSet
from kueuebench.api.names import Json
from kueuebench.record import discretion, objects, workloads
from kueuebench.record.memory import Followed, Memory, Newest
from kueuebench.record.objects import ABSENT
from kueuebench.record.pod_sets import placement_of, pod_sets_of
from kueuebench.record.state import Change
from kueuebench.record.tracker import REMEMBERED_JOBS

MAX_CLASSES = 200
OTHER_CLASS = "(other)"
# The reasons of a `deleted` event.
WHILE_WAITING = "WhileWaiting"
WHILE_RUNNING = "WhileRunning"
IN_GAP = "InGap"
CHANGED = "Changed"

_REPLACES = f"{names.KUEUE_GROUP}/workload-slice-replacement-for"
# Each of these is the write that delivered it, so its age tells how far behind the watch is.
_FRESH = frozenset({"workload_created", "admitted", "completed", "failed"})
_NO_OBJECT: Json = {"metadata": {}}


def _priority_class(spec: Json) -> str | None:
    return (spec.get("priorityClassRef") or ABSENT).get("name") or spec.get("priorityClassName") or None


def _placement(spec: Json) -> str | None:
    placements = [placement_of(pod_set) for pod_set in spec["podSets"]]
    return f"[{','.join(each or '{}' for each in placements)}]" if any(placements) else None


class _Names:
    """The names of Workloads by UID, as `workloads.track` asks for a preemptor's. Ended ones stay for a while."""

    def __init__(self) -> None:
        self.by_uid: dict[str, str] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()

    def end(self, uid: str) -> None:
        self._ended[uid] = None
        if len(self._ended) > REMEMBERED_JOBS:
            self.by_uid.pop(self._ended.popitem(last=False)[0], None)


class Follower:
    """A Workload stands for its job, of whatever kind. Nothing else is watched."""

    def __init__(
        self,
        memory: Memory,
        sink: Callable[[Event], None],
        *,
        own_namespace: str,
        cluster_queues: Mapping[str, str],
        hashes_names: bool,
    ) -> None:
        """`cluster_queues` are by the keys of LocalQueues."""
        self._memory = memory
        self._sink = sink
        self._own_namespace = own_namespace
        self._cluster_queues = cluster_queues
        self._hashes_names = hashes_names
        self._names = _Names()
        self._names.by_uid = {uid: each.job.name for uid, each in memory.followed.items()}
        self._newest_before_list: dict[str, Newest | None] = {}
        """Of each namespace that is being listed, as a list is not in the order of creation."""
        self._clock_offset: int | None = None
        """The least by which a delivery came after the apiserver's time of its write."""

    def _emit(self, event: Event) -> None:
        if event.event in ("placed", "node_unhealthy"):  # they name nodes, and nothing is known of the pods on them
            return
        if event.message:
            event = event._replace(message=discretion.message(event, hashed=self._hashes_names))
        self._memory.note(event)
        self._sink(event)

    def delivered(self, workload: Json, gone: bool, at: int) -> int:
        """Of a watch. Gives the microseconds by which the delivery is known to be late."""
        is_over = gone or objects.is_true(objects.conditions(workload), "Finished")
        if is_over and workload["metadata"]["uid"] not in self._memory.followed:
            return 0
        change = self._follow(workload, gone, at)
        written = objects.last_write(workload)
        if change is None or gone or written is None or _FRESH.isdisjoint(change.emitted):
            return 0
        if self._clock_offset is None or at - written < self._clock_offset:
            self._clock_offset = at - written
        return max(0, at - written - self._clock_offset - SECOND)

    def listed(self, workload: Json, at: int, started_at: int | None) -> None:
        """Of a list. One that has finished is recorded only if it came and ended in a gap of a window begun then."""
        metadata = workload["metadata"]
        found = objects.conditions(workload)
        namespace = metadata["namespace"]
        self._newest_before_list.setdefault(namespace, self._memory.newest.get(namespace))
        followed = self._memory.followed.get(metadata["uid"])
        if followed:
            self._note_missed_eviction(followed, workload, at)
        elif objects.is_true(found, "Finished"):
            created = objects.reported(metadata.get("creationTimestamp")) or 0
            if started_at is None or created < started_at or not self._was_missed(metadata, created):
                return
        self._follow(workload, False, at)

    def _was_missed(self, metadata: Json, created: int) -> bool:
        """By the apiserver's own times, so that no clock can be off."""
        newest = self._newest_before_list.get(metadata["namespace"])
        if newest is None or created > newest.stamp:
            return True
        return created == newest.stamp and metadata["uid"] not in newest.uids

    def relisted(self, namespace: str, uids: set[str], at: int) -> None:
        """Whatever the list lacks was deleted in the gap. Whether it had finished first is not known."""
        self._newest_before_list.pop(namespace, None)
        for uid, followed in list(self._memory.followed.items()):
            if followed.namespace == namespace and uid not in uids:
                self._drop(followed, at, "Deleted").emit("deleted", reason=IN_GAP)
                self._names.end(uid)

    def unwatch(self, namespace: str, at: int) -> None:
        """Its Workloads stay unfinished in the record."""
        for followed in list(self._memory.followed.values()):
            if followed.namespace == namespace:
                self._drop(followed, at, UNWATCHED)

    def _drop(self, followed: Followed, at: int, reason: str) -> Change:
        """Takes it out of its queue, where no delivery says so."""
        change = Change(followed.job, _NO_OBJECT, True, at, self._emit)
        self._release(change, reason)
        change.emit("workload_deleted", reason=reason)
        return change

    def _release(self, change: Change, reason: str) -> None:
        state = change.job.workload
        if state and state.usage is not None:
            change.emit("quota_released", reason=reason, usage=state.usage)
            state.usage = None

    def _note_missed_eviction(self, followed: Followed, workload: Json, at: int) -> None:
        """It was evicted and admitted again in the gap, perhaps in another flavor."""
        state = followed.job.workload
        change = Change(followed.job, workload, False, at, self._emit)
        if state is None or not state.reserved or not change.is_true("QuotaReserved"):
            return
        if objects.reported(change.conditions["QuotaReserved"].get("lastTransitionTime")) == followed.reserved_stamp:
            return
        if not state.evicted:
            change.emit("evicted", reason=IN_GAP)
        self._release(change, "Evicted")
        state.reserved = state.admitted = state.evicted = False

    def _request(self, workload: Json) -> tuple[str | None, tuple[PodSet, ...]]:
        pod_sets = []
        for position, (name, pods, requests) in enumerate(pod_sets_of(workload)):
            bounded = tuple((resource, min(amount, units.MAX_STORED)) for resource, amount in requests)
            pod_sets.append(PodSet(f"set-{position}" if self._hashes_names else name, pods, bounded))
        return workload["spec"].get("queueName") or None, tuple(pod_sets)

    def _class(self, queue: str, spec: Json) -> str:
        """One for each LocalQueue and priority."""
        priority = _priority_class(spec) or spec.get("priority")
        name = f"{queue}:{priority}" if priority else queue
        classes = self._memory.classes
        return name if name in classes or len(classes) < MAX_CLASSES else OTHER_CLASS

    def _add(self, workload: Json, at: int, *, is_changed: bool = False) -> Followed:
        metadata, spec = workload["metadata"], workload["spec"]
        uid, namespace = metadata["uid"], metadata["namespace"]
        local_queue, pod_sets = self._request(workload)
        queue = names.queue_key(None if namespace == self._own_namespace else namespace, local_queue or "(none)")
        admission = workload.get("status", ABSENT).get("admission") or ABSENT
        name = self._names.by_uid[uid] = discretion.job_name(metadata, hashed=self._hashes_names, is_changed=is_changed)
        event = Event(
            "submitted",
            at,
            name,
            self._class(queue, spec),
            admission.get("clusterQueue") or self._cluster_queues.get(queue),
            spec.get("priority", 0),
            uid,
            metadata.get("resourceVersion"),
            objects.reported(metadata.get("creationTimestamp")),
            namespace=namespace,
            local_queue=local_queue,
            pod_sets=pod_sets,
            priority_class=_priority_class(spec),
            placement=_placement(spec),
        )
        self._emit(event)
        return self._memory.followed[uid]

    def _find(self, workload: Json, at: int) -> Followed | None:
        """One that got another queue or size while it waited is another request, and so is recorded again."""
        metadata = workload["metadata"]
        followed = self._memory.followed.get(metadata["uid"])
        if followed is None:
            # A late write of Kueue's can take the condition Finished off again.
            if metadata["uid"] in self._names.by_uid:
                return None
            followed = self._add(workload, at)
        elif followed.generation != metadata.get("generation"):
            holds_quota = followed.job.workload is not None and followed.job.workload.usage is not None
            if not holds_quota and followed.request != self._request(workload):
                self._drop(followed, at, CHANGED).emit("deleted", reason=CHANGED)
                followed = self._add(workload, at, is_changed=True)
        followed.generation = metadata.get("generation")
        followed.key = f"{metadata['namespace']}/{metadata['name']}"
        return followed

    def _follow(self, workload: Json, gone: bool, at: int) -> Change | None:
        followed = self._find(workload, at)
        if followed is None:
            return None
        change = Change(followed.job, workload, gone, at, self._emit)
        state = followed.job.workload
        was_running = state is not None and state.admitted
        if change.is_true("QuotaReserved") and not (state and state.reserved):
            self._release_replaced(workload, at)
        workloads.track(change, self._names.by_uid)
        if gone or change.is_true("Finished"):
            self._end(followed, change, was_running=was_running)
        else:
            self._note_queueing(followed, change)
        return change

    def _release_replaced(self, workload: Json, at: int) -> None:
        """The new slice of an elastic job takes over the old one's quota, which Kueue may finish only afterwards."""
        replaced = (workload["metadata"].get("annotations") or ABSENT).get(_REPLACES)
        for other in self._memory.followed.values() if replaced else ():
            if other.key == replaced and other.namespace == workload["metadata"]["namespace"]:
                self._release(Change(other.job, _NO_OBJECT, False, at, self._emit), "Replaced")

    def _note_queueing(self, followed: Followed, change: Change) -> None:
        """A run's own Jobs are never deactivated while they wait, nor first seen after an eviction. These may be."""
        requeued = change.conditions.get("Requeued", ABSENT)
        is_active = change.obj["spec"].get("active", True)
        is_queued = is_active and not change.is_true("QuotaReserved") and requeued.get("status") != "False"
        if is_queued and not followed.is_queued:
            change.emit("requeued", reason=requeued.get("reason"))
        elif followed.is_queued and not is_queued:
            change.emit("evicted", reason=requeued.get("reason") if is_active else "Deactivated")

    def _end(self, followed: Followed, change: Change, *, was_running: bool) -> None:
        if not change.is_true("Finished"):
            change.emit("deleted", reason=WHILE_RUNNING if was_running else WHILE_WAITING)
        else:
            finished = change.conditions["Finished"]
            if followed.is_queued:
                change.emit("workload_deleted", reason="Finished")
            change.emit("failed" if finished.get("reason") in names.WORKLOAD_FAILURES else "completed", finished)
        self._names.end(change.obj["metadata"]["uid"])
