"""An observation loses its operator or its watch, or lasts a week. What it misses is marked, and the rest stands."""

import asyncio
import gc
import pickle
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from kueuebench.artifacts import store
from kueuebench.engine.recorder.observation import Observation
from kueuebench.record import follower
from tests.simulation.with_operator import until
from tests.unit.engine.others import bare, finish, force_admission, observing, outcomes, row, send

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def _few_scrapes(operator):
    """They take most of a long window's real time."""
    operator.configure(scrapeInterval="2m")


async def without_operator(operator, seconds):
    await operator.kill()
    await asyncio.sleep(seconds)
    await operator.start()


def assert_each_event_once(run):
    once = Counter(
        (each["job"], each["event"]) for each in run.rows("events") if each["job"] and each["event"] != "pending"
    )
    assert set(once.values()) == {1}, once.most_common(3)


@pytest.mark.parametrize("how", ["kill", "stop"])
async def test_a_restart_costs_a_marked_gap(operator, cluster, how):
    run = await observing(operator, "1000s")
    send(cluster, "before", 5)
    send(cluster, "across", 200)
    send(cluster, "ends-in-gap", 30)
    doomed = send(cluster, "deleted-in-gap")
    await asyncio.sleep(1)
    send(cluster, "admitted-in-gap", 5, cpu=2)
    await asyncio.sleep(19)
    await getattr(operator, how)()
    send(cluster, "all-in-gap", 1)
    await asyncio.sleep(20)
    cluster.store.delete("jobs", doomed)
    await asyncio.sleep(1)
    await operator.start()
    await asyncio.sleep(10)
    send(cluster, "after", 5)
    await run.ended()

    assert run.status["verdict"] == "Passed", run.message
    assert [attempt["state"] for attempt in run.record["attempts"]] == ["Finished"]
    observed = run.result["observed"]
    assert (observed["windowMilliseconds"], observed["gaps"], observed["inGaps"]) == (1_000_000, 1, 4)
    assert 21_000 <= observed["gapMilliseconds"] <= 28_000
    assert (
        run.check("RecordComplete")["outcome"] == "NotCheckable" and "Restart" in run.check("RecordComplete")["message"]
    )
    assert_each_event_once(run)
    assert (run.result["submitted"], run.result["completed"]) == (7, 6)
    assert [row(run, name)["in_gap"] for name in ("before", "across", "after")] == [False] * 3
    gone = row(run, "deleted-in-gap")
    assert (gone["outcome"], gone["reason"], gone["finished_at"], gone["in_gap"]) == ("deleted", "InGap", None, True)
    ended = row(run, "ends-in-gap")
    assert (ended["finished_at"] - ended["admitted_at"]).total_seconds() == pytest.approx(30, abs=1)
    # The admission in the gap was noticed 40 s after the arrival, and is in no percentile.
    assert run.result["admissionLatency"]["maxMilliseconds"] < 100
    assert 14_000 < observed["atLeast"]["admissionLatency"]["maxMilliseconds"] <= 19_000
    assert run.result["turnaround"]["p50Milliseconds"] == pytest.approx(5000, abs=200)


@pytest.mark.parametrize("after", [0.02, 0.1, 0.5, 1, 3, 4.6, 7, 9, 13, 29.9, 30.1, 30.6])
async def test_a_kill_at_any_moment_counts_each_workload_once(operator, cluster, after):
    for number in range(8):
        send(cluster, f"j{number}", 6 + number / 4)
    run = operator.apply({"type": "observe", "window": "30s"})
    await asyncio.sleep(after)
    await without_operator(operator, 2)
    await run.ended()
    assert run.status["phase"] == "Completed" and run.result["completed"] == len(run.rows("jobs")) == 8
    assert {name for name, outcome in outcomes(run).items() if outcome == "Failed"} <= {"RecordComplete"}


async def test_a_window_that_ends_while_no_operator_runs_keeps_its_record(operator, cluster):
    run = await observing(operator, "100s")
    send(cluster, "done", 5)
    send(cluster, "open", 50)
    await asyncio.sleep(20)
    await without_operator(operator, 500)
    await run.ended()
    assert (run.status["phase"], run.status["verdict"]) == ("Completed", "Inconclusive")
    assert (
        run.result["observed"]["windowMilliseconds"] == 100_000 and run.check("RecordComplete")["outcome"] == "Failed"
    )
    assert (row(run, "done")["outcome"], row(run, "open")["outcome"], row(run, "open")["in_gap"]) == (
        "completed",
        "unfinished",
        True,
    )
    assert run.result["observed"]["atLeast"]["turnaround"]["maxMilliseconds"] <= 20_000


async def test_a_cancel_while_no_operator_runs_keeps_the_record(operator, cluster):
    run = await observing(operator, "1h")
    send(cluster, "done", 5)
    await asyncio.sleep(20)
    await operator.kill()
    run.cancel()
    await operator.start()
    await run.ended()
    assert run.status["phase"] == "Cancelled" and run.result["completed"] == 1


async def test_an_observation_that_keeps_killing_the_operator_ends_with_its_record(operator, cluster):
    run = await observing(operator, "10h")
    send(cluster, "done", 1)
    for pause in (10, 10, 10, 700, 10, 10, 10, 10):
        await asyncio.sleep(pause)
        assert run.status["phase"] == "Running"
        await without_operator(operator, 1)
    await run.ended(at_most=60)
    assert run.reason == "OperatorCrashed" and run.result["completed"] == 1


