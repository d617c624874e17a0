"""A run of type observe, from its manifest to its figures. The queue `bench` has 4 CPUs."""

import asyncio

import pytest

from kueuebench.analysis.conclude import conclude
from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.run import RunSpec
from kueuebench.artifacts.reader import StoredRun
from tests.simulation.controller import condition
from tests.simulation.with_operator import until
from tests.unit.engine.others import (
    allow,
    apply,
    bare,
    finish,
    force_admission,
    observing,
    outcomes,
    row,
    send,
    set_conditions,
    workload_of,
)

CONTROL = {"type": "control", "counts": [2]}


def seconds(percentiles, figure="max"):
    return round(percentiles[f"{figure}Milliseconds"] / 1000)


def stored_text(run):
    return f"{run.rows('events')} {run.rows('jobs')} {run.rows('metrics')} {run.record} {run.status}"


async def test_it_times_what_arrives_and_writes_nothing(operator, cluster):
    run = await observing(operator, "100s")
    for number in range(3):
        send(cluster, f"j{number}", 20, cpu=2)
    await run.ended()

    assert run.status["verdict"] == "Passed", run.message
    result = run.result
    assert (result["submitted"], result["admitted"], result["completed"], result["peakPending"]) == (3, 3, 3, 3)
    assert (seconds(result["admissionLatency"], "p50"), seconds(result["admissionLatency"])) == (0, 20)
    assert seconds(result["turnaround"]) == 40
    assert result["quotaUtilisationBasisPoints"] == pytest.approx(10_000 * 3 * 2 * 20 / (4 * 100), rel=0.01)
    assert result["completedPerHour"] == 108 and result["observed"]["windowMilliseconds"] == 100_000
    assert result["timeSplit"]["quotaWaitMilliseconds"] == pytest.approx(20_000 / 3, rel=0.02)
    assert not {"overhead", "makespanMilliseconds", "completionRatioBasisPoints", "omitted"} & result.keys()
    assert [finding["cause"] for finding in run.status["findings"]] == ["Quota"]
    written = {request.plural for request in cluster.apiserver.log if request.method != "GET"}
    assert not written & {"jobs", "workloads", "pods", "localqueues"} and len(cluster.store.list("jobs")) == 3
    assert "secret" not in stored_text(run)
    stored = StoredRun(run.folder)
    assert conclude(stored.record, stored).wire()["results"] == run.record["results"]


async def test_work_at_the_edges_is_marked_and_in_no_percentile(operator, cluster):
    send(cluster, "over", 1)
    send(cluster, "running", 70, cpu=3)
    await asyncio.sleep(0.1)
    send(cluster, "waiting", 10, cpu=2)
    await asyncio.sleep(50)
    run = await observing(operator, "100s", thresholds=[{"metric": "admissionLatency.p95", "max": "5s"}])
    await asyncio.sleep(40)
    send(cluster, "endless", cpu=3)
    await asyncio.sleep(0.1)
    send(cluster, "starved", cpu=2)
    withdrawn = send(cluster, "withdrawn", cpu=2)
    await asyncio.sleep(7)
    cluster.store.delete("jobs", withdrawn)
    await run.ended()

    observed = run.result["observed"]
    assert run.result["submitted"] == 5 and observed["arrived"] == 3
    edges = ("runningAtStart", "waitingAtStart", "runningAtEnd", "waitingAtEnd", "withdrawn")
    assert [observed[name] for name in edges] == [1, 1, 1, 1, 1]
    assert seconds(run.result["admissionLatency"]) == 0 and "turnaround" not in run.result
    assert seconds(observed["atLeast"]["admissionLatency"], "p50") == 7
    assert (
        observed["longestWaitAtEndMilliseconds"] == observed["atLeast"]["admissionLatency"]["maxMilliseconds"] > 55_000
    )
    assert len(run.result["omitted"]) == 4
    assert run.status["admissionP95Milliseconds"] == observed["longestWaitAtEndMilliseconds"]
    # Only the Workload that got in was quick, and that must not pass.
    assert run.check("Threshold")["outcome"] == "Failed" and "is at least 5" in run.check("Threshold")["message"]
    assert [name for name, outcome in outcomes(run).items() if outcome == "Failed"] == ["Threshold"]

    running, waiting = row(run, "running"), row(run, "waiting")
    assert (running["at_start"], waiting["at_start"], row(run, "endless")["at_start"]) == ("Running", "Waiting", None)
    assert round((waiting["admitted_at"] - waiting["submitted_at"]).total_seconds()) == 70
    assert running["admitted_at"] == running["submitted_at"] and running["waits"] is None
    assert (row(run, "withdrawn")["outcome"], row(run, "withdrawn")["reason"]) == ("deleted", "WhileWaiting")
    assert row(run, "starved")["outcome"] == "unfinished" and running["duration_milliseconds"] is None


