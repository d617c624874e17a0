"""The HTTP server and its probes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from kueuebench.api.errors import UserError
from kueuebench.api.names import TOKEN_HEADER
from kueuebench.api.settings import Listen

MAX_BODY_BYTES = 1024 * 1024


def token_of(request: web.Request) -> str:
    """Empty if there is none. The apiserver's service proxy drops Authorization, so there is a header of our own."""
    sent = request.headers.get(TOKEN_HEADER) or request.headers.get("Authorization", "").removeprefix("Bearer ")
    return sent.strip()


def application(
    routes: list[web.RouteDef], ready: asyncio.Event, is_alive: Callable[[], Awaitable[bool]]
) -> web.Application:
    async def healthz(request: web.Request) -> web.Response:
        if await is_alive():
            return web.Response(text="ok")
        return web.Response(status=503, text="a process of the operator does not answer")

    async def readyz(request: web.Request) -> web.Response:
        if ready.is_set():
            return web.Response(text="ok")
        return web.Response(status=503, text="waiting for the Lease")

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), *routes])
    return app


@asynccontextmanager
async def serving(
    listen: Listen, routes: list[web.RouteDef], ready: asyncio.Event, is_alive: Callable[[], Awaitable[bool]]
) -> AsyncIterator[None]:
    runner = web.AppRunner(application(routes, ready, is_alive), access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, listen.host, listen.port).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {listen.host}:{listen.port} ({error.strerror}); change listen.port in the settings"
            ) from None
        yield
    finally:
        await runner.cleanup()
