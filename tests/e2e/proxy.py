"""A loopback proxy before the apiserver. It logs each request, and injects the faults that a test asks for."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp
import yaml
from aiohttp import web

_HOP = {"host", "content-length", "transfer-encoding", "connection"}


@dataclass
class Seen:
    at: float
    method: str
    path: str
    query: dict
    runner: bool


class Proxy:
    def __init__(self, api):
        self.upstream = lambda request: api.server
        self.rules = []
        """Coroutine functions of (request, forward). The first that returns a response answers."""
        self.log = []
        self.silent = []
        """These of the runner's open `watches` deliver nothing."""
        self._tls = api.tls()
        self.watches = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._call(self._start())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), auto_decompress=False, timeout=aiohttp.ClientTimeout()
        )
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def close(self):
        self._call(self._runner.cleanup())
        self._call(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def kubeconfig(self, source):
        config = yaml.safe_load(source.read_text())
        config["clusters"][0]["cluster"] = {"server": self.url}
        return yaml.safe_dump(config)

    def cut_watches(self):
        """Drops the connection of each of the runner's watches."""
        for request in list(self.watches):
            self._loop.call_soon_threadsafe(request.transport.abort)

    async def _open(self, request):
        headers = {key: value for key, value in request.headers.items() if key.lower() not in _HOP}
        url = self.upstream(request) + request.path_qs
        return await self._session.request(
            request.method,
            url,
            headers=headers,
            data=await request.read(),
            ssl=self._tls,
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        )

    async def _forward(self, request):
        async with await self._open(request) as reply:
            headers = {key: value for key, value in reply.headers.items() if key.lower() not in _HOP}
            if "watch" not in request.query:
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            self.watches = [*self.watches, request] if is_runner(request) else self.watches
            try:
                with suppress(aiohttp.ClientError, ConnectionError):
                    async for chunk in reply.content.iter_any():
                        while any(other is request for other in self.silent):
                            await asyncio.sleep(0.05)
                        await response.write(chunk)
            finally:
                self.watches = [other for other in self.watches if other is not request]
            return response

    async def _handle(self, request):
        self.log.append(Seen(time.time(), request.method, request.path, dict(request.query), is_runner(request)))
        try:
            for rule in list(self.rules):
                if (response := await rule(request, self._forward)) is not None:
                    return response
            return await self._forward(request)
        except aiohttp.ClientError:
            return web.Response(status=502, text="<html>Bad Gateway</html>")


def is_runner(request):
    return "Impersonate-User" in request.headers


def is_job_create(request):
    return request.method == "POST" and request.path.endswith("/jobs") and "dryRun" not in request.query


def status(code, message="injected", **headers):
    return web.json_response({"kind": "Status", "code": code, "message": message}, status=code, headers=headers)


@contextmanager
def operator_behind_proxy(cluster):
    sandbox, proxy = cluster.sandbox, Proxy(cluster.admin)
    direct = sandbox.operator_kubeconfig.read_text()
    sandbox.stop("operator")
    sandbox.operator_kubeconfig.write_text(proxy.kubeconfig(sandbox.operator_kubeconfig))
    try:
        sandbox.restart("operator")
        yield proxy
    finally:
        sandbox.stop("operator")
        sandbox.operator_kubeconfig.write_text(direct)
        proxy.close()
        sandbox.restart("operator")
