"""Numbered channels between the operator's two processes, over one socket pair that only they hold."""

import asyncio
import itertools
import pickle
import struct
from collections.abc import Callable
from typing import cast

_HEADER = struct.Struct("!QI")
"""A message's channel and length."""


class Channel:
    """One conversation. Messages arrive whole and in order."""

    def __init__(self, link: "Link", number: int) -> None:
        self._link = link
        self._number = number
        self._inbox: asyncio.Queue[object] = asyncio.Queue()

    def send(self, message: object) -> None:
        """Never waits: the recorder must not be held up by the controller."""
        self._link.send(self._number, message)

    async def receive(self) -> object:
        return await self._inbox.get()

    def deliver(self, message: object) -> None:
        self._inbox.put_nowait(message)

    def close(self) -> None:
        """Whatever still comes for it is dropped."""
        self._link.forget(self._number)


class Link(asyncio.Protocol):
    """One end. The controller opens channels, and the recorder's end is told of each by `on_channel`."""

    def __init__(self, on_channel: Callable[[Channel], None] | None = None) -> None:
        self.lost = asyncio.Event()
        self._on_channel = on_channel
        self._numbers = itertools.count(1)
        self._newest = 0
        self._channels: dict[int, Channel] = {}
        self._received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()

    def open(self, first_message: object) -> Channel:
        number = next(self._numbers)
        channel = self._channels[number] = Channel(self, number)
        channel.send(first_message)
        return channel

    def forget(self, number: int) -> None:
        self._channels.pop(number, None)

    def send(self, number: int, message: object) -> None:
        if not self._transport.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._transport.write(_HEADER.pack(number, len(data)) + data)

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= _HEADER.size:
            number, length = _HEADER.unpack_from(self._received)
            end = _HEADER.size + length
            if len(self._received) < end:
                return
            message = pickle.loads(self._received[_HEADER.size : end])
            del self._received[:end]
            self._route(number, message)

    def _route(self, number: int, message: object) -> None:
        if self._on_channel and number > self._newest:
            self._newest = number
            self._channels[number] = Channel(self, number)
            self._on_channel(self._channels[number])
        if number in self._channels:
            self._channels[number].deliver(message)
