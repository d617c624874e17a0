"""The orders of deliveries that only some releases of Kueue give for plain pods."""

from types import SimpleNamespace

import pytest

from kueuebench.api import names
from kueuebench.api.request import JobRequest
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.manifests import Manifests, Owner
from tests.unit.builders import UID, plan


@pytest.fixture
def sent():
    (step,) = plan({"type": "control", "counts": [1], "workloadKind": "Pod"}).steps
    request = JobRequest("job", "team", "default", step.shapes["default"], "bench", "own")
    pod = Manifests(Owner("run", UID), step, 1, 0).build(request)
    pod["metadata"]["labels"][names.MANAGED] = "true"
    events = []
    tracker = Tracker(UID, events.append, step.kind)
    tracker.requested(request, 1)
    return SimpleNamespace(tracker=tracker, pod=pod, events=events)


def workload(uid, pod, *true):
    metadata = {"uid": uid, "ownerReferences": [{"kind": "Pod", "name": pod, "uid": pod}]}
    return {"metadata": metadata, "spec": {}, "status": {"conditions": [{"type": t, "status": "True"} for t in true]}}


def test_a_finished_workload_that_goes_after_its_successor_has_come_is_not_seen_anew(sent):
    """Kueue 0.19 finishes an evicted pod's Workload, and the garbage collector deletes it later."""
    old, new = workload("old", "job-0", "Evicted", "Finished"), workload("new", "job-1")
    for obj, gone in ((old, False), (new, False), (old, True), (new, False)):
        sent.tracker.observe("workloads", obj, gone, 2)
    assert [event.workload_uid for event in sent.events if event.event == "workload_created"] == ["old", "new"]
    assert [event.event for event in sent.events].count("evicted") == 1


@pytest.mark.parametrize(
    ("said", "ending", "ends_job"),
    [
        ("WorkloadEvictedDueToPreempted", "Evicted", False),
        ("WorkloadEvictedDueToDeactivatedDueToAdmissionCheck", "Deactivated", True),
        ("WorkloadDeleted", "Deleted", True),
        (None, "Deleted", True),
    ],
)
def test_only_a_pod_that_kueue_would_admit_again_is_left_for_a_replacement(sent, said, ending, ends_job):
    conditions = [{"type": "TerminationTarget", "status": "True", "reason": said}] if said else []
    sent.tracker.observe("pods", sent.pod | {"status": {"conditions": conditions}}, True, 2)
    assert [event.reason for event in sent.events if event.event == "pod_finished"] == [ending]
    assert sent.tracker.ended == ends_job
