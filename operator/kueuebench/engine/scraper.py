"""The scrapes of one step: in the quiet time before it, at both ends, and throughout."""

import asyncio
from collections.abc import Callable, Collection

from kueuebench.api.log import SECOND, Sample, Source, Window
from kueuebench.engine.telemetry import Telemetry
from kueuebench.kube import clock
from kueuebench.record.metrics import Scrape

# Behind a balancer that picks one of three at random, a given apiserver is missed this often once in 17,000 times.
MAX_INSTANCE_TRIES = 24


class Scraper:
    def __init__(
        self,
        telemetry: Telemetry,
        cluster_queues: Collection[str],
        sink: Callable[[list[Sample]], None],
        *,
        scheduler: bool,
    ) -> None:
        self._telemetry = telemetry
        self._cluster_queues = cluster_queues
        self._sink = sink
        self._sources = [source for source in telemetry.sources if scheduler or source != "scheduler"]
        self._last: dict[Source, Scrape] = {}
        self._apiservers: set[str] = set()
        """Those that were reached before the step."""
        self.kueue_version: str | None = None

    async def _take(self, source: Source, window: Window, not_before: int) -> Scrape:
        scrape = await self._telemetry.scrape(source, not_before)
        if scrape is not self._last.get(source):
            self._last[source] = scrape
            self._sink(scrape.samples(window, self._cluster_queues))
        if source == "kueue":
            self.kueue_version = scrape.version or self.kueue_version
        return scrape

    async def _apiserver(self, window: Window) -> None:
        """Counters are subtracted within one process, so this asks until it meets one that it has met before."""
        for _ in range(MAX_INSTANCE_TRIES):
            scrape = await self._take("apiserver", window, clock.now())
            is_enough = scrape.error or not self._apiservers or scrape.instance in self._apiservers
            if window != "after" and not scrape.error:
                self._apiservers.add(scrape.instance)
            if is_enough:
                return

    async def quiet(self, seconds: float) -> None:
        await self._apiserver("quiet")
        await asyncio.sleep(seconds)

    async def boundary(self, window: Window) -> None:
        others = [self._take(source, window, clock.now()) for source in self._sources if source != "apiserver"]
        await asyncio.gather(self._apiserver(window), *others)

    async def throughout(self, interval: float) -> None:
        """Until cancelled. Each source has its own pace, so one that hangs does not hold up the others."""

        async def keep(source: Source) -> None:
            while True:
                await asyncio.sleep(interval)
                await self._take(source, "during", clock.now() - round(interval * SECOND * 0.9))

        await asyncio.gather(*map(keep, self._sources))
