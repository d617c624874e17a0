import logging

from kueuebench.controller import logs
from tests.simulation import with_operator


async def test_a_429_that_kopf_retries_is_a_warning(cluster, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(caplog.handler, "filters", [logs.retries_are_warnings])
    cluster.faults.answer(429, retry_after=1, times=1, verb="watch", resource="benchmarkruns")
    async with with_operator.running(cluster, tmp_path) as operator:
        run = await operator.run({"type": "control", "counts": [1]})
        assert run.status["verdict"] == "Passed"
    (retried,) = (record for record in caplog.records if "APITooManyRequestsError" in record.getMessage())
    assert retried.levelname == "WARNING"


def test_a_request_that_kopf_gives_up_stays_an_error():
    said = {"name": "kopf._cogs.clients.watching", "msg": "Request attempt #12/12 failed; escalating: GET /apis"}
    record = logging.makeLogRecord(said | {"levelno": logging.ERROR})
    assert logs.retries_are_warnings(record) and record.levelno == logging.ERROR
