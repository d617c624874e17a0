"""The recorder, as the controller sees it."""

import asyncio
from collections.abc import Callable

from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.recorder import messages
from kueuebench.engine.recorder.link import Link
from kueuebench.engine.tasks import Changes
from kueuebench.record.state import JobState


class RemoteRecording:
    """One attempt in the recorder's process. Whoever opens one must `finish` it."""

    def __init__(
        self, link: Link, order: messages.Order | messages.WatchOrder, on_rows: Callable[[messages.Rows], None]
    ) -> None:
        self.started_at: int | None = None
        self.jobs: dict[str, JobState] = {}
        """As last seen, if the step went wrong."""
        self._channel = link.open(order)
        self._on_rows = on_rows
        self._is_watching = False
        self._changes = Changes()
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> messages.Outcome:
        while True:
            match await self._channel.receive():
                case messages.Watching():
                    self._is_watching = True
                case messages.Began(at):
                    self.started_at = at
                case messages.Rows() as rows:
                    self._on_rows(rows)
                case messages.JobStates(jobs):
                    self.jobs |= {job.name: job for job in jobs}
                case messages.Outcome() as outcome:
                    self._channel.close()
                    return outcome
            self._changes.notify()

    async def until_watching(self) -> None:
        await self._changes.until(lambda: self._is_watching)

    async def begin(self, *, waits_for_pods_ready: bool) -> None:
        """Returns once the recorder has begun."""
        self._channel.send(messages.Begin(waits_for_pods_ready))
        await self.until_begun()

    async def until_begun(self) -> None:
        await self._changes.until(lambda: self.started_at)

    def unwatch(self, namespace: str) -> None:
        self._channel.send(messages.Unwatch(namespace))

    def tell_of_preemptor(self, workload_uid: str) -> None:
        self._channel.send(messages.Preemptor(workload_uid))

    async def until_over(self) -> None:
        """Returns when every job has settled, and raises if the recorder gives up."""
        outcome = await asyncio.shield(self._listening)
        if outcome.ending:
            raise RunEndedError.of(outcome.ending)

    async def finish(self) -> messages.Outcome:
        """Stops it if it is still going, and waits for its last rows."""
        if not self._listening.done():
            self._channel.send(messages.Stop())
        return await asyncio.shield(self._listening)


class Recorder:
    """The controller's end of the link."""

    def __init__(self) -> None:
        self.link = Link()

    def open(
        self, order: messages.Order | messages.WatchOrder, on_rows: Callable[[messages.Rows], None]
    ) -> RemoteRecording:
        return RemoteRecording(self.link, order, on_rows)

    async def ping(self) -> None:
        """Returns once the recorder's loop has turned."""
        channel = self.link.open(messages.Ping())
        try:
            await channel.receive()
        finally:
            channel.close()
