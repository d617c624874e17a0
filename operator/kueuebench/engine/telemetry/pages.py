"""Fetches one metrics page: the apiserver's through the client, and the others' from their own addresses."""

import asyncio
import gzip
import io
import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

from kueuebench.api.log import SECOND, Source
from kueuebench.api.names import SCRAPER
from kueuebench.api.settings import Settings
from kueuebench.engine.workers import Workers
from kueuebench.kube import access
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.tls import trusting, unverified
from kueuebench.kube.transport import Response, Transport
from kueuebench.record import exposition
from kueuebench.record.metrics import FAMILIES, Scrape

# Kueue's token review waits in its own rate limiter for up to 10 s.
SCRAPE_SECONDS = 12
_CHUNK_BYTES = 2**16
_HEADERS = {"Accept": "text/plain", "Accept-Encoding": "gzip"}

Dial = Callable[[str, ssl.SSLContext, str | None], AbstractAsyncContextManager[Transport]]
"""From a URL, TLS settings and the name in the server's certificate, to a transport."""


def _parse(source: Source, at: int, body: bytes, target: str) -> Scrape:
    page = io.BytesIO(body)
    read = gzip.GzipFile(fileobj=page).read if body.startswith(b"\x1f\x8b") else page.read
    text = exposition.without_others(iter(partial(read, _CHUNK_BYTES), b""), FAMILIES[source])
    return Scrape.parse(source, at, text, target)


class Pages:
    """Each method raises an ApiError or OSError if no page comes."""

    def __init__(
        self, client: Client, dial: Dial, clock: Clock, settings: Callable[[], Settings], workers: Workers
    ) -> None:
        self._client = client.retrying_for(0)
        self._dial = dial
        self._clock = clock
        self._settings = settings
        self._workers = workers
        self._token = ""
        self._token_good_until = 0

    async def of_apiserver(self) -> Scrape:
        async with asyncio.timeout(SCRAPE_SECONDS):
            response = await self._client.open("/metrics", headers=_HEADERS)
            return await self._read("apiserver", response, "apiserver")

    async def at(self, url: str, source: Source, target: str) -> Scrape:
        kueue = self._settings().kueue
        if source == "kueue" and kueue.ca_file:
            connection = self._dial(url, trusting(kueue.ca_file), kueue.server_name)
        else:
            connection = self._dial(url, unverified(), None)
        headers = dict(_HEADERS)
        if url.startswith("https:"):
            headers["Authorization"] = f"Bearer {await self._scraper_token()}"
        async with asyncio.timeout(SCRAPE_SECONDS), connection as transport:
            response = await transport.send("GET", "", None, list(headers.items()), None, idle_timeout=SCRAPE_SECONDS)
            if response.status == 401:  # its account was made again
                self._token_good_until = 0
            return await self._read(source, response, target)

    async def _read(self, source: Source, response: Response, target: str) -> Scrape:
        # The server reads its counters between the request and the first byte of its answer.
        at = self._clock.now()
        body = await response.read()
        if response.status != 200:
            raise ApiError(response.status, f"HTTP {response.status}")
        return await self._workers.brief(lambda: _parse(source, at, body, target))

    async def _scraper_token(self) -> str:
        """Never the operator's own, which can act as every runner: the other end may not be verified."""
        if self._clock.now() > self._token_good_until:
            try:
                self._token = await access.scraper_token(self._client, self._settings().lease_namespace)
            except ApiError as error:
                raise ApiError(error.status, f"no token of the account {SCRAPER} could be had: {error}") from None
            self._token_good_until = self._clock.now() + access.TOKEN_SECONDS * SECOND // 2
        return self._token