async def test_an_empty_window_is_no_pass_and_has_no_figures(operator, cluster):
    send(cluster, "over", 1)
    await asyncio.sleep(5)
    run = await apply(operator, "30s").ended()
    assert run.status["verdict"] == "Inconclusive" and "no Workload waited or ran" in run.message
    assert not {"admissionLatency", "peakPending", "quotaUtilisationBasisPoints", "sentPerMinute"} & run.result.keys()
    assert not [
        check for check in run.status["checks"] if (check["kind"], check["outcome"]) == ("Correctness", "Passed")
    ]


async def test_other_peoples_failures_fail_no_policy(operator, cluster):
    run = await observing(operator, "30s")
    workload = bare(cluster, "broken")
    never_admitted = bare(cluster, "cancelled", cpu=4)
    await asyncio.sleep(2)
    finish(cluster, never_admitted, "Failed")
    finish(cluster, workload, "Failed", "secret-command exited with 1")
    await run.ended()
    assert run.status["verdict"] == "Passed", run.message
    assert (run.result["failed"], run.result["observed"]["withdrawn"]) == (2, 1) and "secret" not in stored_text(run)


async def test_each_queue_and_priority_is_a_class_that_a_threshold_can_name(operator, cluster):
    cluster.add_tenant("team", queue="gpu")
    cluster.add_tenant("vision", queue="main")
    allow(cluster, "vision")
    thresholds = [{"metric": "turnaround.max", "className": "vision/main:1000", "max": "3s"}]
    run = await observing(operator, "30s", thresholds=thresholds)
    send(cluster, "same", 1)
    send(cluster, "other", 1, queue="gpu")
    send(cluster, "same", 5, namespace="vision", queue="main", priority="high")
    bare(cluster, "named", priority=7, priorityClassRef={"name": "batch"})
    await run.ended()
    classes = [(entry["name"], entry.get("namespace")) for entry in run.result["classes"]]
    assert classes == [("bench", None), ("bench:batch", None), ("gpu", None), ("vision/main:1000", "vision")]
    assert run.check("Threshold")["outcome"] == "Failed" and row(run, "named")["priority_class"] == "batch"


async def test_a_name_that_is_used_again_is_another_job(operator, cluster):
    run = await observing(operator, "30s")
    for _ in range(2):
        workload = bare(cluster, "nightly")
        await asyncio.sleep(3)
        cluster.store.delete("workloads", workload)
    await run.ended()
    assert (
        len({each["job"] for each in run.rows("jobs", reason="WhileRunning")}) == run.result["observed"]["deleted"] == 2
    )


