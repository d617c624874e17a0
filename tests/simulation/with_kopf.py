"""Real kopf, set up as the operator does it, on the simulated cluster.

kopf speaks only HTTP, so the apiserver gets a Unix socket. What is written to one can be read at once, so virtual time
does not jump over a request that is on its way.
"""

import asyncio
import tempfile
from contextlib import asynccontextmanager, closing
from functools import partial
from types import SimpleNamespace
from unittest import mock

import aiohttp
import kopf
from aiohttp import web

from kueuebench.api import names
from kueuebench.controller import framework

_KINDS = {names.RUNS: "BenchmarkRun", names.SCHEDULES: "BenchmarkSchedule"}


def _resource(plural, kind, namespaced=True):
    verbs = ["get", "list", "watch", "patch"]
    return {"name": plural, "kind": kind, "singularName": "", "namespaced": namespaced, "verbs": verbs}


def _discovery(apiserver):
    """The pages that kopf reads, which need more detail than the simulation's own."""
    version = {"version": names.VERSION}
    ours = []
    for plural in apiserver.discovery.served[names.API_VERSION]:
        ours += [_resource(plural, _KINDS[plural]), _resource(f"{plural}/status", _KINDS[plural])]
    return {
        "/api": {"versions": ["v1"]},
        "/api/v1": {"resources": [_resource("namespaces", "Namespace", namespaced=False)]},
        "/apis": {"groups": [{"name": names.GROUP, "versions": [version], "preferredVersion": version}]},
        f"/apis/{names.API_VERSION}": {"resources": ours},
    }


async def _relay(apiserver, request):
    pages = _discovery(apiserver)
    if request.path in pages:
        return web.json_response(pages[request.path])
    response = web.StreamResponse()
    try:
        sent = (request.method, request.path, request.query, request.headers.items(), await request.read())
        with closing(await apiserver.send(*sent, idle_timeout=3600)) as reply:
            response.set_status(reply.status)
            response.content_type = "application/json"
            await response.prepare(request)
            async for chunk in reply.chunks():
                await response.write(chunk)
    except OSError:
        if request.transport:
            request.transport.abort()
    return response


async def _no_authorization(*, rejected):
    return None


_CREDENTIALS = SimpleNamespace(
    server="http://simulation.invalid",
    tls=False,
    tls_server_name=None,
    proxy=None,
    headers={},
    impersonation=[],
    authorization=_no_authorization,
)


@asynccontextmanager
async def _on_a_socket(apiserver):
    runner = web.ServerRunner(web.Server(partial(_relay, apiserver), handler_cancellation=True, access_log=None))
    await runner.setup()
    with tempfile.TemporaryDirectory() as folder:
        await web.UnixSite(runner, f"{folder}/socket").start()
        try:
            with mock.patch("aiohttp.TCPConnector", lambda **_: aiohttp.UnixConnector(f"{folder}/socket")):
                yield
        finally:
            await runner.cleanup()


@asynccontextmanager
async def running_kopf(cluster, registry, watches, *, page_size=None):
    """Fails if kopf ends before it is told to."""
    framework.register_login(registry, _CREDENTIALS, watches)
    settings = framework.kopf_settings()
    settings.process.ultimate_exiting_timeout = None
    settings.watching.chunk_size = page_size
    stop = asyncio.Event()
    async with _on_a_socket(cluster.apiserver):
        operator = asyncio.create_task(
            kopf.operator(
                registry=registry, settings=settings, standalone=True, identity="test", clusterwide=True, stop_flag=stop
            )
        )
        try:
            yield
            assert not operator.done(), "kopf has ended"
        finally:
            stop.set()
            await asyncio.wait([operator], timeout=60)
            assert operator.done(), "kopf hangs"
            operator.result()
