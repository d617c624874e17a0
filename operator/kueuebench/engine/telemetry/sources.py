"""Scrapes the control plane for all runs."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from kueuebench.api import units
from kueuebench.api.log import SECOND, Source
from kueuebench.api.settings import Settings
from kueuebench.engine.telemetry import kueue_pods
from kueuebench.engine.telemetry.pages import Pages
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError, reason
from kueuebench.record.metrics import Scrape
from kueuebench.scenarios.kueue_memory import KueueMemory

PREFLIGHT_SCRAPE_SECONDS = 5
# How long after two apiservers have taken turns their address is still taken to lead to several.
BALANCED_MICROSECONDS = 3600 * SECOND


def _is_overload(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.timed_out or error.status == 429 or error.status >= 500
    return isinstance(error, TimeoutError)


class MetricsSources:
    """Runs that ask together share one scrape, so thirty runs load the control plane no more than one."""

    def __init__(
        self,
        client: Client,
        pages: Pages,
        clock: Clock,
        settings: Callable[[], Settings],
        on_scrape: Callable[[Scrape], None],
    ) -> None:
        self._client = client
        self._pages = pages
        self._clock = clock
        self._settings = settings
        self._on_scrape = on_scrape
        self._latest: dict[Source, tuple[int, asyncio.Task[Scrape]]] = {}
        self._leader: tuple[str, str] | None = None
        """Its name and URL."""
        self._instances: deque[str] = deque(maxlen=32)
        self._last_apiserver = ""
        self._balanced_until = 0

    @property
    def names(self) -> list[Source]:
        if self._settings().scheduler.metrics_url:
            return ["kueue", "apiserver", "scheduler"]
        return ["kueue", "apiserver"]

    @property
    def leader_pod(self) -> str | None:
        return self._leader[0] if self._leader else None

    @property
    def has_several_apiservers(self) -> bool:
        return self._clock.now() < self._balanced_until

    async def _kueue_memory_limit(self) -> int | None:
        """Every replica caches the same objects and may come to lead, so the lowest limit counts."""
        settings = self._settings().kueue
        if settings.memory_limit is not None:
            return units.stored_amount("memory", settings.memory_limit) or None
        pods = await kueue_pods.running_if_allowed(self._client, settings)
        return min(filter(None, map(kueue_pods.memory_limit, pods)), default=None)

    async def kueue_memory(self) -> KueueMemory:
        limit = await self._kueue_memory_limit()
        if limit:
            with suppress(TimeoutError):
                async with asyncio.timeout(PREFLIGHT_SCRAPE_SECONDS):
                    scrape = await self.scrape("kueue", self._clock.now() - SECOND)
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
                self._latest[source] = (self._clock.now(), asyncio.create_task(self._attempt(source)))

    async def _fetch(self, source: Source) -> Scrape:
        if source == "apiserver":
            return await self._pages.of_apiserver()
        if source == "scheduler":
            return await self._pages.at(self._settings().scheduler.metrics_url or "", source, "scheduler")
        return await self._of_kueue()

    async def _attempt(self, source: Source) -> Scrape:
        try:
            scrape = await self._fetch(source)
        except (OSError, ApiError, ValueError, EOFError, IndexError, zlib.error) as error:
            scrape = Scrape.failed(source, self._clock.now(), reason(error)[:200], is_overloaded=_is_overload(error))
        self._on_scrape(scrape)
        if scrape.error:
            return scrape
        known = set(self._instances)
        scrape = self._steadied(scrape)
        if source == "apiserver":
            # One that has merely restarted never comes back.
            if scrape.instance != self._last_apiserver and scrape.instance in known:
                self._balanced_until = self._clock.now() + BALANCED_MICROSECONDS
            self._last_apiserver = scrape.instance
        return scrape

    def _steadied(self, scrape: Scrape) -> Scrape:
        """A process's start time is calculated from the kernel's boot time, which can move by exactly a second."""
        target, _, started = scrape.instance.rpartition("@")
        for shift in (0, -1, 1):
            instance = f"{target}@{float(started) + shift:.2f}"
            if instance in self._instances:
                return replace(scrape, instance=instance)
        self._instances.append(scrape.instance)
        return scrape

    async def _of_kueue(self) -> Scrape:
        url = self._settings().kueue.metrics_url
        if url:
            scrape = await self._pages.at(url, "kueue", "kueue")
            if scrape.is_follower:
                raise ApiError(0, "kueue.metricsUrl reached a follower; remove it, so that the leader is found")
            return scrape
        if self._leader:
            with suppress(ApiError):
                return await self._of_leader(*self._leader)
            self._leader = None
        return await self._find_leader()

    async def _of_leader(self, name: str, url: str) -> Scrape:
        """Raises unless that pod answers as the leader."""
        try:
            scrape = await self._pages.at(url, "kueue", name)
        except (OSError, ApiError) as error:
            raise ApiError(0, f"{name}: {reason(error)}") from None
        if scrape.error or scrape.is_follower:
            raise ApiError(0, scrape.error or "none of Kueue's pods is the leader")
        return scrape

    async def _find_leader(self) -> Scrape:
        settings = self._settings().kueue
        trouble = ApiError(
            0, f"no running pod in namespace {settings.namespace} has the labels {settings.pod_selector}"
        )
        for pod in await kueue_pods.running(self._client.retrying_for(0), settings):
            name = pod["metadata"]["name"]
            url = kueue_pods.metrics_url(pod)
            if url is None:
                continue
            try:
                scrape = await self._of_leader(name, url)
            except ApiError as error:
                trouble = error
            else:
                self._leader = (name, url)
                return scrape
        raise trouble
