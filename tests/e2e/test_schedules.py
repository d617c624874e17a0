"""BenchmarkSchedules with real runs. What takes the clock is in tests/unit/controller/test_schedules.py."""

import hashlib
import os
import signal
from datetime import timedelta

import pytest

from tests.e2e.harness import condition, eventually
from tests.e2e.scheduling import ENDLESS, REFUSED, Schedule, hours_ago, stamp, sweep


def test_bad_timing_stalls_with_the_reason_until_it_is_fixed(tenant):
    line, zone = Schedule(tenant, REFUSED, schedule="61 * * * *"), Schedule(tenant, REFUSED, timeZone="Europe/Berln")
    assert "spec.schedule: '61 * * * *' has a bad minute" in line.wait_for_state("InvalidSchedule")["message"]
    assert "did you mean Europe/Berlin?" in zone.wait_for_state("InvalidTimeZone")["message"]
    assert "nextScheduleTime" not in line.wait()
    line.edit(schedule="@yearly")
    assert line.wait()["nextScheduleTime"] == f"{hours_ago(0).year + 1}-01-01T00:00:00Z"
    assert condition(line.get(), "Ready")["status"] == "True"


@pytest.mark.parametrize(
    ("name", "template", "said"),
    [
        ("n" * 53, REFUSED, "52"),
        ("cancelled", REFUSED | {"cancel": True}, "set suspend"),
        ("no-queue", {}, "queueName is missing"),
    ],
    ids=["name", "cancel", "template"],
)
def test_the_apiserver_refuses(tenant, name, template, said):
    with pytest.raises(AssertionError, match=said):
        Schedule(tenant, template, name)


def test_after_an_outage_only_the_latest_slot_starts_and_only_in_time(tenant):
    late, suspended = Schedule(tenant, REFUSED, startingDeadlineSeconds=3600), Schedule(tenant, REFUSED, suspend=True)
    timely, taken = Schedule(tenant, REFUSED, "n" * 52, startingDeadlineSeconds=86400), Schedule(tenant, REFUSED)
    tenant.start(name=taken.slot_name, **REFUSED)
    for schedule in (late, suspended, timely, taken):
        schedule.rewind()

    status = timely.wait_for_history(1)
    assert list(timely.runs()) == [timely.slot_name]
    assert status["lastScheduleTime"] == stamp(timely.slot)
    assert status["nextScheduleTime"] == stamp(timely.slot + timedelta(days=1))
    assert (status["lastRun"]["phase"], condition(timely.get(), "Ready")["status"]) == ("Failed", "True")

    assert late.wait(lambda status: "lastMissedTime" in status)["lastMissedTime"] == stamp(late.slot)
    assert taken.slot_name in taken.wait_for_state("NameTaken")["message"]
    assert "nextScheduleTime" not in suspended.wait()
    assert late.runs() == suspended.runs() == taken.runs() == {}
    suspended.edit(suspend=False)
    assert list(eventually(suspended.runs)) == [suspended.slot_name]
    taken.remove()


def test_concurrency_policies(cluster):
    forbid = Schedule(cluster.tenant(), ENDLESS)
    allow = Schedule(cluster.tenant(), ENDLESS, concurrencyPolicy="Allow")
    replace = Schedule(cluster.tenant(), ENDLESS, concurrencyPolicy="Replace")
    first = {schedule: schedule.slot_name for schedule in (forbid, allow, replace)}
    for schedule in first:
        schedule.rewind()
    for schedule in first:
        schedule.tenant.wait_for_running_pods(2)
        schedule.next_slot()

    forbid.wait_for_state("WaitingForRun")
    assert list(forbid.runs()) == [first[forbid]]
    forbid.tenant.cancel(first[forbid])
    active = allow.wait(lambda status: len(status["active"]) == 2)["active"]
    assert [run["name"] for run in active] == [first[allow], allow.slot_name]
    for schedule in (forbid, replace):
        status = schedule.wait(lambda status, s=schedule: status["lastScheduleTime"] == stamp(s.slot))
        runs = schedule.runs()
        assert [run["name"] for run in status["active"]] == [schedule.slot_name]
        assert (
            runs[first[schedule]]["status"]["finishedAt"] <= runs[schedule.slot_name]["metadata"]["creationTimestamp"]
        )
        assert ("cancel" in runs[first[schedule]]["spec"]) == (schedule is forbid)
        (row,) = schedule.history()
        assert (row["phase"], row["admitted"], row["valid"]) == ("Cancelled", 2, False)
    for schedule in first:
        schedule.remove()


