"""Phases, turns, and the three ways to end a run early."""

import json

from tests.e2e.harness import assert_passed, condition, eventually, result
from tests.e2e.test_scenarios import temporary_objects

SHORT = {"type": "control", "name": "short", "counts": [2]}
LONG = {"type": "backlog", "name": "long", "counts": [6], "job": {"cpu": 1, "duration": "10m"}}


def is_waiting(run):
    return condition(run, "Reconciling").get("reason") == "WaitingForTurn"


def test_a_queue_name_alone_runs_the_local_safe_profile(cluster):
    team, name = cluster.team("team-a"), "a" * 63 + "." + "b" * 63 + "." + "c" * 63 + "." + "d" * 61
    spec = {"queueName": "bench", "job": {"duration": "0s"}}
    manifest = {
        "apiVersion": "kueuebench.io/v1alpha1",
        "kind": "BenchmarkRun",
        "metadata": {"name": name},
        "spec": spec,
    }

    def kubectl(*args, **more):
        return cluster.kubectl("-n", "team-a", *args, kubeconfig=team.kubeconfig, **more)

    assert kubectl("apply", "-f", "-", stdin=json.dumps(manifest)).returncode == 0
    run = team.wait(name)
    assert_passed(run)
    assert [(r["variant"], r["count"]) for r in run["status"]["results"]] == [
        (v, c) for c in (2, 4, 8) for v in ("kueue", "direct")
    ]
    assert {row["priority"] for row in team.rows(run, "jobs")} == {0, None}
    heading, row = (line.split() for line in kubectl("get", "brun", name).stdout.splitlines())
    assert (
        heading == ["NAME", "PHASE", "VERDICT", "PROGRESS", "P95-MS", "AGE", "REASON", "FAILED-CHECK"]
        and row[-1] == "Passed"
    )
    assert row[1:5] == ["Completed", "Passed", "28/28", str(run["status"]["admissionP95Milliseconds"])]
    assert "as a multiple of the live quota" in " ".join(
        kubectl("explain", "brun.spec.scenarios.pressure").stdout.split()
    )
    events = f"/api/v1/namespaces/team-a/events?fieldSelector=involvedObject.uid={run['metadata']['uid']}"
    assert {event["reason"] for event in team.api.items(events)} == {"Started", "Measuring", "Passed"}
    eventually(lambda: not team.get(name)["metadata"].get("finalizers"))
    assert kubectl("delete", "brun", name).returncode == 0
    eventually(lambda: not team.folder(run).exists())


def test_cancel_cleans_up_and_keeps_what_was_measured(tenant):
    name = tenant.start(SHORT, LONG, {"type": "control", "name": "never"})
    tenant.wait(name, lambda run: run["status"].get("progress", {}).get("admitted") == 6)
    for change in ({"timeout": "5m"}, {"queueName": "other"}, {"job": None}, {"job": {"pods": 2}}):
        refusal = tenant.api.send("PATCH", f"{tenant.runs}/{name}", {"spec": change})
        assert refusal.status_code == 422 and "cannot change after creation" in refusal.text
    tenant.cancel(name)
    run = tenant.wait(name)
    assert not tenant.leftovers()
    assert (run["status"]["phase"], run["status"]["verdict"], run["status"]["observedGeneration"]) == (
        "Cancelled",
        "Inconclusive",
        2,
    )
    assert result(run, scenario="short")["completed"] == 2
    cut = result(run, scenario="long")
    assert (cut["submitted"], cut["admitted"], cut["completed"], cut["failed"], cut["partial"]) == (6, 4, 0, 0, True)
    assert "completedPerHour" not in cut and len(run["status"]["results"]) == 2
    assert [row["outcome"] for row in tenant.rows(run, "jobs")] == ["completed"] * 2 + ["unfinished"] * 6
    tenant.api.patch(f"{tenant.runs}/{name}", {"spec": {"cancel": False}})
    assert (
        tenant.wait(name, lambda run: run["status"]["observedGeneration"] == 3)["status"]["results"]
        == run["status"]["results"]
    )


def test_a_timeout_cleans_up_and_keeps_what_was_measured(tenant):
    run = tenant.run(LONG, timeout="10s")
    assert not tenant.leftovers()
    assert (run["status"]["phase"], condition(run, "Stalled")["reason"]) == ("Failed", "TimedOut")
    assert result(run)["admitted"] == 4 and len(tenant.rows(run, "jobs")) == 6


def test_deleting_a_run_removes_its_objects_and_files_first(tenant):
    name = tenant.start(LONG)
    tenant.wait_for_running_pods(4)
    run = tenant.get(name)
    assert tenant.folder(run).exists()
    tenant.api.delete(f"{tenant.runs}/{name}")
    eventually(lambda: tenant.get(name) is None)
    assert not tenant.leftovers() and not tenant.folder(run).exists()


def test_deleting_a_run_and_orphaning_its_jobs_removes_its_queues_and_says_what_is_left(cluster):
    platform = cluster.platform
    name = platform.start(LONG | {"queues": [{"name": "q", "quota": {"cpu": 2}}]})
    platform.wait_for_running_pods(2)
    run = platform.api.call("DELETE", f"{platform.runs}/{name}", {"propagationPolicy": "Orphan"})
    eventually(lambda: platform.get(name) is None)
    events = f"/api/v1/namespaces/platform/events?fieldSelector=involvedObject.uid={run['metadata']['uid']}"
    left = platform.api.items(platform.jobs)
    if left:  # the garbage collector may be slower to orphan them than the operator is to delete them
        (event,) = eventually(lambda: [e for e in platform.api.items(events) if e["reason"] == "ObjectsRemain"])
        assert f"{len(left)} jobs" in event["message"] and "--cascade=orphan" in event["message"]
    for job in left:
        platform.api.delete(f"{platform.jobs}/{job['metadata']['name']}")
    eventually(lambda: not platform.leftovers() and not temporary_objects(cluster))


def test_a_job_whose_run_label_was_taken_off_is_still_removed(tenant):
    name = tenant.start(LONG)
    job = tenant.wait_for_running_pods(4)[0]["metadata"]["ownerReferences"][0]["name"]
    tenant.api.patch(f"{tenant.jobs}/{job}", {"metadata": {"labels": {"kueuebench.io/run-uid": None}}})
    tenant.cancel(name)
    assert condition(tenant.wait(name), "CleanedUp")["status"] == "True" and not tenant.leftovers()


def test_runs_that_share_a_cohort_take_turns_and_name_only_their_own(cluster):
    one, two = (cluster.tenant(cohortName="turns") for _ in range(2))
    first = one.start({"type": "control", "counts": [1], "job": {"duration": "10m"}}, name="first")
    one.wait_for_running_pods()
    second, third, dropped = one.start(SHORT), two.start(SHORT), two.start(SHORT)
    assert "BenchmarkRun first" in condition(one.wait(second, is_waiting), "Reconciling")["message"]
    waiting = two.wait(third, is_waiting)
    assert waiting["status"]["phase"] == "Pending" and not two.leftovers()
    assert "first" not in str(waiting["status"]) and one.namespace not in str(waiting["status"])
    two.cancel(dropped)
    assert two.wait(dropped)["status"]["phase"] == "Cancelled"
    one.cancel(first)
    spans = []
    for tenant, name in ((one, second), (two, third)):
        assert_passed(run := tenant.wait(name))
        times = [row["observed_at"] for row in tenant.rows(run, "events")]
        spans.append((min(times), max(times)))
    earlier, later = sorted(spans)
    assert earlier[1] < later[0]
