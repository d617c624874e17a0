"""The HTTP server and its probes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from kueuebench.api.errors import UserError
from kueuebench.api.settings import Listen


@asynccontextmanager
async def serving(listen: Listen, routes: list[web.RouteDef], ready: asyncio.Event) -> AsyncIterator[None]:
    async def healthy(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def is_ready(request: web.Request) -> web.Response:
        return web.Response(text="ok") if ready.is_set() else web.Response(status=503, text="waiting for the Lease")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthy), web.get("/readyz", is_ready), *routes])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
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
