"""Open watches, and what can go wrong with them."""

import asyncio

import orjson

from tests.simulation import clock
from tests.simulation.messages import StatusError
from tests.simulation.views import View

BOOKMARK_SECONDS = 60


class WatchStream:
    """The `Response` to a watch."""

    status = 200

    def __init__(self, request, store, idle_timeout):
        self.request = request
        self.is_open = True
        self._store = store
        self._view = View(request)
        self._idle_timeout = idle_timeout
        self._lines = []
        self._news = asyncio.Event()
        self._stalls = 0
        self._is_broken = False
        self._timers = {}
        if request.params.get("allowWatchBookmarks") == "true":
            self._timers["bookmark"] = clock.later(BOOKMARK_SECONDS, self._bookmark)
        if "timeoutSeconds" in request.params:
            self._timers["end"] = clock.later(int(request.params["timeoutSeconds"]), self.end)
        self._catch_up(int(request.params.get("resourceVersion") or 0))

    def _catch_up(self, version):
        if version == 0:
            for obj in filter(self._view.selects, self._store.list(self.request.plural)):
                self._send("ADDED", self._view.shown(obj))
        elif version < self._store.compacted_at:
            self.expire()
        else:
            for change in self._store.history:
                if change.version > version:
                    self.offer(change)

    def offer(self, change):
        if not self.is_open or change.plural != self.request.plural:
            return
        was_selected = change.old is not None and self._view.selects(change.old)
        if not change.gone and self._view.selects(change.new):
            self._send("MODIFIED" if was_selected else "ADDED", self._view.shown(change.new))
        elif was_selected:
            # As the apiserver does it: the last state that matched, at the version of the change.
            metadata = change.old["metadata"] | {"resourceVersion": str(change.version)}
            self._send("DELETED", self._view.shown(change.old | {"metadata": metadata}))

    def _send(self, kind, obj):
        self._lines.append(orjson.dumps({"type": kind, "object": obj}) + b"\n")
        self._wake()

    def _wake(self):
        if not self._stalls:
            self._news.set()

    def _bookmark(self):
        self._send("BOOKMARK", {"metadata": {"resourceVersion": str(self._store.version)}})
        self._timers["bookmark"] = clock.later(BOOKMARK_SECONDS, self._bookmark)

    def end(self):
        """Ends in good order, after all that it has to say."""
        self.is_open = False
        for timer in self._timers.values():
            timer.cancel()
        self._wake()

    def expire(self):
        """Ends with a 410, in place of what it has not delivered yet."""
        self._lines.clear()
        self._send("ERROR", StatusError(410, "Expired", "too old resource version").status)
        self.end()

    def cut(self):
        """Loses its connection, and what it has not delivered yet."""
        self._is_broken = True
        self.end()
        self._news.set()

    def stall(self, seconds=None):
        """Delivers nothing for that long, or for ever, while its connection stays up."""
        self._stalls += 1
        self._news.clear()
        if seconds is not None:
            clock.later(seconds, self._flow)

    def _flow(self):
        self._stalls -= 1
        if self._lines or not self.is_open:
            self._wake()

    def header(self, name):
        return None

    async def read(self):
        return b"".join([chunk async for chunk in self.chunks()])

    async def chunks(self):
        while True:
            async with asyncio.timeout(self._idle_timeout):
                await self._news.wait()
            if self._is_broken:
                raise ConnectionResetError("Connection reset by peer")
            if not self._lines and not self.is_open:
                return
            chunk = b"".join(self._lines)
            self._lines.clear()
            if self.is_open:
                self._news.clear()
            if chunk:
                yield chunk

    def close(self):
        self.cut()


class Watches:
    """The watches that the apiserver serves."""

    def __init__(self, store):
        self._store = store
        self._streams = []
        store.listeners.append(self._offer)

    def _offer(self, change):
        for stream in self._streams:
            stream.offer(change)

    def start(self, request, idle_timeout):
        stream = WatchStream(request, self._store, idle_timeout)
        self._streams = [*self.open(), stream]
        return stream

    def open(self, **wanted):
        """Those whose request has these attributes."""
        return [stream for stream in self._streams if stream.is_open and stream.request.matches(**wanted)]