async def test_only_namespaces_that_consent_are_watched_and_as_their_runner(operator, cluster):
    cluster.add_tenant("open")
    cluster.add_tenant("closed", cluster_queue="bench-team")
    allow(cluster, "open")
    run = await observing(operator, "60s")
    send(cluster, "victim", 30, cpu=4, priority="low")
    send(cluster, "visible", 5, namespace="open")
    await asyncio.sleep(5)
    send(cluster, "stranger", 40, cpu=4, namespace="closed", priority="high")
    await run.ended()

    assert {each["namespace"] for each in run.rows("jobs")} == {"team", "open"}
    watches = {
        each.namespace: each.user for each in cluster.apiserver.log if each.matches(verb="watch", resource="workloads")
    }
    assert watches == {name: f"system:serviceaccount:{name}:benchmark-runner" for name in ("team", "open")}
    assert "closed" not in stored_text(run) and "stranger" not in stored_text(run)
    assert run.status["verdict"] == "Passed", run.message
    # The victim waited for 40 s beside a quota that looks free.
    for name in ("NoStall", "QuotaRespected", "PreemptionLegal"):
        assert run.check(name)["outcome"] == "NotCheckable" and "not observed" in run.check(name)["message"]
    assert "timeSplit" not in run.result and "KueueStalled" not in str(run.status.get("findings"))


async def test_a_named_namespace_that_does_not_consent_is_refused(operator, cluster):
    cluster.add_tenant("closed")
    run = await apply(operator, "30s", {"namespaces": ["closed"]}).ended()
    assert run.reason == "NamespaceNotAllowed" and run.message.startswith("namespaces has closed")


@pytest.mark.parametrize("how", ["annotation", "rights"])
async def test_a_namespace_that_withdraws_is_left_out_and_the_rest_goes_on(operator, cluster, how):
    cluster.add_tenant("open")
    allow(cluster, "open")
    run = await observing(operator, "300s")
    send(cluster, "before", namespace="open")
    await asyncio.sleep(5)
    if how == "annotation":
        allow(cluster, "open", "")
    else:
        cluster.faults.answer(403, resource="workloads", namespace="open")
        cluster.faults.end_watches(resource="workloads", namespace="open")
    await asyncio.sleep(70)
    send(cluster, "after", 1, namespace="open")
    send(cluster, "home", 1)
    await run.ended()
    assert run.status["phase"] == "Completed" and len(run.rows("jobs")) == 2
    assert (row(run, "before")["outcome"], row(run, "before")["in_gap"]) == ("unfinished", True)
    assert row(run, "home")["outcome"] == "completed" and "Unwatched" in run.check("RecordComplete")["message"]


async def test_hashing_leaves_no_name_of_a_job(operator, cluster):
    run = await observing(operator, "60s", {"hashNames": True})
    send(cluster, "payroll-low", 10, cpu=4, priority="low")
    await asyncio.sleep(2)
    send(cluster, "payroll-high", 5, cpu=4, priority="high")
    template = {"spec": {"containers": [{"name": "payroll", "resources": {"requests": {"cpu": "9"}}}]}}
    workload = bare(cluster, "payroll-sets", podSets=[{"name": "payroll-workers", "count": 1, "template": template}])
    await asyncio.sleep(1)
    refusal = "couldn't assign flavors to pod set payroll-workers: insufficient unused quota for cpu"
    set_conditions(cluster, workload, condition("QuotaReserved", False, "Pending", refusal))
    await asyncio.sleep(1)
    set_conditions(cluster, workload, condition("QuotaReserved", False, "Other", "The timeout of team/payroll-sets"))
    await run.ended()
    assert "payroll" not in stored_text(run) and "insufficient unused quota" in stored_text(run)
    (preempted,) = run.rows("events", event="preempted")
    assert preempted["preemptor"] == run.rows("jobs", priority=1000)[0]["job"]
    assert run.check("PreemptionLegal")["outcome"] == "Passed" and run.rows("jobs")[0]["local_queue"] == "bench"


async def test_it_neither_holds_up_other_runs_nor_is_held_by_them(operator, cluster):
    operator.configure(limits={"concurrentRuns": 1})
    first = operator.apply(CONTROL, name="first", job={"duration": "20s"})
    await first.reaches("Measuring")
    run = await observing(operator, "120s", queueName="bench")
    assert first.status["phase"] == "Running"
    second = await operator.run(CONTROL, name="second")
    assert run.status["phase"] == "Running"
    for other in (first, second):
        assert other.status["verdict"] == "Passed" and "overlapped" not in other.result["controlPlane"]
    await run.ended()
    assert run.status["verdict"] == "Passed" and run.result["completed"] == 4


