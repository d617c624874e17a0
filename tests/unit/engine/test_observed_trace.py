"""An observed run, read as a trace."""

import asyncio

import pytest

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import observed
from kueuebench.traces.trace import TracePods
from tests.unit.engine.others import observing, send


def by_name(trace):
    return {job.id.split("-")[1]: job for job in trace.jobs}


def seconds(microseconds):
    return round(microseconds / SECOND)


async def test_each_workload_becomes_a_job_or_a_remark(operator, cluster):
    send(cluster, "carried", 30, cpu=3)
    await asyncio.sleep(1)
    send(cluster, "queued", 6, cpu=4)
    await asyncio.sleep(9)
    run = await observing(operator, "100s")
    await asyncio.sleep(30)
    send(cluster, "victim", 10, cpu=4, priority="low", nodeSelector={"pool": "a"})
    await asyncio.sleep(4)
    send(cluster, "urgent", 8, cpu=4, priority="high")
    await asyncio.sleep(26)
    send(cluster, "endless", cpu=4)
    await asyncio.sleep(1)
    send(cluster, "starved", 1)
    withdrawn = send(cluster, "withdrawn", 1)
    await asyncio.sleep(1)
    cluster.store.delete("jobs", withdrawn)
    await run.ended()

    trace = observed.read(run.folder)
    jobs = by_name(trace)
    assert list(jobs) == ["carried", "queued", "victim", "urgent", "endless", "starved"] and trace.rows == 7
    assert (trace.format, trace.is_from_kueue) == ("observed", True)
    assert trace.begins_at == run.record["attempts"][0]["startedAt"] > jobs["queued"].submitted_at
    assert [job.at_start for job in trace.jobs] == ["Running", "Waiting", None, None, None, None]
    assert [seconds(job.run_time) for job in trace.jobs] == [20, 6, 10, 8, 39, 8]
    assert [job.is_run_time_guessed for job in trace.jobs] == [False] * 4 + [True] * 2
    assert [job.real_wait and seconds(job.real_wait) for job in trace.jobs] == [0, 29, 0, 0, 0, None]
    victim = jobs["victim"]
    assert (victim.queue, victim.priority) == ("team/bench", 10)
    assert victim.pod_sets == (TracePods(1, (("cpu", 4000),), '{"nodeSelector":{"pool":"a"}}'),)
    assert victim.submitted_at == round(run.times("submitted", priority=10)[0] * SECOND)
    remarks = [(remark.action, remark.rows, remark.example.split("-")[1]) for remark in trace.remarks]
    assert remarks == [("dropped", 1, "withdrawn"), ("guessed", 1, "starved"), ("guessed", 1, "endless")]


async def test_what_happened_in_a_gap_has_the_apiservers_times_and_is_said(operator, cluster):
    run = await observing(operator, "200s")
    send(cluster, "ends", 30)
    vanishes = send(cluster, "vanishes")
    await asyncio.sleep(20)
    await operator.stop()
    await asyncio.sleep(10)
    send(cluster, "within", 7)
    cluster.store.delete("jobs", vanishes)
    await asyncio.sleep(60)
    await operator.start()
    await run.ended()

    trace = observed.read(run.folder)
    jobs = by_name(trace)
    assert [jobs[name].run_time / SECOND for name in ("ends", "vanishes", "within")] == pytest.approx(
        [30, 20, 7], abs=1
    )
    assert (jobs["within"].submitted_at - trace.begins_at) / SECOND == pytest.approx(30, abs=2)
    assert jobs["vanishes"].is_run_time_guessed and [remark.rows for remark in trace.remarks] == [1, 2]
    assert trace.notes[0].startswith("Gaps took 7")


async def test_hashed_names_keep_their_queues(operator, cluster):
    run = await observing(operator, "10s", {"hashNames": True})
    send(cluster, "payroll", 1)
    (job,) = observed.read((await run.ended()).folder).jobs
    assert job.queue == "team/bench" and "payroll" not in job.id


async def test_a_run_that_sent_its_own_jobs_is_no_trace(operator):
    run = await operator.run({"type": "control", "counts": [1]})
    with pytest.raises(UserError, match="name a run with a scenario of type observe"):
        observed.read(run.folder)
