"""A run from its creation to its last status, and each way in which it can end early."""

import asyncio
from itertools import pairwise

import pytest

from tests.simulation.with_operator import until

SHORT = {"type": "control", "name": "short", "counts": [2]}
LONG = {"type": "backlog", "name": "long", "counts": [6], "job": {"cpu": 1, "duration": "10m"}}
QUEUES = {"queues": [{"name": "q", "quota": {"cpu": 4}}]}


async def running_pods(cluster, count):
    def running():
        return [pod for pod in cluster.store.list("pods", "team") if pod["status"].get("phase") == "Running"]

    await until(lambda: len(running()) >= count)


def temporary_objects(cluster):
    listed = [
        obj for plural in ("localqueues", "clusterqueues", "resourceflavors") for obj in cluster.store.list(plural)
    ]
    return [obj["metadata"]["name"] for obj in listed if obj["metadata"]["name"].startswith("kb-")]


def announced(cluster, reason):
    return [event["message"] for event in cluster.store.list("events", "team") if event["reason"] == reason]


@pytest.mark.parametrize("kind", ["Job", "Workload"])
async def test_a_run_passes_and_leaves_nothing_behind(operator, kind):
    run = await operator.run({"type": "control", "counts": [3], "workloadKind": kind})
    assert (run.status["verdict"], run.result["completed"], run.status["progress"]["summary"]) == ("Passed", 3, "3/3")
    assert not run.leftovers() and run.condition("CleanedUp")["status"] == "True"
    deleted = run.rows("events", event="deleted")
    assert [(row["reason"], row["class"], row["cluster_queue"]) for row in deleted] == [
        ("Teardown", "default", "bench-team")
    ] * 3


async def test_a_jobs_first_event_has_its_whole_request(operator):
    run = await operator.run({"type": "control", "counts": [1]}, job={"cpu": "250m", "pods": 2, "duration": "3s"})
    first = run.rows("events")[0]
    assert (first["event"], first["namespace"], first["local_queue"]) == ("submitted", "team", "bench")
    (pod_set,) = first["pod_sets"]
    assert first["duration_milliseconds"] == 3000 and pod_set["pods"] == 2 and "250" in str(pod_set["requests"])


async def test_cancel_keeps_what_was_measured(operator, cluster):
    run = operator.apply(SHORT, LONG, {"type": "control", "name": "never"})
    await running_pods(cluster, 4)
    run.cancel()
    await run.ended(at_most=10)
    short, cut = run.status["results"]
    assert (run.status["phase"], run.status["verdict"], short["completed"]) == ("Cancelled", "Inconclusive", 2)
    assert (cut["submitted"], cut["admitted"], cut["partial"]) == (6, 4, True) and not run.leftovers()


async def test_a_cancel_in_the_quiet_time_sends_nothing(operator, cluster):
    operator.configure(quietPeriod="1m")
    run = operator.apply(SHORT)
    await run.reaches("Measuring")
    run.cancel()
    await run.ended(at_most=10)
    assert run.status["phase"] == "Cancelled" and "results" not in run.status
    assert not cluster.apiserver.requests(verb="create", resource="jobs", dry_run=False)


async def test_the_timeout_ends_a_run_on_time(operator):
    run = await operator.run(LONG, timeout="2m")
    assert (run.status["phase"], run.reason, run.result["admitted"]) == ("Failed", "TimedOut", 4)
    (attempt,) = run.record["attempts"]
    quiet_seconds = 5
    assert (attempt["endedAt"] - attempt["startedAt"]) / 1e6 == pytest.approx(120 - quiet_seconds, abs=0.1)
    assert not run.leftovers()


async def test_a_step_in_which_nothing_happens_ends_after_the_stall_timeout(operator, cluster):
    cluster.kueue.hang()
    run = await operator.run(SHORT, policy={"stallTimeout": "40s"})
    assert run.reason == "Stalled" and "nothing happened for 41 s, with 2 of 2 Jobs unfinished" in run.message


async def test_a_job_may_run_for_longer_than_the_stall_timeout(operator):
    run = await operator.run(SHORT, job={"duration": "90s"}, policy={"stallTimeout": "10s"})
    assert run.status["verdict"] == "Passed"


async def test_deleting_a_run_removes_its_objects_queues_and_files(operator, cluster):
    run = operator.apply(LONG | QUEUES)
    await running_pods(cluster, 4)
    assert run.folder.exists() and temporary_objects(cluster)
    run.delete()
    await until(lambda: run.object is None, at_most=10)
    assert not run.leftovers() and not temporary_objects(cluster) and not run.folder.exists()


@pytest.mark.parametrize("seconds", [1, 1.5, 2, 2.5, 3])
async def test_a_run_deleted_the_moment_that_it_has_ended_leaves_no_files(operator, seconds):
    run = operator.apply({"type": "control", "counts": [1], "job": {"duration": f"{round(seconds * 1000)}ms"}})
    await run.ended(every=0.01)
    assert run.folder.exists()
    run.delete()
    await until(lambda: not run.folder.exists(), at_most=10)


async def test_deleting_a_run_and_orphaning_its_jobs_ends_promptly_and_says_what_is_left(operator, cluster):
    run = operator.apply(LONG | QUEUES)
    await running_pods(cluster, 4)
    cluster.store.orphan(run.object)
    run.delete()
    await until(lambda: run.object is None, at_most=10)
    (message,) = announced(cluster, "ObjectsRemain")
    assert "6 jobs" in message and "--cascade=orphan" in message
    assert len(cluster.store.list("jobs", "team")) == 6 and not temporary_objects(cluster)


