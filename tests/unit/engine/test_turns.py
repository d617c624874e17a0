"""Runs that share quota take turns, and one tenant's line costs the others nothing."""

import asyncio
from itertools import pairwise

from tests.simulation.with_operator import until
from tests.unit.engine.test_life import LONG, SHORT, running_pods

TOO_BIG = [{"name": f"s{n}", "type": "affinity", "repeats": 50, "counts": list(range(1, 17))} for n in range(16)]


async def test_runs_created_together_go_in_order_and_never_overlap(operator, cluster):
    cluster.add_tenant("other", cluster_queue="bench-team")
    operator.configure(limits={"preemptOthers": True})
    runs = [operator.apply(SHORT, name=f"r{9 - n}", namespace=("team", "team", "other")[n % 3]) for n in range(6)]
    for run in runs:
        assert (await run.ended()).status["verdict"] == "Passed", run.message
    for earlier, later in pairwise(runs):
        assert max(earlier.times("deleted")) < min(later.times("submitted"))


async def test_runs_on_separate_quota_measure_together_and_are_marked(operator, cluster):
    cluster.add_tenant("other")
    runs = [operator.apply(SHORT, namespace=namespace) for namespace in ("team", "other")]
    for run in runs:
        assert (await run.ended()).result["controlPlane"]["overlapped"]


async def test_a_waiting_run_names_only_a_run_of_its_own_namespace(operator, cluster):
    first = operator.apply(LONG, name="first")
    await running_pods(cluster, 4)
    cluster.add_tenant("other", cluster_queue="bench-team")
    operator.configure(limits={"preemptOthers": True})
    second = operator.apply(SHORT, name="second")
    third = operator.apply(SHORT, namespace="other")
    await third.reaches("WaitingForTurn")
    assert "BenchmarkRun first" in second.message and "a run of another namespace" in third.message
    second.cancel()
    assert (await second.ended(at_most=5)).status["phase"] == "Cancelled"
    first.cancel()
    assert (await third.ended()).status["verdict"] == "Passed"


async def test_a_run_waits_no_longer_than_the_limit(operator):
    operator.configure(limits={"waitDuration": "3m"})
    operator.apply(LONG, name="first")
    run = await operator.apply(SHORT).ended(at_most=185)
    assert run.reason == "WaitedTooLong" and "BenchmarkRun first" in run.message and "3m" in run.message


async def test_waiting_runs_make_no_request_and_an_ending_wakes_only_the_next(operator, cluster):
    first = operator.apply(LONG, name="first")
    second = operator.apply(LONG, name="second")
    waiting = [operator.apply(SHORT, name=f"w{n}") for n in range(20)]
    await until(lambda: all(run.reason == "WaitingForTurn" for run in waiting))
    await asyncio.sleep(20)
    cluster.apiserver.log.clear()
    await asyncio.sleep(60)
    assert {request.path for request in cluster.apiserver.log} == {"/metrics"}
    first.cancel()
    await second.reaches("Measuring")
    assert {request.name for request in cluster.apiserver.requests(plural="benchmarkruns")} == {"first", "second"}


async def test_a_namespace_has_only_so_many_unfinished_runs(operator):
    operator.configure(limits={"unfinishedRuns": 3})
    runs = [operator.apply(LONG, name=f"r{n}") for n in range(5)]
    await asyncio.sleep(15)
    assert [run.reason for run in runs] == ["Measuring", *["WaitingForTurn"] * 2, *["LimitExceeded"] * 2]
    assert "unfinishedRuns of 3" in runs[-1].message


async def test_a_run_far_past_the_limits_is_refused_without_a_look_at_the_cluster(operator, cluster):
    await asyncio.sleep(1)
    cluster.apiserver.log.clear()
    run = await operator.run(*TOO_BIG)
    assert run.reason == "LimitExceeded" and "jobsPerRun" in run.message
    assert {request.plural for request in cluster.apiserver.log} == {"benchmarkruns", "events"}


async def test_one_namespaces_preflights_do_not_hold_up_anothers(operator, cluster):
    cluster.add_tenant("other")
    cluster.apiserver.latency = 0.1
    for number in range(30):
        operator.apply(SHORT, name=f"r{number}")
    run = operator.apply(SHORT, namespace="other")
    began = cluster.now()
    await run.reaches("Measuring")
    assert cluster.now() - began < 15e6
    assert len(cluster.apiserver.requests(plural="nodes")) < 20, "the other namespace's preflights are far from done"


async def test_a_run_stands_aside_for_its_baseline_and_starts_when_that_has_ended(operator):
    repeated = SHORT | {"repeats": 2, "job": {"duration": "2m"}}
    gated = operator.apply(repeated, name="gated", baseline={"run": "base"})
    base = operator.apply(repeated, name="base")
    await gated.reaches("WaitingForBaseline")
    await gated.ended()
    assert gated.check("NoRegression")["outcome"] == "Passed"
    assert min(gated.times("submitted")) - max(base.times("deleted")) < 10


async def test_a_baseline_that_is_never_created_is_refused(operator):
    run = await operator.apply(SHORT, baseline={"run": "absent"}).ended(at_most=10)
    assert run.reason == "BaselineMissing"


async def test_a_run_waits_until_kueues_memory_holds_it_beside_the_others(operator, cluster):
    cluster.add_tenant("other")
    cluster.kueue.memory = 100 * 2**20
    operator.configure(kueue={"memoryLimit": "126Mi"})
    first = operator.apply(LONG)
    await first.reaches("Measuring")
    second = operator.apply({"type": "control", "counts": [6]}, namespace="other")
    await second.reaches("WaitingForTurn")
    assert "Kueue's memory" in second.message
    first.cancel()
    await second.reaches("Measuring")
