"""An observed run takes the flags that any trace takes."""

import asyncio

import pytest

from kueuebench.api.errors import UserError
from kueuebench.traces import observed, reading
from tests.unit.engine.others import observing, send


async def test_an_observed_run_is_mapped_and_loses_nothing(operator, cluster):
    send(cluster, "carried", 20)
    await asyncio.sleep(5)
    run = await observing(operator, "60s")
    send(cluster, "low", 5, priority="low")
    await asyncio.sleep(1)
    send(cluster, "endless", priority="high")
    await run.ended()
    recorded = observed.read(run.folder)
    queues = ["team/bench", "other/main"]

    for path in (run.folder, run.folder / "run.json"):
        trace = reading.read(path, reading.Flags(queue="other/main"), queues)
        assert (trace.format, trace.jobs, trace.remarks) == ("observed", recorded.jobs, recorded.remarks)
        assert (trace.rows, trace.begins_at, trace.is_from_kueue) == (3, recorded.begins_at, True)

    flags = reading.Flags(queue_map={"team/bench": "other/main"}, priority_map={"10": "7"}, first=2)
    jobs = reading.read(run.folder, flags, queues).jobs
    assert [(job.queue, job.priority) for job in jobs] == [("other/main", 0), ("other/main", 7)]


def test_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*run\.json"):
        reading.read(tmp_path, reading.Flags(), ["team/bench"])
