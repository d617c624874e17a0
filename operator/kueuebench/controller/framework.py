"""How kopf is set up. Each setting avoids a write to spec or annotations, or a way for the process to go deaf."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
import kopf

from kueuebench.api.names import FINALIZER, GROUP
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.kube.credentials import Credentials

LOGIN_PAUSE_SECONDS = 2
_REDIRECTS = range(300, 400)


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.finalizer = FINALIZER
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = [0.5, 1, 1, 2, 2, 3, 5, 5, 10, 10, 20]
    return settings


async def _retry_unserved(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A starting apiserver may answer a plain 404 for our CRDs. kopf would exit, but it retries a failed connection."""
    response = await send(request)
    if response.status == 404 and response.content_type != "application/json" and f"/{GROUP}/" in request.url.path:
        response.close()
        raise aiohttp.ClientConnectionError(f"the apiserver does not serve {GROUP}")
    return response


def register_login(registry: kopf.OperatorRegistry, credentials: Credentials, watches: KopfWatches) -> None:
    """kopf gets a session of ours, as its own knows neither our TLS settings nor tls-server-name nor `as`.

    It logs in again after a 401, and when the session expires.
    """
    last, rejected = 0.0, False

    @kopf.on.login(registry=registry, backoff=LOGIN_PAUSE_SECONDS)
    async def login(**_: Any) -> kopf.AiohttpSession:
        nonlocal last, rejected
        await asyncio.sleep(last + LOGIN_PAUSE_SECONDS - time.monotonic())
        last = time.monotonic()
        authorization = await credentials.authorization(rejected=rejected)
        rejected = False

        async def identify(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            """Not the session's own headers, which aiohttp would show to a proxy too."""
            nonlocal rejected
            request.server_hostname = credentials.tls_server_name
            request.headers.update(credentials.headers)
            request.headers.extend(credentials.impersonation)
            if authorization:
                request.headers["Authorization"] = authorization
            response = await send(request)
            if response.status in _REDIRECTS:  # kopf would follow it, and this would add the token again
                response.close()
                raise aiohttp.ClientConnectionError(f"{credentials.server} answered with a redirect")
            rejected = rejected or response.status == 401
            return response

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
            proxy=credentials.proxy,
            middlewares=[identify, _retry_unserved, watches.middleware],
            response_class=watches.response_class(),
        )
        return kopf.AiohttpSession(
            server=credentials.server, aiohttp_session=session, expiration=datetime.now(UTC) + timedelta(minutes=10)
        )
