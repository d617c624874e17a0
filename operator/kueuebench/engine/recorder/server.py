"""Answers the controller, for as long as it lives."""

import asyncio

from kueuebench.engine.endings import ending_for
from kueuebench.engine.recorder import messages
from kueuebench.engine.recorder.link import Channel, Link
from kueuebench.engine.recorder.observation import Observation
from kueuebench.engine.recorder.recording import Recording
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock


class RecorderServer:
    """Gives each channel that the controller opens a task of its own."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self.link = Link(self._accept)
        self._client = client
        self._clock = clock
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def _accept(self, channel: Channel) -> None:
        task = asyncio.create_task(self._answer(channel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, channel: Channel) -> None:
        message = await channel.receive()
        if isinstance(message, messages.Order | messages.WatchOrder):
            await self._record(message, channel)
        else:
            channel.send(message)
        channel.close()

    async def _record(self, order: messages.Order | messages.WatchOrder, channel: Channel) -> None:
        clock = self._clock.with_offset(order.clock_offset)
        try:
            if isinstance(order, messages.WatchOrder):
                await Observation(self._client, clock, order, channel).run()
            else:
                await Recording(self._client, clock, order, channel).run()
        except Exception as error:  # a bug, which must not leave the run waiting
            channel.send(messages.Outcome(clock.now(), ending_for(error)))

    async def serve(self) -> None:
        """Until the controller has gone. Nothing is sent after that, since nobody would clean it up."""
        try:
            await self.link.lost.wait()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