async def test_the_pause_of_load_does_not_stop_it(operator, cluster):
    operator.engine.line.pause(True)
    send(cluster, "work")
    run = await apply(operator, "30s").ended(at_most=60)
    assert run.status["verdict"] == "Passed"


async def test_it_is_running_only_once_nothing_can_be_missed(operator, cluster):
    cluster.faults.answer(429, retry_after=10, times=1, verb="list", resource="workloads")
    run = apply(operator, "30s")
    await until(lambda: run.status.get("phase") == "Running", every=0.01)
    send(cluster, "prompt", 1)
    await run.ended()
    assert run.result["observed"]["arrived"] == 1


async def test_a_cancel_keeps_the_record_and_deletes_nothing(operator, cluster):
    run = await observing(operator, "168h")
    send(cluster, "done", 5)
    send(cluster, "endless")
    await asyncio.sleep(20)
    assert run.status["progress"]["summary"] == "1/2"
    run.cancel()
    await run.ended()
    assert run.status["phase"] == "Cancelled" and run.result["partial"] and len(run.rows("jobs")) == 2
    assert run.result["quotaUtilisationBasisPoints"] == pytest.approx(10_000 * 25 / 80, rel=0.1)
    run.delete()
    await until(lambda: run.object is None)
    assert len(cluster.store.list("jobs")) == len(cluster.store.list("workloads")) == 2


async def test_repeats_are_windows_in_a_row(operator, cluster):
    send(cluster, "endless")
    run = await apply(operator, "30s", {"repeats": 2}).ended()
    assert (run.result["repeats"], run.result["observed"]["windowMilliseconds"]) == (2, 60_000)


@pytest.mark.parametrize(
    ("window", "spec", "reason", "words"),
    [
        ("169h", {}, "LimitExceeded", "over the limit observeDuration of 168h; shorten window"),
        ("2h", {"timeout": "1h"}, "InvalidSpec", "observes for 2h, and timeout is 1h; raise or remove timeout"),
    ],
)
async def test_a_window_that_is_too_long_is_refused(operator, window, spec, reason, words):
    run = await apply(operator, window, **spec).ended()
    assert run.reason == reason and words in run.message


@pytest.mark.parametrize(
    ("scenarios", "words"),
    [
        ([{"type": "observe", "job": {"cpu": 1}}], "observe sends nothing"),
        ([{"type": "observe"}, CONTROL], "make two runs"),
        ([CONTROL | {"hashNames": True}], "hashNames applies only to type observe"),
        ([CONTROL | {"window": "1m"}], "window applies only to type fairShare, observe"),
    ],
)
def test_fields_that_mean_nothing_are_refused(scenarios, words):
    named = [{"name": each["type"]} | each for each in scenarios]
    with pytest.raises(UserError, match=words):
        loading.validate(RunSpec, {"queueName": "bench", "scenarios": named})


async def test_a_quota_that_is_overbooked_is_found_beside_work_carried_over(operator, cluster):
    send(cluster, "carried", cpu=4)
    await asyncio.sleep(5)
    run = await observing(operator, "30s")
    extra = bare(cluster, "extra")
    await asyncio.sleep(5)
    force_admission(cluster, extra)
    await run.ended()
    assert run.status["verdict"] == "Failed" and "held 5 cpu" in run.check("QuotaRespected")["message"]


async def test_more_than_the_quota_at_the_start_is_no_fault(operator, cluster):
    """As after a quota was lowered."""
    force_admission(cluster, bare(cluster, "large", cpu=6), cpu=6)
    run = await apply(operator, "30s").ended()
    assert run.status["verdict"] == "Passed", run.message


