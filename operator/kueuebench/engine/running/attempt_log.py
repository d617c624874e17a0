"""The rows of one attempt on their way to the volume."""

import asyncio
from collections.abc import Iterable
from typing import Any

from kueuebench.api.log import Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt
from kueuebench.artifacts import tables
from kueuebench.engine.running.files import RunFiles

FLUSH_SECONDS = 4


class AttemptLog:
    """A kill loses the rows of the last few seconds, and no more."""

    def __init__(self, files: RunFiles, step: Step, attempt: Attempt) -> None:
        self._files = files
        self._step = step
        self._attempt = attempt
        self._events: list[tuple[Any, ...]] = []
        self._samples: list[Sample] = []

    def add(self, events: Iterable[tuple[Any, ...]] = (), samples: Iterable[Sample] = ()) -> None:
        self._events += events
        self._samples += samples

    async def flush(self) -> None:
        events = self._events
        self._events = []
        await self._files.append(tables.EVENTS, self._step, self._attempt, events)
        samples = self._samples
        self._samples = []
        await self._files.append(tables.METRICS, self._step, self._attempt, samples)

    async def keep_flushing(self) -> None:
        """Until cancelled. Whoever cancels it flushes the rest."""
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            await self.flush()
