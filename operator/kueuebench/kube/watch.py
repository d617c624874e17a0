"""List, then watch for ever, and say so whenever something may have been missed or delivered late."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NoReturn, Protocol

import orjson

from kueuebench.api.log import SECOND
from kueuebench.api.names import Json
from kueuebench.kube.client import PAGE, Client, Params, backoff
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.transport import Response

# A watch that is resumed misses nothing, but what happened meanwhile arrives late. Up to this long, that is no gap.
SEAMLESS_MICROSECONDS = 100_000
# The apiserver itself ends watches: all in time, and under load those that it cannot serve. If it grants the next at
# the first request, the wait for that answer is its own slowness, and may be as long as any delivery's.
RENEWAL_MICROSECONDS = 5 * SECOND
CATCH_UP_MICROSECONDS = SECOND
_METADATA_ONLY = "application/json;as={};g=meta.k8s.io;v=v1,application/json"


class Listener(Protocol):
    def changed(self, obj: Json, gone: bool, at: int) -> None: ...

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        """A list that was asked for at `began` had these, and each was just passed to `changed`."""


class Reader:
    """The part of a client that lists and watches. Whoever has only this cannot write."""

    def __init__(self, client: Client, *, metadata_only: bool = False, page_size: int = PAGE) -> None:
        self._client = client
        self._page_size = page_size
        self._list_headers = {}
        self._watch_headers = {"Accept-Encoding": "identity"}
        if metadata_only:
            self._list_headers["Accept"] = _METADATA_ONLY.format("PartialObjectMetadataList")
            self._watch_headers["Accept"] = _METADATA_ONLY.format("PartialObjectMetadata")

    def pages(self, url: str, params: Params) -> AsyncIterator[Json]:
        return self._client.pages(url, params, headers=self._list_headers, size=self._page_size)

    async def version(self, url: str, params: Params) -> str:
        """The collection's present resourceVersion, for the price of one object."""
        page = await self._client.request("GET", url, params={**params, "limit": "1"}, headers=self._list_headers)
        return str(page["metadata"]["resourceVersion"])

    async def watch(self, url: str, params: Params, idle_timeout: float) -> Response:
        return await self._client.open(url, params=params, idle_timeout=idle_timeout, headers=self._watch_headers)

    async def watch_at_once(self, url: str, params: Params, idle_timeout: float) -> Response | None:
        """None if the first request is refused, which counts as a retry."""
        once = self._client.retrying_for(0, counters=self._client.counters)
        try:
            return await once.open(url, params=params, idle_timeout=idle_timeout, headers=self._watch_headers)
        except ApiError as error:
            self._client.counters.retries += 1
            await asyncio.sleep(error.retry_after)
            return None


class _ExpiredError(Exception):
    """The apiserver no longer has the changes since our version."""


@dataclass
class _Outage:
    """The time from the end of one watch to the opening of the next."""

    reason: str
    since: int
    is_renewal: bool = False
    """The apiserver ended the watch in good order, and has not refused the next."""
    is_reported: bool = False