def test_history_outlives_pruning_and_a_kill_doubles_nothing(cluster, tenant, tmp_path):
    schedule = Schedule(tenant, sweep(), "nightly", successfulRunsHistoryLimit=1, failedRunsHistoryLimit=0)
    # Neither the label nor an owner reference from another namespace makes a run the schedule's.
    owner = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkSchedule", "name": "nightly"}
    labelled = {"labels": {"kueuebench.io/schedule": "nightly"}}
    owned = {"ownerReferences": [owner | {"uid": schedule.uid, "controller": True}]}
    other = cluster.tenant()
    tenant.api.create(tenant.runs, "BenchmarkRun", "labelled", metadata=labelled, spec=REFUSED)
    other.api.create(other.runs, "BenchmarkRun", "foreign", metadata=owned, spec=REFUSED)
    assert "none of its runs has ended" in tenant.cli("fetch", "schedule/nightly", "-o", tmp_path).stderr

    schedule.run_now("again")
    first = schedule.wait_for_history(1)["lastRun"]["name"]
    measured = tenant.get(first)
    schedule.rewind()
    status = schedule.wait_for_history(2)
    eventually(lambda: list(schedule.runs()) == [schedule.slot_name] and not tenant.folder(measured).exists())
    assert (status["lastRun"]["verdict"], status["lastSuccessfulTime"]) == ("Passed", status["lastRun"]["finishedAt"])

    # A kill between making the run, or adding it to the history, and saying so in status.
    kept = schedule.runs()[schedule.slot_name]["metadata"]["uid"]
    os.kill(cluster.pid("operator"), signal.SIGKILL)
    try:
        schedule.rewind(historyRuns=None, artifacts=None, lastRun=None)
    finally:
        cluster.sandbox.restart("operator")
    assert schedule.wait_for_history(2) == status
    assert [run["metadata"]["uid"] for run in schedule.runs().values()] == [kept]

    # The same value starts a run again once the annotation has been removed.
    schedule.edit(runTemplate={"spec": REFUSED})
    schedule.annotate({"kueuebench.io/run-now": None})
    schedule.wait(lambda status: "value" not in status["runNow"])
    schedule.run_now("again")
    status = schedule.wait_for_history(3)
    eventually(lambda: list(schedule.runs()) == [schedule.slot_name])
    rows = schedule.history()
    assert [row["run"] for row in rows] == [first, schedule.slot_name, status["lastRun"]["name"]]
    assert [row["verdict"] for row in rows] == ["Passed", "Passed", "Inconclusive"]
    assert rows[0]["admission_latency_p95_milliseconds"] == measured["status"]["admissionP95Milliseconds"]
    assert rows[2]["admission_latency_p95_milliseconds"] is None
    assert tenant.get("labelled")

    fetched = tenant.cli("fetch", "nightly", "-o", tmp_path)
    assert fetched.returncode == 0 and f"Report: {tmp_path}/report.html" in fetched.stderr, fetched.stderr
    assert hashlib.sha256((tmp_path / "history.parquet").read_bytes()).hexdigest() == status["artifacts"][0]["sha256"]
    assert "3 runs from" in (tmp_path / "report.html").read_text()
    assert "history of another schedule" in tenant.cli("fetch", schedule.slot_name, "-o", tmp_path).stderr

    schedule.remove()
    eventually(lambda: not schedule.folder.exists())


def test_a_schedule_past_the_limit_stalls_until_there_is_room(cluster, tenant):
    with cluster.limits(tenant, schedules=1):
        old, young = Schedule(tenant, REFUSED, "a"), Schedule(tenant, REFUSED, "b")
        assert "the limit schedules of 1" in young.wait_for_state("LimitExceeded")["message"]
        young.run_now()
        old.remove()
        young.wait_for_history(1)
        young.wait_for_state("Scheduled")
