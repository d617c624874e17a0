"""A dump of Workloads, as `kubectl get workloads -A -o json` or `-o yaml` prints it, in either API version."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from kueuebench.api import documents, loading, units, yaml_text
from kueuebench.api.base import Model
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.record.pod_sets import placement_of, pod_sets_of
from kueuebench.traces import draft, limits, sacct, times
from kueuebench.traces.column import plain, quoted
from kueuebench.traces.draft import Draft, Entry, Tally, UnusableRowError
from kueuebench.traces.trace import TracePods

COMMAND = "kubectl get workloads -A -o json"
_SPACE = re.compile(r"[\s\ufeff]*")
_DEFAULTED = ("cpu", "memory", "ephemeral-storage")
"""What a LimitRange may add. Other resources of an admission may be the outputs of a transformation."""
_UID_LENGTH = 36
"""Of one that an apiserver gave."""


def _time(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError(f"{quoted(text)} is not a time such as 2024-01-31T09:30:00Z; correct it")
    return times.since_epoch(moment)


def _checked_time(text: str) -> str:
    _time(text)
    return text


_Time = Annotated[str, AfterValidator(_checked_time)]
_Count = Annotated[int, Field(ge=0, le=limits.PODS)]


class _Metadata(Model):
    name: str
    namespace: str = "default"
    uid: str | None = None
    creation_timestamp: _Time | None = None
    labels: dict[str, Any] | None = None


class _Named(Model):
    name: str


class _PodSet(Model):
    count: _Count = 1


class _Spec(Model):
    pod_sets: list[_PodSet]
    queue_name: str = ""
    priority: Annotated[int, Field(ge=-limits.PRIORITY - 1, le=limits.PRIORITY)] | None = None
    priority_class_name: str | None = None
    priority_class_ref: _Named | None = None

    @property
    def priority_class(self) -> str | None:
        return self.priority_class_ref.name if self.priority_class_ref else self.priority_class_name or None


class _Condition(Model):
    type: str
    status: str | bool
    last_transition_time: _Time


class _Assignment(Model):
    name: str = "main"
    count: _Count | None = None
    resource_usage: dict[str, Any] | None = None


class _Admission(Model):
    cluster_queue: str = ""
    pod_set_assignments: list[_Assignment] | None = None


class _Statistics(Model):
    evictions: list[Any] | None = None


class _Status(Model):
    conditions: list[_Condition] | None = None
    admission: _Admission | None = None
    scheduling_stats: _Statistics | None = None


class _Workload(Model):
    """The fields that are read, apart from the pod templates."""

    metadata: _Metadata
    spec: _Spec
    status: _Status | None = None

    @property
    def conditions(self) -> list[_Condition]:
        return (self.status and self.status.conditions) or []

    @property
    def admission(self) -> _Admission:
        return (self.status and self.status.admission) or _Admission()

    @property
    def was_evicted(self) -> bool:
        is_counted = self.status and self.status.scheduling_stats and self.status.scheduling_stats.evictions
        return bool(is_counted) or any(condition.type in ("Evicted", "Requeued") for condition in self.conditions)

    def since(self, kind: str) -> int | None:
        """When the condition became true, if it is."""
        for condition in self.conditions:
            if condition.type == kind and str(condition.status).lower() == "true":
                return _time(condition.last_transition_time)
        return None

    def last_change(self) -> int:
        written = [self.metadata.creation_timestamp, *(each.last_transition_time for each in self.conditions)]
        return max(map(_time, filter(None, written)), default=0)


def _json_documents(text: str) -> Iterator[Any]:
    """One after another, as `jq` and a watch print them. The reader of YAML would take a hundred times as long."""
    decoder = json.JSONDecoder()
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise UserError(
                f"line {error.lineno}: this is not JSON ({error.msg}); correct it, or dump it again"
            ) from None
        except (RecursionError, ValueError):
            raise UserError("its JSON is nested too deeply, or has a number that is too long") from None
        yield document


def _objects(text: str) -> list[Any]:
    if text.lstrip().startswith(("{", "[")):
        read = list(_json_documents(text))
    elif len(text) > yaml_text.EXPORT_LIMITS.bytes:
        raise UserError(f"it is over the limit of {yaml_text.EXPORT_LIMITS.mebibytes} MiB for YAML; use {COMMAND}")
    else:
        read = yaml_text.documents(text, "as YAML", yaml_text.EXPORT_LIMITS)
    unlisted = [item for document in read for item in (document if isinstance(document, list) else [document])]
    return list(documents.flatten(unlisted))


def _is_workload(obj: Any) -> bool:
    """The items of a list that comes straight from the apiserver may have no kind."""
    match obj:
        case {"kind": kind}:
            return plain(str(kind)) == "workload"
        case {"spec": {"podSets": _}}:
            return True
    return False


def _refuse_others(objects: list[Any]) -> None:
    match objects:
        case []:
            raise UserError(f"it has no Workloads; see that {COMMAND} lists some")
        case [{"jobs": list()}, *_]:
            raise UserError(f"the output of sacct --json is not read; use: {sacct.COMMAND}")
        case [{"attempts": list(), "jobid": _}, *_]:
            raise UserError("Philly's cluster_job_log is not read; make a CSV of it, with one row for each job")
    if not any(map(_is_workload, objects)):
        raise UserError(f"it holds no Workloads; use the output of {COMMAND}, or a CSV")


def _pod_sets(obj: Json, workload: _Workload, guesses: list[str]) -> tuple[TracePods, ...]:
    """As they were admitted, which may be with fewer pods, and with a LimitRange's defaults."""
    assignments = {assignment.name: assignment for assignment in workload.admission.pod_set_assignments or ()}
    sets = []
    for pod_set, written, spec in zip(pod_sets_of(obj), obj["spec"]["podSets"], workload.spec.pod_sets, strict=True):
        assignment = assignments.get(pod_set.name, _Assignment())
        pods = spec.count if assignment.count is None else assignment.count
        if pods < spec.count:
            guesses.append("it was admitted with fewer pods than it asked for, and is replayed with those")
        if not pods:
            continue
        requests = dict(pod_set.requests)
        for resource, total in (assignment.resource_usage or {}).items():
            if resource in _DEFAULTED and (charged := units.stored_amount(resource, total) // pods):
                requests[resource] = max(charged, requests.get(resource, 0))
        if any(amount * pods >= units.MAX_STORED for amount in requests.values()):
            raise ValueError("a request is larger than any real one; correct it")
        sets.append(TracePods(pods, tuple(sorted(requests.items())), placement_of(written)))
    if not sets:
        raise UnusableRowError("it has no pods")
    return tuple(sets)


def _entry(row: int, job_id: str, obj: Json, workload: _Workload, dumped_at: int) -> Entry:
    if not workload.metadata.creation_timestamp:
        raise UnusableRowError(draft.NO_ARRIVAL)
    created, admitted = _time(workload.metadata.creation_timestamp), workload.since("Admitted")
    finished = workload.since("Finished")
    if admitted is None:
        raise UnusableRowError("it is not admitted, so it has no run time")
    run_time = (dumped_at if finished is None else finished) - admitted
    if run_time < 0:
        raise UnusableRowError(draft.NEGATIVE_RUN_TIME)
    if run_time > limits.DURATION:
        raise UserError(f"it runs for more than the limit of {limits.YEARS} years; correct its times")
    guesses = [draft.STILL_RUNNING] if finished is None else []
    wait: int | None = admitted - created
    if workload.was_evicted:
        guesses.append("it was evicted, so its run time is that of its last attempt, and its real wait is left out")
        wait = None
    elif admitted < created:
        guesses.append(draft.EARLY_START)
        wait = None
    try:
        pod_sets = _pod_sets(obj, workload, guesses)
    except ValueError as error:
        raise UserError(f"spec.podSets: {error}") from None
    except (TypeError, AttributeError, LookupError):
        raise UserError("spec.podSets: a template is not that of a pod; dump the Workload again") from None
    entry = Entry(row, job_id, created, run_time, pod_sets, wait, tuple(guesses), finished is None)
    uid = workload.metadata.uid or ""
    return entry._replace(
        priority=workload.spec.priority or 0,
        priority_class=workload.spec.priority_class,
        kueue_order=(created, uid if len(uid) == _UID_LENGTH else ""),
    )


def _labelled(found: Draft, workloads: list[_Workload], keys: list[str]) -> None:
    """Gives the draft its columns. `keys` are what the flags ask for, each of which may be a label."""
    found.columns = {
        "queue": [f"{each.metadata.namespace}/{each.spec.queue_name}" for each in workloads],
        "queueName": [each.spec.queue_name for each in workloads],
        "namespace": [each.metadata.namespace for each in workloads],
        "clusterQueue": [each.admission.cluster_queue for each in workloads],
        "priorityClass": [each.spec.priority_class or "" for each in workloads],
        "priority": [str(each.spec.priority or 0) for each in workloads],
    }
    found.queue_columns = ("queue", "queueName", "namespace", "clusterQueue")
    found.priority_columns = ("priorityClass", "priority", *found.queue_columns)
    for key in keys:
        values = [str((each.metadata.labels or {}).get(key, "")) for each in workloads]
        if any(values):
            found.columns.setdefault(key, values)


def _latest(objects: list[Any], tally: Tally) -> list[tuple[str, Json, _Workload]]:
    """Each Workload once, as it was seen last, with its place in the file."""
    latest: dict[object, tuple[str, Json, _Workload]] = {}
    for number, obj in enumerate(objects, start=1):
        place = f"item {number}"
        if not _is_workload(obj):
            tally.drop("it is not a Workload", place)
            continue
        try:
            workload = loading.validate(_Workload, obj)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        metadata = workload.metadata
        key = (metadata.namespace, metadata.name, metadata.uid, metadata.creation_timestamp)
        if key in latest:
            tally.drop("a later item is the same Workload", latest[key][0])
        latest[key] = (place, obj, workload)
    return list(latest.values())


def read(text: str, label_keys: list[str]) -> Draft:
    objects = _objects(text)
    _refuse_others(objects)
    tally = Tally()
    items = _latest(objects, tally)
    workloads = [workload for _, _, workload in items]
    found = Draft("workloads", len(objects), tally, [place for place, _, _ in items], {}, is_from_kueue=True)
    _labelled(found, workloads, label_keys)
    tally.note(
        "A dump lacks the Workloads that were deleted, as by a Job's TTL, so the real load may have been higher."
    )
    tally.note("Times are whole seconds. A run time is from Admitted to Finished, and includes the pods' start.")
    dumped_at = max(workload.last_change() for workload in workloads)
    full_names = {(each.metadata.namespace, each.metadata.name) for each in workloads}
    are_names_unique = len({name for _, name in full_names}) == len(full_names)
    for row, (place, obj, workload) in enumerate(items):
        metadata = workload.metadata
        job_id = metadata.name if are_names_unique else f"{metadata.namespace}/{metadata.name}"
        try:
            found.entries.append(_entry(row, job_id, obj, workload, dumped_at))
        except UnusableRowError as reason:
            tally.drop(str(reason), place)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
    return found
