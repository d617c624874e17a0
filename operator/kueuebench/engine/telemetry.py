"""Fetches metrics pages for all runs. Runs that ask together share one scrape, parsed off the event loop."""

import asyncio
import gzip
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from kueuebench.api import units
from kueuebench.api.log import SECOND, Source
from kueuebench.api.names import SCRAPER, Json
from kueuebench.api.settings import Settings
from kueuebench.kube import access, clock
from kueuebench.kube.client import NETWORK_ERRORS, Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.http import transport_to
from kueuebench.kube.tls import trusting, unverified
from kueuebench.kube.transport import Response
from kueuebench.record.metrics import Scrape
from kueuebench.scenarios.kueue_memory import KueueMemory

# Kueue's token review waits in its own rate limiter for up to 10 s.
SCRAPE_SECONDS = 12
PREFLIGHT_SCRAPE_SECONDS = 5
# How long after two apiservers have taken turns their address is still taken to lead to several.
BALANCED_SECONDS = 3600
_HEADERS = {"Accept": "text/plain", "Accept-Encoding": "gzip"}


def _parse(source: Source, at: int, body: bytes, target: str) -> Scrape:
    return Scrape.parse(source, at, (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode(), target)


def _metrics_url(pod: Json) -> str:
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    port = next((port["containerPort"] for port in ports if port.get("name") in ("metrics", "https")), 8443)
    address = pod["status"]["podIP"]
    return f"https://{f'[{address}]' if ':' in address else address}:{port}/metrics"


def _memory_limit(pod: Json) -> int | None:
    """Of Kueue's own container, or of the whole pod."""
    containers = pod["spec"]["containers"]
    manager = next((container for container in containers if container["name"] == "manager"), containers[0])
    stated = [owner.get("resources", {}).get("limits", {}).get("memory", 0) for owner in (manager, pod["spec"])]
    return min(filter(None, (units.stored_amount("memory", text) for text in stated)), default=None)


class Telemetry:
    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        on_scrape: Callable[[Scrape], None] = lambda scrape: None,
    ) -> None:
        self._client = client.retrying_for(0)
        self._patient_client = client
        self._settings = settings
        self._on_scrape = on_scrape
        self._latest: dict[Source, tuple[int, asyncio.Task[Scrape]]] = {}
        self._leader: tuple[str, str] | None = None
        self._instances: deque[str] = deque(maxlen=32)
        self._last_apiserver = ""
        self._balanced_until = 0.0
        self._token = ""
        self._token_good_until = 0.0

    @property
    def sources(self) -> list[Source]:
        return ["kueue", "apiserver", "scheduler"] if self._settings().scheduler.metrics_url else ["kueue", "apiserver"]

    @property
    def leader_pod(self) -> str | None:
        return self._leader and self._leader[0]

    @property
    def has_several_apiservers(self) -> bool:
        return time.monotonic() < self._balanced_until

    async def _kueue_memory_limit(self) -> int | None:
        """Every replica caches the same objects and may come to lead, so the lowest limit counts."""
        if (stated := self._settings().kueue.memory_limit) is not None:
            return units.stored_amount("memory", stated) or None
        try:
            pods = await self._pods(self._patient_client)
        except ApiError as error:
            if error.transient:
                raise
            return None
        return min(filter(None, map(_memory_limit, pods)), default=None)

    async def kueue_memory(self) -> KueueMemory:
        limit = await self._kueue_memory_limit()
        if limit:
            with suppress(TimeoutError):
                scrape = await asyncio.wait_for(self.scrape("kueue", clock.now() - SECOND), PREFLIGHT_SCRAPE_SECONDS)
                return KueueMemory(limit, scrape.memory_in_use, scrape.resident_memory)
        return KueueMemory(limit)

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
                async with asyncio.timeout(SCRAPE_SECONDS):
                    response = await self._client.open("/metrics", headers=_HEADERS)
                    scrape = await self._read(source, response, asked, "apiserver")
            elif source == "scheduler":
                scrape = await self._direct(source, self._settings().scheduler.metrics_url or "", "scheduler")
            else:
                scrape = await self._kueue()
        except (*NETWORK_ERRORS, ApiError, ValueError, EOFError, IndexError) as error:
            scrape = Scrape.failed(source, clock.now(), (str(error) or "timed out")[:200])
        self._on_scrape(scrape)
        if scrape.error:
            return scrape
        known = set(self._instances)
        scrape = self._steadied(scrape)
        if source == "apiserver":
            # One that has merely restarted never comes back.
            if scrape.instance != self._last_apiserver and scrape.instance in known:
                self._balanced_until = time.monotonic() + BALANCED_SECONDS
            self._last_apiserver = scrape.instance
        return scrape

    def _steadied(self, scrape: Scrape) -> Scrape:
        """A process's start time is reckoned from the kernel's boot time, which can move by exactly a second."""
        target, _, started = scrape.instance.rpartition("@")
        for shift in (0, -1, 1):
            if (instance := f"{target}@{float(started) + shift:.2f}") in self._instances:
                return replace(scrape, instance=instance)
        self._instances.append(scrape.instance)
        return scrape

    async def _read(self, source: Source, response: Response, asked: int, target: str) -> Scrape:
        # The server reads its counters between the request and the first byte of its answer.
        at = max(asked, clock.now())
        body = await response.read()
        if response.status != 200:
            raise ApiError(response.status, f"HTTP {response.status}")
        return await asyncio.to_thread(_parse, source, at, body, target)

    async def _scraper_token(self) -> str:
        """Never the operator's own, which can act as every runner: the other end may not be verified."""
        if time.monotonic() > self._token_good_until:
            try:
                self._token = await access.scraper_token(self._client, self._settings().lease_namespace)
            except ApiError as error:
                raise ApiError(error.status, f"no token of the account {SCRAPER} could be had: {error}") from None
            self._token_good_until = time.monotonic() + access.TOKEN_SECONDS / 2
        return self._token

    async def _direct(self, source: Source, url: str, target: str) -> Scrape:
        kueue = self._settings().kueue
        tls, server_name = unverified(), None
        if source == "kueue" and kueue.ca_file:
            tls, server_name = trusting(kueue.ca_file), kueue.server_name
        headers = dict(_HEADERS)
        if url.startswith("https:"):
            headers["Authorization"] = f"Bearer {await self._scraper_token()}"
        asked = clock.now()
        async with asyncio.timeout(SCRAPE_SECONDS), transport_to(url, tls, server_name) as transport:
            response = await transport.send("GET", "", None, list(headers.items()), None, idle_timeout=SCRAPE_SECONDS)
            if response.status == 401:  # its account was made anew
                self._token_good_until = 0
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
            for name, url in ([self._leader] if self._leader else []) if known else await self._candidates():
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

    async def _pods(self, client: Client) -> list[Json]:
        """Kueue's that have not ended."""
        settings = self._settings().kueue
        pods = await client.items(path("v1", "pods", settings.namespace), {"labelSelector": settings.pod_selector})
        return [pod for pod in pods if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")]

    async def _candidates(self) -> list[tuple[str, str]]:
        pods = await self._pods(self._client)
        return [(pod["metadata"]["name"], _metrics_url(pod)) for pod in pods if pod.get("status", {}).get("podIP")]
