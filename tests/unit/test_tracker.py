"""Orders and states that the sandbox produces too seldom to test there."""

import pytest

from kueuebench.api.names import RUN_LABEL
from kueuebench.kinds.workload import KIND as BARE
from kueuebench.record.objects import workload_run
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker
from tests.unit.builders import UID

ADMITTED = {"QuotaReserved": "True", "Admitted": "True"}


def workload(job="j", owner="job-uid", *, uid=None, message="", reclaimed=0, active=True, **states):
    conditions = [
        {"type": k, "status": v, "reason": "Preempted" if k == "Evicted" else k, "message": message}
        for k, v in states.items()
    ]
    assignment = {"name": "main", "count": 4, "flavors": {"cpu": "f"}, "resourceUsage": {"cpu": "1200m"}}
    status = {"conditions": conditions, "admission": {"clusterQueue": "q", "podSetAssignments": [assignment]}}
    return {
        "metadata": {
            "name": f"w-{job}",
            "uid": uid or f"w-{job}",
            "ownerReferences": [{"kind": "Job", "name": job, "uid": owner}],
        },
        "spec": {"podSets": [{"name": "main", "count": 4}], "active": active},
        "status": status | ({"reclaimablePods": [{"name": "main", "count": reclaimed}]} if reclaimed else {}),
    }


def record(*objects, gone=False):
    events = []
    tracker = Tracker(UID, events.append)
    for name in ("j", "k"):
        tracker.submitted(JobState(name, "default", "q", 0, 0, uid="job-uid"), 0, 0)
    for obj in objects:
        tracker.observe("workloads", obj, gone and obj is objects[-1], 1)
    return events[2:], tracker


def kinds(events):
    return [event.event for event in events]


def test_a_first_state_that_is_admitted_and_evicted_at_once():
    events, _ = record(workload(**ADMITTED, Evicted="True"))
    assert kinds(events) == ["workload_created", "quota_reserved", "admitted", "preempted", "evicted"]


def test_status_that_goes_backwards_is_taken_as_it_comes():
    evicted, finished = workload(**ADMITTED, Evicted="True"), workload(**ADMITTED, Finished="True")
    events, tracker = record(evicted, workload(**ADMITTED), finished, evicted)
    assert (
        kinds(events)[3:] == ["preempted", "evicted", "quota_released", "preempted", "evicted"]
        and tracker.admitted == 1
    )


def on(node, unhealthy=(), **states):
    found = workload(**ADMITTED, **states)
    placement = {"levels": ["kubernetes.io/hostname"], "domains": [{"values": [node], "count": 4}]}
    found["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] = placement
    found["status"]["unhealthyNodes"] = [{"name": name} for name in unhealthy]
    return found


def test_a_node_that_kueue_will_replace_is_recorded_once_each_time():
    failing = on("first", unhealthy=["first"])
    events, _ = record(on("first"), failing, failing, on("first"), failing, on("second"))
    assert kinds(events)[4:] == ["node_unhealthy", "node_unhealthy", "placed"]
    assert events[4].node == "first"


def test_a_workload_that_has_finished_is_not_placed_again():
    events, _ = record(on("first"), on("second"), on("second", Finished="True"), on("third"))
    assert [event.domains for event in events if event.event == "placed"] == [(("first", 4),), (("second", 4),)]


@pytest.mark.parametrize("rest", ["(UID: w-k) due to x", "(UID: w-k, JobUID: UNKNOWN) due to x; preemptor path: /c/q"])
def test_the_preemptor_is_found_in_every_versions_message_and_a_stranger_is_not_named(rest):
    victim = workload(**ADMITTED, Evicted="True", message=f"Preempted to accommodate a workload {rest}")
    assert record(workload("k"), victim)[0][-2].preemptor == "k"
    assert record(victim)[0][-2].preemptor is None and "w-k" not in str(record(victim)[0])


def test_usage_is_the_admissions_total_and_shrinks_as_pods_finish():
    events, _ = record(
        workload(**ADMITTED), workload(**ADMITTED, reclaimed=3), workload(**ADMITTED, reclaimed=3, Finished="True")
    )
    assert [(e.event, e.usage[0][2]) for e in events if e.event.startswith("quota")] == [
        ("quota_reserved", 1200),
        ("quota_reclaimed", 300),
        ("quota_released", 300),
    ]


def test_deactivation_and_deletion_release_quota_while_it_still_reads_reserved():
    assert record(workload(**ADMITTED), workload(**ADMITTED, active=False))[0][-1].reason == "Deactivated"
    assert kinds(record(workload(**ADMITTED), workload(**ADMITTED), gone=True)[0])[-2:] == [
        "quota_released",
        "workload_deleted",
    ]


def test_a_workload_in_backoff_is_requeued_only_when_that_ends():
    released = {"QuotaReserved": "False", "Admitted": "False"}
    held = [workload(**ADMITTED), workload(**released, Requeued="False")]
    assert (
        "requeued" not in kinds(record(*held)[0])
        and kinds(record(*held, workload(**released, Requeued="True"))[0])[-1] == "requeued"
    )


def test_a_change_of_priority_is_recorded_once():
    raised = workload()
    raised["spec"]["priority"] = 1000
    events, _ = record(workload(), raised, raised)
    assert [(event.event, event.priority) for event in events] == [("workload_created", 0), ("reprioritized", 1000)]


@pytest.mark.parametrize(
    ("reason", "ending"), [("Succeeded", "completed"), ("Failed", "failed"), ("OutOfSync", "failed")]
)
def test_a_bare_workload_that_finished_badly_has_failed(reason, ending):
    events = []
    tracker = Tracker(UID, events.append, BARE)
    tracker.submitted(JobState("w-j", "default", "q", 0, 0), 0, 0)
    finished = workload(owner=UID)
    finished["status"]["conditions"] = [{"type": "Finished", "status": "True", "reason": reason}]
    tracker.observe("workloads", finished, False, 1)
    assert (events[-1].event, events[-1].reason) == (ending, reason)


@pytest.mark.parametrize(
    ("owner", "run"),
    [
        ("kb-0a1b2c3d0000-2-1-17", "kb-0a1b2c3d0000"),
        ("kb-0a1b2c3d0000-2-1-17-3", "kb-0a1b2c3d0000"),
        ("kb-0a1b2c3d0000-2-1-17-copy", None),
        ("mine", None),
    ],
)
def test_a_workload_is_a_runs_by_its_owner_whatever_its_labels(owner, run):
    labelled = workload(owner)
    labelled["spec"]["podSets"][0]["template"] = {"metadata": {"labels": {RUN_LABEL: UID}}}
    assert workload_run(labelled) == run


def test_a_workload_of_another_job_with_our_jobs_name_is_not_ours():
    assert record(workload(owner="someone-elses", **ADMITTED))[0] == []