async def test_a_quota_that_was_raised_and_put_back_fails_no_check(operator, cluster):
    def set_quota(cpu):
        queue = cluster.store.get("clusterqueues", None, "bench-team")
        (group,) = queue["spec"]["resourceGroups"]
        (flavor,) = group["flavors"]
        resources = [flavor["resources"][0] | {"nominalQuota": str(cpu)}, *flavor["resources"][1:]]
        groups = [group | {"flavors": [flavor | {"resources": resources}]}]
        cluster.store.patch("clusterqueues", queue, {"spec": {"resourceGroups": groups}})

    run = await observing(operator, "30s")
    set_quota(8)
    send(cluster, "large", 2, cpu=8)
    await asyncio.sleep(5)
    set_quota(4)
    await run.ended()
    assert run.status["verdict"] == "Passed" and "was changed" in run.check("QuotaRespected")["message"]
    assert "quotaUtilisationBasisPoints" not in run.result and seconds(run.result["turnaround"]) == 2


async def test_a_kueue_that_hangs_is_found(operator, cluster):
    run = await observing(operator, "60s")
    cluster.kueue.hang()
    bare(cluster, "ignored")
    await run.ended()
    assert run.check("NoStall")["outcome"] == "Failed" and run.status["findings"][0]["cause"] == "KueueStalled"


@pytest.mark.parametrize("why", ["inactive", "backoff", "refused", "larger"])
async def test_a_workload_that_kueue_rightly_leaves_waiting_is_no_stall(operator, cluster, why):
    cluster.kueue.hang()
    workload = bare(cluster, "held", active=why != "inactive")
    held = {
        "backoff": [condition("Evicted", True, "PodsReadyTimeout"), condition("Requeued", False, "PodsReadyTimeout")],
        "refused": [condition("QuotaReserved", False, "Pending", "something that a later Kueue says")],
        # A LimitRange can make it larger than its spec says.
        "larger": [
            condition(
                "QuotaReserved",
                False,
                "Pending",
                "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, 1 more",
            )
        ],
    }
    set_conditions(cluster, workload, *held.get(why, ()))
    run = await apply(operator, "60s").ended()
    assert run.status["verdict"] == "Passed", run.message


async def test_overtaking_in_a_strict_queue_is_found(operator, cluster):
    cluster.add_tenant("strict", queueingStrategy="StrictFIFO")
    bare(cluster, "holder", cpu=3, namespace="strict")
    bare(cluster, "head", cpu=2, namespace="strict")
    await asyncio.sleep(5)
    run = await observing(operator, "30s", namespace="strict")
    late = bare(cluster, "late", namespace="strict")
    await asyncio.sleep(5)
    force_admission(cluster, late, cluster_queue="bench-strict")
    await run.ended()
    assert run.check("OrderRespected")["outcome"] == "Failed" and "strict/head@" in run.message


async def test_a_preemption_before_the_window_is_not_counted(operator, cluster):
    send(cluster, "victim", 5, cpu=4, priority="low")
    await asyncio.sleep(2)
    send(cluster, "urgent", 20, cpu=4, priority="high")
    await asyncio.sleep(2)
    run = await apply(operator, "60s").ended()
    assert (run.result["preemptions"], run.result["completed"], run.status["verdict"]) == (0, 2, "Passed")


async def test_a_workload_that_moves_to_another_queue_is_recorded_anew(operator, cluster):
    cluster.add_tenant("team", queue="other")
    run = await observing(operator, "20s")
    job = send(cluster, "moved", cpu=9)
    await asyncio.sleep(2)
    cluster.store.patch("workloads", workload_of(cluster, job), {"spec": {"queueName": "other"}})
    await run.ended()
    assert [(each["local_queue"], each["reason"]) for each in run.rows("jobs")] == [
        ("bench", "Changed"),
        ("other", None),
    ]


async def test_a_release_that_is_delivered_after_the_admission_that_it_allowed_is_no_fault(operator, cluster):
    cluster.add_tenant("open", cluster_queue="bench-team")
    allow(cluster, "open")
    run = await observing(operator, "30s")
    holder = bare(cluster, "holder", cpu=4, namespace="open")
    bare(cluster, "next", cpu=4)
    await asyncio.sleep(5)
    cluster.faults.stall_watches(0.3, resource="workloads", namespace="open")
    finish(cluster, holder)
    await run.ended()
    assert run.check("QuotaRespected")["outcome"] == "Passed"
    assert row(run, "holder")["finished_at"] <= row(run, "next")["admitted_at"]


