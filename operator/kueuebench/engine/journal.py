"""The rows of one attempt on their way to the store."""

import asyncio

from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt
from kueuebench.artifacts import tables
from kueuebench.artifacts.store import RunStore

FLUSH_SECONDS = 4


class Journal:
    def __init__(self, store: RunStore, step: Step, attempt: Attempt) -> None:
        self._store = store
        self._step = step
        self._attempt = attempt
        self._events: list[Event] = []
        self._samples: list[Sample] = []
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._keep_flushing())

    def event(self, event: Event) -> None:
        self._events.append(event)

    def samples(self, samples: list[Sample]) -> None:
        self._samples += samples

    def gauge(self, at: int, name: str, value: float) -> None:
        self._samples.append(Sample(at, "recorder", "recorder", name, (), value))

    def _write(self, events: list[Event], samples: list[Sample]) -> None:
        self._store.append(tables.EVENTS, self._step, self._attempt, events)
        self._store.append(tables.METRICS, self._step, self._attempt, samples)

    async def flush(self) -> None:
        events, samples, self._events, self._samples = self._events, self._samples, [], []
        await asyncio.to_thread(self._write, events, samples)

    async def _keep_flushing(self) -> None:
        while True:
            try:
                await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
                return
            except TimeoutError:
                await self.flush()

    async def close(self) -> None:
        """Ends the timed flushes, and flushes once more. Later rows need a `flush` of their own."""
        self._closing.set()
        await self._task
        await self.flush()