async def test_an_eviction_and_admission_in_a_gap_leave_the_ledger_right(operator, cluster):
    """And a fault after the gap is still found."""
    run = await observing(operator, "2000s")
    send(cluster, "victim", cpu=4, priority="low")
    await asyncio.sleep(10)
    await operator.kill()
    send(cluster, "urgent", 5, cpu=4, priority="high")
    await asyncio.sleep(60)
    await operator.start()
    await asyncio.sleep(20)
    extra = bare(cluster, "extra")
    await asyncio.sleep(1)
    force_admission(cluster, extra)
    await run.ended()
    assert row(run, "victim")["admissions"] == 2 and row(run, "urgent")["outcome"] == "completed"
    assert [name for name, outcome in outcomes(run).items() if outcome == "Failed"] == ["QuotaRespected"]
    assert "held 5 cpu" in run.message and "team/extra@" in run.message


async def test_room_that_seems_unused_across_a_gap_is_no_stall(operator, cluster):
    run = await observing(operator, "3000s")
    cluster.kueue.hang()
    bare(cluster, "waits")
    await asyncio.sleep(10)
    await operator.kill()
    cluster.kueue.start()
    await asyncio.sleep(100)
    await operator.start()
    await run.ended()
    assert run.status["verdict"] == "Passed" and "gap" in run.check("NoStall")["message"]


@pytest.mark.parametrize(
    ("fault", "reason"), [("unreachable", "Disconnected"), ("expire", "Expired"), ("stall", "Late")]
)
async def test_a_watch_that_breaks_or_is_late_marks_what_it_delayed(operator, cluster, fault, reason):
    run = await observing(operator, "2000s")
    send(cluster, "before", 1)
    await asyncio.sleep(10)
    if fault == "unreachable":
        cluster.faults.answer(503, seconds=30, resource="workloads")
        cluster.faults.break_watches(resource="workloads")
    else:
        cluster.faults.stall_watches(30, resource="workloads")
    send(cluster, "meanwhile", 10)
    await asyncio.sleep(20)
    if fault == "expire":
        cluster.faults.expire_watches(resource="workloads")
    await asyncio.sleep(60)
    send(cluster, "after", 1)
    await run.ended()
    assert reason in run.check("RecordComplete")["message"] and run.status["verdict"] == "Passed"
    assert [row(run, name)["in_gap"] for name in ("before", "meanwhile", "after")] == [False, True, False]
    assert run.result["turnaround"]["p50Milliseconds"] > 1000 and run.result["completed"] == 3
    assert_each_event_once(run)


async def test_it_ends_with_its_record_before_it_overfills_the_volume(operator, cluster):
    run = await observing(operator, "1h")
    send(cluster, "done", 1)
    await asyncio.sleep(30)
    operator.configure(limits={"artifactBytes": "1Ki"})
    await run.ended(at_most=120)
    assert run.reason == "LimitExceeded" and "artifactBytes" in run.message and run.result["completed"] == 1


def held_by_the_recorder():
    """In bytes."""
    gc.collect()
    (observation,) = (
        each
        for each in gc.get_objects()
        if isinstance(each, Observation) and each._watches and not any(w.has_ended for w in each._watches.values())
    )
    return len(pickle.dumps((observation._memory, observation._follower._names)))


@pytest.mark.parametrize("days", [2, pytest.param(7, marks=pytest.mark.faults)])
async def test_days_take_flat_memory_and_few_files(operator, cluster, monkeypatch, days):
    monkeypatch.setattr(follower, "REMEMBERED_JOBS", 50)
    run = await observing(operator, f"{24 * days}h")
    held = []
    for day in range(days):
        for number in range(100):
            workload = bare(cluster, f"w{day}-{number:02}")
            await asyncio.sleep(60)
            finish(cluster, workload)
            await asyncio.sleep(790)
        held.append(held_by_the_recorder())
        if day == (days - 1) // 2:
            await without_operator(operator, 30)
    assert max(held) <= 1.05 * held[0]
    assert len(list((run.folder / "parts").iterdir())) < 200
    await until(lambda: "verdict" in run.status, every=60, at_most=DAY)

    assert run.status["verdict"] == "Passed", run.message
    assert (run.result["completed"], run.result["observed"]["gaps"]) == (100 * days, 1)
    assert run.result["observed"]["windowMilliseconds"] == days * DAY * 1000
    assert_each_event_once(run)
    assert len(run.rows("metrics", name="up")) <= 2 * 302 and len(run.rows("metrics", source="recorder")) <= 1002
    writes = [each.at for each in cluster.apiserver.log if each.matches(verb="patch", resource="benchmarkruns/status")]
    pauses = [later - sooner for sooner, later in pairwise(writes) if 3600 < sooner < days // 2 * DAY]
    assert min(pauses) > 59


async def test_a_kill_while_parts_are_merged_counts_no_row_twice(operator, cluster, monkeypatch):
    monkeypatch.setattr(store, "PARTS_PER_MERGE", 8)
    run = await observing(operator, "1000s")
    with monkeypatch.context() as patched:
        patched.setattr(Path, "unlink", lambda path: None)
        for number in range(6):
            send(cluster, f"j{number}", 1)
            await asyncio.sleep(10)
    names = [path.name for path in (run.folder / "parts").glob("events*")]
    assert {name.count("-") for name in names} == {3, 4}, "merged files lie beside their parts"
    await without_operator(operator, 1)
    await asyncio.sleep(5)
    send(cluster, "after", 1)
    await run.ended()
    assert run.result["completed"] == 7
    assert_each_event_once(run)