async def test_odd_workloads_do_not_break_the_record(operator, cluster):
    run = await observing(operator, "20s")
    cluster.kueue.hang()
    huge = {"spec": {"containers": [{"name": "c", "resources": {"requests": {"memory": "7Ei"}}}]}}
    bare(cluster, "huge", queueName="absent", podSets=[{"name": n, "count": 2**31 - 1, "template": huge} for n in "ab"])
    idle = bare(cluster, "idle", podSets=[{"name": "main", "count": 0, "template": huge}])
    assignment = {"name": "main", "count": 0, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "0"}}
    admission = {"clusterQueue": "bench-team", "podSetAssignments": [assignment]}
    set_conditions(cluster, idle, condition("QuotaReserved", True, "QuotaReserved"), admission=admission)
    await run.ended()
    assert run.status["verdict"] == "Passed" and len(run.rows("jobs")) == 2


async def test_a_preemption_against_the_priorities_is_found(operator, cluster):
    victim = bare(cluster, "important", cpu=4, priority=1000)
    run = await observing(operator, "30s")
    preemptor = bare(cluster, "humble", cpu=4, priority=10)
    await asyncio.sleep(3)
    said = f"Preempted to accommodate a workload (UID: {preemptor['metadata']['uid']}, JobUID: UNKNOWN)"
    evicted = condition("Evicted", True, "Preempted", said), condition("Preempted", True, "InClusterQueue", said)
    set_conditions(cluster, victim, *evicted)
    await run.ended()
    assert run.check("PreemptionLegal")["outcome"] == "Failed" and "victim's priority is 1000" in run.message


async def test_a_slice_that_replaces_another_overbooks_nothing(operator, cluster):
    old = bare(cluster, "slice-1", cpu=3)
    run = await observing(operator, "30s")
    new = bare(cluster, "slice-2", cpu=4)
    replaces = {"kueue.x-k8s.io/workload-slice-replacement-for": "team/slice-1"}
    cluster.store.patch("workloads", new, {"metadata": {"annotations": replaces}})
    await asyncio.sleep(3)
    force_admission(cluster, new, cpu=4)
    finish(cluster, old, "WorkloadSliceReplaced")
    await run.ended()
    assert run.check("QuotaRespected")["outcome"] == "Passed"


async def test_a_cohort_that_was_over_its_quota_already_fails_no_queue_that_keeps_its_own(operator, cluster):
    def groups(**quota):
        flavors = [{"name": "default", "resources": [{"name": "cpu", "nominalQuota": "4"} | quota]}]
        return [{"coveredResources": ["cpu"], "flavors": flavors}]

    cluster.add_tenant("lab", queue="greedy", cohortName="lab", resourceGroups=groups())
    cluster.add_tenant("lab", cohortName="lab", resourceGroups=groups(lendingLimit="0"))
    force_admission(cluster, bare(cluster, "large", cpu=6, namespace="lab", queueName="greedy"), 6, "greedy-lab")
    run = await observing(operator, "30s", namespace="lab")
    bare(cluster, "entitled", cpu=2, namespace="lab")
    await run.ended()
    assert run.check("QuotaRespected")["outcome"] == "Passed"


async def test_a_cancel_before_the_window_begins_ends_the_run_with_no_result(operator, cluster):
    cluster.faults.ignore(verb="list", resource="workloads")
    run = apply(operator, "1h")
    await run.reaches("Started")
    run.cancel()
    await run.ended(at_most=30)
    assert run.status["phase"] == "Cancelled" and "results" not in run.status


async def test_a_runner_that_loses_its_right_ends_the_run_with_its_record(operator, cluster):
    run = await observing(operator, "1h")
    send(cluster, "done", 1)
    await asyncio.sleep(5)
    cluster.faults.answer(403, resource="workloads")
    cluster.faults.end_watches(resource="workloads")
    await run.ended(at_most=120)
    assert run.reason == "Forbidden" and run.result["completed"] == 1
