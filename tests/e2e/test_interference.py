"""What people do beside a run is told as that, and never held against Kueue."""

from tests.e2e.harness import check, eventually

HOLDS_ALL = {"cpu": 4, "duration": "6s"}


def outcomes(run, *names):
    return [check(run, name)["outcome"] for name in names]


def test_a_tenants_own_job_with_the_runs_label_is_still_a_competitor(tenant):
    name = tenant.start({"type": "control", "counts": [2], "job": HOLDS_ALL | {"duration": "4s"}})
    labels = {"kueuebench.io/run-uid": tenant.get(name)["metadata"]["uid"]}
    tenant.wait_for_running_pods()
    tenant.other_job("copy", cpu="4", labels=labels, duration="1s")
    run = tenant.wait(name)
    assert run["status"]["verdict"] == "Inconclusive"
    assert "up to 1 other Workloads competed" in check(run, "QueueUndisturbed")["message"]


def test_a_job_that_is_given_a_higher_priority_and_preempts_is_no_fault_of_kueues(tenant):
    name = tenant.start({"type": "control", "counts": [2], "job": HOLDS_ALL | {"priorityClassName": "low"}})
    tenant.wait_for_running_pods()
    (waiting,) = eventually(lambda: [job for job in tenant.api.items(tenant.jobs) if job["spec"]["suspend"]])
    raised = {"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}
    tenant.api.patch(f"{tenant.jobs}/{waiting['metadata']['name']}", raised)
    run = tenant.wait(name)
    assert (run["status"]["verdict"], run["status"]["results"][0]["preemptions"]) == ("Inconclusive", 1)
    assert outcomes(run, "PreemptionLegal", "QueueUndisturbed") == ["NotCheckable", "Failed"]
    assert f"changed the priority of {waiting['metadata']['name']}" in check(run, "QueueUndisturbed")["message"]


def test_other_peoples_workloads_that_a_run_may_preempt_are_counted_and_not_named(cluster, tenant):
    for number in range(3):
        tenant.other_job(f"real-work-{number}", cpu="1")
    tenant.wait_for_running_pods(3)
    with cluster.limits(tenant, preemptOthers=True):
        run = tenant.run({"type": "control", "counts": [1], "job": {"cpu": 4, "priorityClassName": "high"}})
    assert (run["status"]["phase"], run["status"]["verdict"]) == ("Completed", "Inconclusive")
    for name in ("PreemptionLegal", "QueueUndisturbed"):
        assert "preempted 3 Workloads of other people" in check(run, name)["message"]
    assert "real-work" not in str([run["status"], tenant.record(run), tenant.rows(run, "events")])
