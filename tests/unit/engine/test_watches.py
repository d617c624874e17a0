"""A watch that loses or delays anything voids a step's times, and one that does not costs nothing."""

import asyncio

import pytest

from kueuebench.api.names import runner_user
from tests.simulation.with_operator import until
from tests.unit.engine.test_life import running_pods

BACKLOG = {"type": "backlog", "counts": [6], "job": {"cpu": 2, "duration": "4s"}}
RUNNERS = {"user": runner_user("team")}


def assert_gap(run, word):
    assert (run.status["phase"], run.status["verdict"]) == ("Completed", "Inconclusive"), run.message
    assert word in run.check("RecordComplete")["message"] and run.check("QuotaRespected")["outcome"] == "NotCheckable"
    assert run.result["completed"] == 6 and not {"admissionLatency", "turnaround"} & run.result.keys()
    assert not run.leftovers()


@pytest.fixture
async def run(operator, cluster):
    run = operator.apply(BACKLOG)
    await running_pods(cluster, 1)
    return run


@pytest.mark.parametrize("fault", ["end_watches", "break_watches"])
async def test_a_watch_that_is_resumed_at_once_is_no_gap(run, cluster, fault):
    getattr(cluster.faults, fault)(**RUNNERS)
    assert (await run.ended()).status["verdict"] == "Passed"


async def test_a_busy_watch_that_is_ended_again_and_again_is_no_gap(operator, cluster):
    """An apiserver does that in the first seconds of a burst, while its buffer for each watcher is still small."""
    run = operator.apply(
        {"type": "control", "counts": [100], "workloadKind": "Workload", "arrivals": {"perSecond": 20}}
    )
    await until(lambda: cluster.store.list("workloads", "team"))
    for _ in range(6):
        await asyncio.sleep(0.5)
        cluster.faults.end_watches(**RUNNERS)
    assert (await run.ended()).status["verdict"] == "Passed", run.message
    assert len(cluster.apiserver.requests(verb="watch", **RUNNERS)) == 7


async def test_a_server_that_ends_every_watch_at_once_is_asked_less_and_less_often(run, cluster):
    empty = cluster.faults.reply(200, "", seconds=10, verb="watch", plural="pods", **RUNNERS)
    cluster.faults.end_watches(plural="pods", **RUNNERS)
    assert_gap(await run.ended(), "Disconnected")
    assert 3 <= empty.hits <= 8


async def test_a_watch_that_is_cut_for_a_while(run, cluster):
    cluster.faults.answer(503, seconds=3, verb="watch", **RUNNERS)
    cluster.faults.break_watches(**RUNNERS)
    assert_gap(await run.ended(), "Disconnected")
    assert {row["message"] for row in run.rows("events", event="watch_gap")} == {"jobs", "workloads", "pods"}


async def test_a_watch_that_expires_is_listed_again(run, cluster):
    cluster.faults.expire_watches(**RUNNERS)
    assert_gap(await run.ended(), "Expired")


async def test_a_watch_that_delivers_late(run, cluster):
    cluster.faults.stall_watches(seconds=13, **RUNNERS)
    assert_gap(await run.ended(), "late")


async def test_a_watch_that_goes_silent_for_good_is_reopened(run, cluster):
    cluster.faults.stall_watches(**RUNNERS)
    assert_gap(await run.ended(), "Silent")


@pytest.mark.parametrize("plural", ["workloads", "pods"])
async def test_one_silent_watch_beside_working_ones(run, cluster, plural):
    cluster.faults.stall_watches(plural=plural, **RUNNERS)
    assert_gap(await run.ended(at_most=40), f"{plural} broke (Silent)")


async def test_a_watch_with_nothing_to_say_is_no_gap(operator):
    operator.configure(watchIdleTimeout="6s")
    run = await operator.run({"type": "control", "counts": [1], "job": {"duration": "20s"}})
    assert run.status["verdict"] == "Passed"


async def test_a_job_deleted_during_a_gap_is_not_waited_for(run, cluster):
    cluster.faults.stall_watches(plural="jobs", **RUNNERS)
    await asyncio.sleep(1)
    cluster.store.delete("jobs", cluster.store.list("jobs", "team")[-1])
    cluster.store.compact()
    cluster.faults.break_watches(plural="jobs", **RUNNERS)
    await run.ended(at_most=40)
    assert (run.status["phase"], run.result["completed"], run.result["failed"]) == ("Completed", 5, 1)


async def test_losing_the_right_to_watch_ends_the_run(run, cluster):
    cluster.faults.answer(403, verb="watch", plural="pods", **RUNNERS)
    cluster.faults.end_watches(plural="pods", **RUNNERS)
    assert (await run.ended(at_most=20)).reason == "Forbidden"


async def test_a_bare_workload_needs_one_watch_and_no_pods(operator, cluster):
    await operator.run({"type": "control", "counts": [2], "workloadKind": "Workload"})
    assert [request.plural for request in cluster.apiserver.requests(verb="watch", **RUNNERS)] == ["workloads"]
