"""The operator is killed or stopped, and every run still ends with each job counted once."""

import asyncio
import shutil
from collections import Counter

import pytest

from tests.simulation.with_operator import until
from tests.unit.engine.test_life import LONG, QUEUES, running_pods, temporary_objects

FIRST = {"type": "control", "name": "first", "counts": [2]}
SECOND = {"type": "backlog", "name": "second", "counts": [6], "job": {"cpu": 1, "duration": "6s"}} | QUEUES


def assert_whole(run, cluster):
    assert run.status["verdict"] == "Passed", run.message
    assert [(result["submitted"], result["completed"]) for result in run.status["results"]] == [(2, 2), (6, 6)]
    assert len({row["job"] for row in run.rows("jobs")}) == len(run.rows("jobs")) == 8
    assert not run.leftovers() and not temporary_objects(cluster)
    assert {path.name for path in run.folder.iterdir()} == {each["name"] for each in run.status["artifacts"]}


@pytest.mark.parametrize(("how", "state"), [("kill", "Crashed"), ("stop", "Interrupted")])
async def test_finished_steps_are_kept_and_the_interrupted_one_is_repeated(operator, cluster, how, state):
    run = operator.apply(FIRST, SECOND)
    await running_pods(cluster, 4)
    await asyncio.sleep(5)  # past a flush
    await getattr(operator, how)()
    await operator.start()
    assert_whole(await run.ended(), cluster)
    assert [attempt["state"] for attempt in run.record["attempts"]] == ["Finished", state, "Finished"]
    sent = Counter((row["scenario"], row["attempt"]) for row in run.rows("events", event="submitted"))
    assert sent == {("first", 1): 2, ("second", 1): 6, ("second", 2): 6}


@pytest.mark.parametrize("writes", range(1, 72, 5))
async def test_a_kill_after_any_write_loses_nothing(operator, cluster, writes):
    """From the finalizer, through queues, jobs and teardown, to the last status."""
    run = operator.apply(FIRST, SECOND)

    def has_written():
        made = [request for request in cluster.apiserver.log if request.method != "GET"]
        return sum("reviews" not in request.path for request in made) >= writes or "verdict" in run.status

    await until(has_written, every=0.002 if writes < 10 else 0.02)
    await operator.kill()
    await operator.start()
    assert_whole(await run.ended(), cluster)


async def test_the_time_that_no_operator_runs_does_not_count_against_the_timeout(operator, cluster):
    run = operator.apply(FIRST, SECOND, timeout="1m")
    await running_pods(cluster, 4)
    await operator.kill()
    await asyncio.sleep(300)
    await operator.start()
    assert_whole(await run.ended(), cluster)


async def test_a_step_that_keeps_killing_the_operator_ends_its_run(operator, cluster):
    run = operator.apply(LONG)
    for attempt in range(1, 6):
        await until(lambda: any(name.endswith(f"-0-{attempt}-0") for name in run.leftovers()))  # noqa: B023
        await operator.kill()
        await operator.start()
    await run.ended()
    assert run.reason == "OperatorCrashed" and not run.leftovers()


async def test_a_run_deleted_while_no_operator_runs_is_cleaned_up_by_the_next(operator, cluster):
    run = operator.apply(LONG | QUEUES)
    await running_pods(cluster, 4)
    await operator.kill()
    run.delete()
    await operator.start()
    await until(lambda: run.object is None, at_most=10)
    assert not run.leftovers() and not temporary_objects(cluster) and not run.folder.exists()


async def test_a_lost_checkpoint_ends_the_run_and_removes_its_jobs(operator, cluster):
    run = operator.apply(LONG)
    await running_pods(cluster, 4)
    await operator.kill()
    shutil.rmtree(run.folder)
    await operator.start()
    await run.ended()
    assert run.reason == "CheckpointLost" and not run.leftovers()


async def test_a_restart_keeps_the_order_of_turns(operator, cluster):
    runs = []
    for name in "cba":
        runs.append(operator.apply(FIRST, name=name, job={"duration": "10s"}))
        await asyncio.sleep(1)  # a restarted operator has only their creation times, in whole seconds
    await running_pods(cluster, 2)
    await operator.kill()
    await operator.start()
    for run in runs:
        assert (await run.ended()).status["verdict"] == "Passed"
    last_sends = [max(run.times("submitted")) for run in runs]
    assert last_sends == sorted(last_sends)