async def test_a_job_whose_label_was_taken_off_is_still_removed(operator, cluster):
    run = operator.apply(SHORT | QUEUES, job={"duration": "20s"})
    await running_pods(cluster, 2)
    for plural in ("jobs", "localqueues"):
        labelled = next(obj for obj in cluster.store.list(plural, "team") if obj["metadata"]["name"].startswith("kb-"))
        cluster.store.patch(plural, labelled, {"metadata": {"labels": {"kueuebench.io/run-uid": None}}})
    await run.ended(at_most=40)
    assert run.check("AllJobsAccounted")["outcome"] == "Failed" and run.condition("CleanedUp")["status"] == "True"
    assert not run.leftovers() and not temporary_objects(cluster)


async def test_somebody_elses_job_with_the_runs_label_is_left_alone(operator, cluster):
    run = operator.apply(SHORT)
    metadata = {"namespace": "team", "name": "look-alike", "labels": {"kueuebench.io/run-uid": run.uid}}
    cluster.store.create(
        "jobs", {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": True}}
    )
    await run.ended()
    assert run.status["verdict"] == "Passed" and run.leftovers() == ["look-alike"]


async def test_objects_that_will_not_go_stop_the_next_step(operator, cluster):
    run = operator.apply(SHORT, SHORT | {"name": "next"}, job={"duration": "5s"})
    await running_pods(cluster, 2)
    cluster.store.patch("jobs", cluster.store.list("jobs", "team")[0], {"metadata": {"finalizers": ["x.io/stay"]}})
    await run.ended(at_most=140)
    assert run.reason == "CleanUpFailed" and "1 jobs could not be removed: nothing went away for 120 s" in run.message
    assert [result["scenario"] for result in run.status["results"]] == ["short"]


async def test_a_job_that_lands_after_its_sender_gave_up_is_removed_too(operator, cluster):
    run = operator.apply(LONG)
    await running_pods(cluster, 4)
    late = cluster.store.list("jobs", "team")[0]
    cluster.store.patch("jobs", late, {"metadata": {"finalizers": ["x.io/slow"]}})
    run.cancel()
    await asyncio.sleep(10)
    metadata = {key: late["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
    cluster.store.create("jobs", {**late, "metadata": metadata | {"name": late["metadata"]["name"] + "9"}})
    cluster.store.patch("jobs", late, {"metadata": {"finalizers": None}})
    await run.ended(at_most=10)
    assert not run.leftovers() and run.condition("CleanedUp")["status"] == "True"


async def test_more_objects_than_are_listed_at_once_are_all_removed(operator, monkeypatch):
    monkeypatch.setattr("kueuebench.engine.cleanup.remover.DELETES_PER_LIST", 7)
    monkeypatch.setattr("kueuebench.record.tracker.REMEMBERED_JOBS", 3)
    run = await operator.run({"type": "control", "counts": [21], "workloadKind": "Workload"})
    assert run.status["verdict"] == "Passed" and not run.leftovers()
    assert len({row["job"] for row in run.rows("events", event="deleted")}) == 21


async def test_a_pause_repeats_the_step_and_does_not_count_against_the_timeout(operator, cluster):
    run = operator.apply(SHORT, job={"duration": "20s"}, timeout="1m")
    await running_pods(cluster, 2)
    operator.engine.line.pause(True)
    await run.reaches("Paused")
    assert not run.leftovers()
    await asyncio.sleep(600)
    operator.engine.line.pause(False)
    await run.ended()
    assert run.status["verdict"] == "Passed"
    assert [attempt["state"] for attempt in run.record["attempts"]] == ["Interrupted", "Finished"]
    assert 30_000 <= run.record["measuredMilliseconds"] < 35_000


@pytest.mark.parametrize("ending", ["Cancelled", "WaitedTooLong"])
async def test_a_paused_run_can_end(operator, cluster, ending):
    operator.configure(limits={"waitDuration": "5m"})
    run = operator.apply(SHORT, LONG | QUEUES)
    await running_pods(cluster, 4)
    operator.engine.line.pause(True)
    await run.reaches("Paused")
    if ending == "Cancelled":
        run.cancel()
    await run.ended(at_most=310)
    assert (run.reason, run.result["scenario"]) == (ending, "short") and not temporary_objects(cluster)


async def test_status_is_written_at_most_once_in_2_s_and_only_when_it_has_changed(operator, cluster):
    await operator.run({"type": "control", "counts": [30], "arrivals": {"perSecond": 3}, "job": {"duration": "1m"}})
    writes = cluster.apiserver.requests(verb="patch", resource="benchmarkruns/status")
    pauses = [later.at - earlier.at for earlier, later in pairwise(writes)]
    assert min(pauses) >= 2 and max(pauses) > 45


async def test_a_capacity_search_stops_where_kueues_memory_would_not_hold_the_next_rate(operator):
    operator.configure(kueue={"memoryLimit": "130Mi"})
    operator.cluster.kueue.memory = 100 * 2**20
    search = {"type": "capacity", "search": {"window": "10s"}, "job": {"cpu": "10m"}}
    run = await operator.run(search, thresholds=[{"scenario": "capacity", "metric": "turnaround.p95", "max": "1m"}])
    assert [result["count"] for result in run.status["results"]] == [10, 20, 40]
    assert "would not fit in Kueue's memory" in run.check("ScenarioHappened")["message"]


async def test_the_brake_stops_a_run_before_kueue_is_killed(operator, cluster):
    run = operator.apply(LONG)
    await running_pods(cluster, 4)
    cluster.kueue.memory = 1700 * 2**20
    await run.ended(at_most=10)
    assert run.reason == "Braked" and "to protect Kueue" in run.message and not run.leftovers()
