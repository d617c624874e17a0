"""List, then watch for ever, and say so whenever something may have been missed or delivered late."""

import asyncio
from collections.abc import Callable
from typing import Protocol

import orjson

from kueuebench.api.names import Json
from kueuebench.kube import clock
from kueuebench.kube.client import NETWORK_ERRORS, Client, Params, backoff
from kueuebench.kube.errors import ApiError
from kueuebench.kube.transport import Response

# A watch that is resumed misses nothing, but what happened meanwhile arrives late. Up to this long, that is no gap.
SEAMLESS_MICROSECONDS = 100_000
# The apiserver itself ends watches: all in time, and under load those that it cannot serve. If it grants the next at
# the first request, the wait for that answer is its own slowness, and may be as long as any delivery's.
RENEWAL_MICROSECONDS = 5_000_000
CATCH_UP_MICROSECONDS = 1_000_000


class Listener(Protocol):
    def changed(self, obj: Json, gone: bool, at: int) -> None: ...

    def relisted(self, uids: set[str], at: int) -> None:
        """These exist, and each was just passed to `changed`. Any other is gone."""


class _ExpiredError(Exception):
    pass


class Watch:
    def __init__(
        self,
        client: Client,
        url: str,
        params: Params,
        listener: Listener,
        *,
        idle_timeout: float,
        on_gap: Callable[[str, int], None] = lambda reason, at: None,
    ) -> None:
        self._client = client
        self._url = url
        self._params = params
        self._listener = listener
        self._idle_timeout = idle_timeout
        self._on_gap = on_gap
        self._version: str | None = None
        self._broken: tuple[str, int] | None = None
        self._renewing = False
        self._gap_reported = False
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Returns once the watch is open, so nothing created afterwards can be missed."""
        await self._list()
        self._task = asyncio.create_task(self._run(await self._open(self._client)))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    def check(self) -> None:
        """Raises what ended the watch, if anything has. Reports a gap that is still open."""
        if self._task and self._task.done():
            self._task.result()
        allowed = RENEWAL_MICROSECONDS if self._renewing else SEAMLESS_MICROSECONDS
        if self._broken and self.down_for(clock.now()) > allowed:
            self._gap(*self._broken)

    @property
    def is_open(self) -> bool:
        return self._broken is None

    def down_for(self, now: int) -> int:
        return now - self._broken[1] if self._broken else 0

    def _gap(self, reason: str, at: int) -> None:
        if not self._gap_reported:
            self._gap_reported = True
            self._on_gap(reason, at)

    async def _list(self) -> None:
        uids = set()
        async for page in self._client.pages(self._url, self._params):
            at = clock.now()
            for item in page["items"]:
                uids.add(item["metadata"]["uid"])
                self._listener.changed(item, False, at)
            version = page["metadata"]["resourceVersion"]
        self._version = version
        self._listener.relisted(uids, clock.now())

    async def _open(self, client: Client) -> Response:
        query = {**self._params, "watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version or ""}
        return await client.open(
            self._url, params=query, idle_timeout=self._idle_timeout, headers={"Accept-Encoding": "identity"}
        )

    async def _read(self, response: Response, after_silence: bool) -> None:
        """A silent watch may only have had nothing to say. It was stuck if its successor has news at once."""
        rest, opened = b"", clock.now()
        async for chunk in response.chunks():
            at = clock.now()
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(None, lines):
                message = orjson.loads(line)
                obj = message["object"]
                if message["type"] == "ERROR":
                    if obj.get("code") == 410:
                        raise _ExpiredError
                    return
                self._version = obj["metadata"]["resourceVersion"]
                if message["type"] != "BOOKMARK":
                    if after_silence and at - opened < CATCH_UP_MICROSECONDS:
                        self._on_gap("Silent", at)
                        after_silence = False
                    self._listener.changed(obj, message["type"] == "DELETED", at)

    async def _run(self, response: Response) -> None:
        short_lived, reason = 0, ""
        while True:
            opened, after_silence, reason = clock.now(), reason == "Silent", "Disconnected"
            try:
                await self._read(response, after_silence)
                self._renewing = True
            except _ExpiredError:
                reason, self._version = "Expired", None
            except TimeoutError:
                reason = "Silent"
            except (*NETWORK_ERRORS, orjson.JSONDecodeError):
                pass
            finally:
                response.close()
            self._broken = (reason, clock.now())
            if reason == "Expired":
                self._gap(*self._broken)
            short_lived = short_lived + 1 if clock.now() - opened < 1_000_000 else 0
            if short_lived > 1:
                self._renewing = False
                await asyncio.sleep(backoff(short_lived))
            response = await self._renew() or await self._reopen()
            self.check()
            self._broken, self._renewing, self._gap_reported = None, False, False

    async def _renew(self) -> Response | None:
        if not self._renewing:
            return None
        once = self._client.retrying_for(0, counters=self._client.counters)
        try:
            return await self._open(once)
        except ApiError as error:
            self._renewing = False
            self._client.counters.retries += 1
            await asyncio.sleep(error.retry_after)
            return None

    async def _reopen(self) -> Response:
        while True:
            try:
                if self._version is None:
                    await self._list()
                return await self._open(self._client)
            except ApiError as error:
                if error.status == 410:
                    self._version = None
                    self._on_gap("Expired", clock.now())
                elif not error.transient:
                    raise
                await asyncio.sleep(1)
