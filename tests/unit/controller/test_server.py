"""The operator's port, with an apiserver that only reviews tokens."""

import asyncio
import os
import subprocess
import sys

import orjson
import pytest
from aiohttp.test_utils import TestClient as HttpClient
from aiohttp.test_utils import TestServer as HttpServer

from kueuebench.api.names import AUDIENCE, TOKEN_HEADER
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.server.app import MAX_BODY_BYTES, application
from kueuebench.controller.server.instruments import Instruments
from kueuebench.controller.server.tenant_routes import MAX_PREFLIGHTS, TenantRoutes
from kueuebench.engine.workers import Workers
from tests.unit.report import runs

PREFLIGHT = "/namespaces/team/preflight"
REPORT = "/namespaces/team/benchmarkruns/demo/report.html"
UID = "0b9f4c1e-7a52-4c0e-9d0c-3f1f0a6d2b11"
SPEC = b'{"queueName": "bench"}'


class Reviews:
    """A token is its owner's name. That of `elsewhere` is for another audience, and only `runner` has rights."""

    def retrying_for(self, seconds):
        return self

    async def get(self, url):
        return {"metadata": {"uid": UID}}

    async def request(self, method, url, review):
        spec = orjson.loads(orjson.dumps(review))["spec"]
        if review["kind"] == "SubjectAccessReview":
            return {"status": {"allowed": spec["user"] == "runner"}}
        audiences = ["other"] if spec["token"] == "elsewhere" else [AUDIENCE]
        return {"status": {"authenticated": True, "audiences": audiences, "user": {"username": spec["token"]}}}


@pytest.fixture
def alive():
    return asyncio.Event()


@pytest.fixture
async def http(tmp_path, alive):
    async def preflight(namespace, spec):
        return {"asked": [namespace, spec.queue_name]}

    async def is_alive():
        return alive.is_set()

    routes = TenantRoutes(Reviews(), Volume(tmp_path), preflight, Workers()).routes()
    async with HttpClient(HttpServer(application(routes, asyncio.Event(), is_alive))) as client:
        yield client


async def test_healthz_asks_whether_the_operator_is_alive(http, alive):
    assert (await http.get("/healthz")).status == 503
    alive.set()
    assert (await http.get("/healthz")).status == 200


async def test_a_namespace_may_have_only_so_many_preflights_under_way(tmp_path):
    may_answer = asyncio.Event()

    async def preflight(namespace, spec):
        await may_answer.wait()
        return {}

    routes = TenantRoutes(Reviews(), Volume(tmp_path), preflight, Workers()).routes()
    async with HttpClient(HttpServer(application(routes, asyncio.Event(), None))) as http:

        async def ask():
            return (await http.post(PREFLIGHT, data=SPEC, headers={TOKEN_HEADER: "runner"})).status

        answers = asyncio.as_completed([ask() for _ in range(MAX_PREFLIGHTS + 1)], timeout=60)
        assert await next(answers) == 429
        may_answer.set()
        assert [await answer for answer in answers] == [200] * MAX_PREFLIGHTS and await ask() == 200


async def test_the_report_is_served_to_whoever_may_read_the_run(http, tmp_path):
    async def ask(token):
        return await http.get(REPORT, headers={TOKEN_HEADER: token})

    assert (await ask("runner")).status == 404
    folder = runs.hostile(Volume(tmp_path).folder("team", UID))
    assert [(await ask(token)).status for token in ("", "viewer")] == [401, 403]
    reply = await ask("runner")
    assert (reply.content_type, reply.headers["Content-Security-Policy"]) == ("text/html", "sandbox")
    assert "<h1>Failed</h1>" in await reply.text() and "<script" not in await reply.text()
    (folder / "run.json").write_text("{")
    reply = await ask("runner")
    assert reply.status == 500 and str(tmp_path) not in await reply.text()


async def test_preflight_answers_with_what_it_is_given(http):
    reply = await http.post(PREFLIGHT, data=SPEC, headers={TOKEN_HEADER: "runner"})
    assert await reply.json() == {"asked": ["team", "bench"]}


@pytest.mark.parametrize(("token", "status"), [("", 401), ("elsewhere", 401), ("rünner", 401), ("viewer", 403)])
async def test_preflight_needs_a_token_with_the_right(http, token, status):
    assert (await http.post(PREFLIGHT, data=SPEC, headers={TOKEN_HEADER: token})).status == status


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"job":' * 500 + b"1" + b"}" * 500, "nested more than 50 levels"),
        (orjson.dumps({"scenarios": [0] * 100_000}), "more than 50000 values"),
        (b"[]", "spec"),
    ],
    ids=["cut", "endless", "deep", "wide", "list"],
)
async def test_a_body_that_is_no_spec_is_refused(http, body, said):
    reply = await http.post(PREFLIGHT, data=body, headers={TOKEN_HEADER: "runner"})
    assert reply.status == 400 and said in await reply.text()


async def test_a_large_body_is_refused_before_it_is_sent(http):
    reader, writer = await asyncio.open_connection(http.host, http.port)
    writer.write(f"POST {PREFLIGHT} HTTP/1.1\r\nHost: test\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
    assert (await reader.readline()).startswith(b"HTTP/1.1 413 ")
    writer.close()


async def test_a_large_body_of_unstated_length_is_refused(http):
    async def chunks():
        yield b" " * (MAX_BODY_BYTES + 1)

    assert (await http.post(PREFLIGHT, data=chunks(), headers={TOKEN_HEADER: "runner"})).status == 413


@pytest.mark.skipif(sys.platform != "linux", reason="the series are read from /proc")
def test_the_process_series_cover_all_processes():
    def read(*pids):
        samples = [sample for family in Instruments(pids).registry.collect() for sample in family.samples]
        return {sample.name: sample.value for sample in samples if sample.name.startswith("process_")}

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as idle:
        idle.stdin.write(b"x")
        idle.stdout.read(1)
        one, twice = read(idle.pid), read(idle.pid, idle.pid)
        ours, both = read(os.getpid()), read(idle.pid, os.getpid())
    start = "process_start_time_seconds"
    assert twice == {name: value if name == start else 2 * value for name, value in one.items()}
    assert both[start] == ours[start] < one[start]
    assert both["process_cpu_seconds_total"] >= ours["process_cpu_seconds_total"] > 0
    assert one["process_resident_memory_bytes"] > 0
