"""The scrapes of one step: in the quiet time before it, at both ends, and throughout."""

import asyncio
from collections.abc import Callable

from kueuebench.api.log import SECOND, Source, Window
from kueuebench.engine.tasks import forever, unless
from kueuebench.engine.telemetry.sources import MetricsSources
from kueuebench.kube.clock import Clock
from kueuebench.record.metrics import Scrape

# Behind a balancer that picks one of three at random, a given apiserver is missed this often once in 17,000 times.
MAX_INSTANCE_TRIES = 24


class StepScraper:
    """Gives each new scrape to the sink once, with the window that it belongs to."""

    def __init__(
        self, sources: MetricsSources, clock: Clock, sink: Callable[[Scrape, Window], None], *, scheduler: bool
    ) -> None:
        self.kueue_version: str | None = None
        self._sources = sources
        self._clock = clock
        self._sink = sink
        self._names = [name for name in sources.names if scheduler or name != "scheduler"]
        self._last: dict[Source, Scrape] = {}
        self._apiservers: set[str] = set()
        """Those that were reached before the step."""

    async def _take(self, source: Source, window: Window, not_before: int) -> Scrape:
        scrape = await self._sources.scrape(source, not_before)
        if scrape is not self._last.get(source):
            self._last[source] = scrape
            self._sink(scrape, window)
        if source == "kueue":
            self.kueue_version = scrape.version or self.kueue_version
        return scrape

    async def _apiserver(self, window: Window) -> None:
        """Counters are subtracted within one process, so this asks until it meets one that it has met before."""
        for _ in range(MAX_INSTANCE_TRIES):
            scrape = await self._take("apiserver", window, self._clock.now())
            is_enough = scrape.error or not self._apiservers or scrape.instance in self._apiservers
            if window != "after" and not scrape.error:
                self._apiservers.add(scrape.instance)
            if is_enough:
                return

    async def quiet(self, seconds: float) -> None:
        await self._apiserver("quiet")
        await asyncio.sleep(seconds)

    async def boundary(self, window: Window) -> None:
        others = [self._take(name, window, self._clock.now()) for name in self._names if name != "apiserver"]
        await asyncio.gather(self._apiserver(window), *others)

    async def throughout(self, interval: float, after_each: Callable[[], None]) -> None:
        """Until cancelled. Each source has its own pace, so one that hangs does not hold up the others."""

        async def keep(source: Source) -> None:
            while True:
                await asyncio.sleep(interval)
                await self._take(source, "during", self._clock.now() - round(interval * SECOND * 0.9))
                after_each()

        await unless(forever(), *map(keep, self._names))