class Watch:
    """Unlike an informer it keeps no objects, and it reports its gaps: they decide what a run's times are worth."""

    def __init__(
        self,
        reader: Reader,
        clock: Clock,
        url: str,
        params: Params,
        listener: Listener,
        *,
        idle_timeout: float,
        on_gap: Callable[[str, int], None] = lambda reason, at: None,
    ) -> None:
        self._reader = reader
        self._clock = clock
        self._url = url
        self._params = params
        self._listener = listener
        self._idle_timeout = idle_timeout
        self._on_gap = on_gap
        self._version: str | None = None
        self._outage: _Outage | None = None
        self._opened = asyncio.Event()
        self._response: Response | None = None
        self._task: asyncio.Task[NoReturn] | None = None

    async def list(self) -> None:
        """Gives the listener what exists now. `start` does so too, unless this has been called."""
        uids = set()
        began = self._clock.now()
        async for page in self._reader.pages(self._url, self._params):
            at = self._clock.now()
            for item in page["items"]:
                uids.add(item["metadata"]["uid"])
                self._listener.changed(item, False, at)
            version = page["metadata"]["resourceVersion"]
        self._version = version
        self._listener.relisted(uids, began, self._clock.now())

    async def start(self) -> None:
        """Returns once the watch is open, so nothing created afterwards can be missed."""
        self._response = await self._open()
        self._opened.set()
        self._task = asyncio.create_task(self._run(self._response))

    async def start_from_now(self) -> None:
        """For a listener that has no use for what exists already."""
        self._version = await self._reader.version(self._url, self._params)
        await self.start()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        if self._response:
            self._response.close()

    async def alarm(self) -> NoReturn:
        """Raises what ends a started watch for good, such as the loss of a right."""
        assert self._task
        await asyncio.shield(self._task)

    @property
    def has_ended(self) -> bool:
        return self._task is not None and self._task.done()

    def check(self) -> None:
        """`alarm`, for a caller that has a loop of its own."""
        if self._task and self._task.done():
            self._task.result()

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    async def until_open(self) -> None:
        await self._opened.wait()

    def down_for(self, now: int) -> int:
        return now - self._outage.since if self._outage else 0

    def report_open_gap(self) -> None:
        """Reports the present outage, once, if it has lasted long enough to matter."""
        outage = self._outage
        if outage is None or outage.is_reported:
            return
        allowed = RENEWAL_MICROSECONDS if outage.is_renewal else SEAMLESS_MICROSECONDS
        if outage.reason == "Expired" or self.down_for(self._clock.now()) > allowed:
            outage.is_reported = True
            self._on_gap(outage.reason, outage.since)

    def _query(self) -> Params:
        return {**self._params, "watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version or ""}

    async def _open(self) -> Response:
        if self._version is None:
            await self.list()
        return await self._reader.watch(self._url, self._query(), self._idle_timeout)

    async def _read(self, response: Response, after_silence: bool) -> None:
        """A silent watch may only have had nothing to say. It was stuck if its successor has news at once."""
        rest = bytearray()
        opened = self._clock.now()
        async for chunk in response.chunks():
            at = self._clock.now()
            *lines, unfinished = chunk.split(b"\n")
            if lines and rest:
                lines[0] = bytes(rest) + lines[0]
                rest.clear()
            rest += unfinished
            for line in filter(None, lines):
                message = orjson.loads(line)
                kind = message["type"]
                obj = message["object"]
                if kind == "ERROR":
                    if obj.get("code") == 410:
                        raise _ExpiredError
                    return
                self._version = obj["metadata"]["resourceVersion"]
                if kind == "BOOKMARK":
                    continue
                if after_silence and at - opened < CATCH_UP_MICROSECONDS:
                    self._on_gap("Silent", at)
                    after_silence = False
                self._listener.changed(obj, kind == "DELETED", at)

    async def _read_to_its_end(self, response: Response, after_silence: bool) -> _Outage:
        try:
            await self._read(response, after_silence)
        except _ExpiredError:
            self._version = None
            return _Outage("Expired", self._clock.now())
        except TimeoutError:
            return _Outage("Silent", self._clock.now())
        except (OSError, orjson.JSONDecodeError):
            return _Outage("Disconnected", self._clock.now())
        finally:
            response.close()
        return _Outage("Disconnected", self._clock.now(), is_renewal=True)

    async def _run(self, response: Response) -> NoReturn:
        fruitless = 0
        after_silence = False
        while True:
            opened = self._clock.now()
            version = self._version
            outage = self._outage = await self._read_to_its_end(response, after_silence)
            self._opened.clear()
            self.report_open_gap()
            after_silence = outage.reason == "Silent"
            # An apiserver ends busy watches in quick succession as a burst begins. Waiting then would make the gap.
            has_delivered = self._version not in (None, version)
            fruitless = 0 if has_delivered or outage.since - opened >= SECOND else fruitless + 1
            if fruitless > 1:
                outage.is_renewal = False
                await asyncio.sleep(backoff(fruitless))
            response = await self._reopen(outage)
            self.report_open_gap()
            self._outage = None
            self._opened.set()

    async def _reopen(self, outage: _Outage) -> Response:
        if outage.is_renewal:
            response = await self._reader.watch_at_once(self._url, self._query(), self._idle_timeout)
            if response:
                return response
            outage.is_renewal = False
        while True:
            try:
                return await self._open()
            except ApiError as error:
                if error.status == 410:
                    self._version = None
                    self._on_gap("Expired", self._clock.now())
                elif not error.transient:
                    raise
                await asyncio.sleep(1)
