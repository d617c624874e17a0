"""Fetches metrics pages for all runs. Runs that ask together share one scrape, parsed off the event loop."""

import asyncio
import gzip
import ssl
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import aiohttp

from kueuebench.api.log import Source
from kueuebench.api.names import Json
from kueuebench.api.settings import Settings
from kueuebench.kube import clock
from kueuebench.kube.client import NETWORK_ERRORS, Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.record.metrics import Scrape

# Kueue's token review waits in its own rate limiter for up to 10 s.
TIMEOUT = aiohttp.ClientTimeout(total=12)
_HEADERS = {"Accept": "text/plain", "Accept-Encoding": "gzip"}


def _parse(source: Source, at: int, body: bytes, target: str) -> Scrape:
    return Scrape.parse(source, at, (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode(), target)


def _metrics_url(pod: Json) -> str:
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    port = next((port["containerPort"] for port in ports if port.get("name") in ("metrics", "https")), 8443)
    address = pod["status"]["podIP"]
    return f"https://{f'[{address}]' if ':' in address else address}:{port}/metrics"


class Telemetry:
    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        on_scrape: Callable[[Scrape], None] = lambda scrape: None,
    ) -> None:
        self._client = client.retrying_for(0)
        self._settings = settings
        self._on_scrape = on_scrape
        self._latest: dict[Source, tuple[int, asyncio.Task[Scrape]]] = {}
        self._leader: tuple[str, str] | None = None
        self._instances: deque[str] = deque(maxlen=32)

    @property
    def sources(self) -> list[Source]:
        return ["kueue", "apiserver", "scheduler"] if self._settings().scheduler.metrics_url else ["kueue", "apiserver"]

    @property
    def leader_pod(self) -> str | None:
        return self._leader and self._leader[0]

    async def scrape(self, source: Source, not_before: int) -> Scrape:
        """A scrape that began at that time or later. One that fails is returned as such."""
        while True:
            began, task = self._latest.get(source, (0, None))
            if task and began >= not_before:
                return await asyncio.shield(task)
            if task and not task.done():
                await asyncio.wait([task])
            else:
                self._latest[source] = (clock.now(), asyncio.create_task(self._attempt(source)))

    async def _attempt(self, source: Source) -> Scrape:
        try:
            if source == "apiserver":
                asked = clock.now()
                response = await self._client.open("/metrics", headers=_HEADERS, timeout=TIMEOUT, auto_decompress=False)
                scrape = await self._read(source, response, asked, "apiserver")
            elif source == "scheduler":
                scrape = await self._direct(source, self._settings().scheduler.metrics_url or "", "scheduler")
            else:
                scrape = await self._kueue()
        except (*NETWORK_ERRORS, ApiError, ValueError, EOFError, IndexError) as error:
            scrape = Scrape.failed(source, clock.now(), (str(error) or "timed out")[:200])
        self._on_scrape(scrape)
        return scrape if scrape.error else self._steadied(scrape)

    def _steadied(self, scrape: Scrape) -> Scrape:
        """A process's start time is reckoned from the kernel's boot time, which can move by exactly a second."""
        target, _, started = scrape.instance.rpartition("@")
        for shift in (0, -1, 1):
            if (instance := f"{target}@{float(started) + shift:.2f}") in self._instances:
                return replace(scrape, instance=instance)
        self._instances.append(scrape.instance)
        return scrape

    async def _read(self, source: Source, response: aiohttp.ClientResponse, asked: int, target: str) -> Scrape:
        # The server reads its counters between the request and the first byte of its answer.
        at = max(asked, clock.now())
        async with response:
            body = await response.read()
        if response.status != 200:
            raise ApiError(response.status, f"HTTP {response.status}")
        return await asyncio.to_thread(_parse, source, at, body, target)

    async def _direct(self, source: Source, url: str, target: str) -> Scrape:
        kueue = self._settings().kueue
        tls: dict[str, Any] = {"ssl": False}
        if source == "kueue" and kueue.ca_file:
            tls = {"ssl": ssl.create_default_context(cafile=kueue.ca_file), "server_hostname": kueue.server_name}
        headers = dict(_HEADERS)
        if url.startswith("https:") and (authorization := await self._client.credentials.authorization()):
            headers["Authorization"] = authorization
        asked = clock.now()
        response = await self._client.session.get(
            url, headers=headers, timeout=TIMEOUT, auto_decompress=False, allow_redirects=False, **tls
        )
        return await self._read(source, response, asked, target)

    async def _kueue(self) -> Scrape:
        settings = self._settings().kueue
        if settings.metrics_url:
            scrape = await self._direct("kueue", settings.metrics_url, "kueue")
            if scrape.is_follower:
                raise ApiError(0, "kueue.metricsUrl reached a follower; remove it, so that the leader is found")
            return scrape
        trouble = f"no running pod in namespace {settings.namespace} has the labels {settings.pod_selector}"
        for known in (True, False):
            for name, url in ([self._leader] if self._leader else []) if known else await self._pods():
                try:
                    scrape = await self._direct("kueue", url, name)
                except (*NETWORK_ERRORS, ApiError) as error:
                    trouble = f"{name}: {str(error) or 'timed out'}"
                    continue
                if not scrape.is_follower and not scrape.error:
                    self._leader = (name, url)
                    return scrape
                trouble = scrape.error or "none of Kueue's pods is the leader"
            self._leader = None
        raise ApiError(0, trouble)

    async def _pods(self) -> list[tuple[str, str]]:
        settings = self._settings().kueue
        pods = await self._client.items(
            path("v1", "pods", settings.namespace), {"labelSelector": settings.pod_selector}
        )
        return [(pod["metadata"]["name"], _metrics_url(pod)) for pod in pods if pod.get("status", {}).get("podIP")]
