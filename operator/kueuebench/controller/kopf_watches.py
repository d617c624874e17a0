"""kopf's watches of runs and schedules, completed with what kopf does not tell its handlers.

kopf says nothing when a list is complete or a watch is open, and sends no event for an object that was deleted while
its watch was broken. It also exits if it may not watch a kind, and never watches one whose CRD came after its start.
Its requests pass through a session of ours, so all of that is made good there, with no request of our own.
"""

import asyncio
from collections import OrderedDict
from typing import Any, Protocol, cast

import aiohttp
import kopf

from kueuebench.api import schedule
from kueuebench.api.names import API_VERSION, GROUP, RUNS, SCHEDULES, VERSION, Json
from kueuebench.kube.client import path

MAX_REMEMBERED_DELETIONS = 10_000
# kopf answers these by itself: it logs in again, lists again, or waits.
_LEFT_TO_KOPF = (401, 410, 429)
_SCHEDULES_IN_DISCOVERY = {
    "name": SCHEDULES,
    "singularName": schedule.KIND.lower(),
    "kind": schedule.KIND,
    "namespaced": True,
    "verbs": ["get", "list", "watch"],
}


class Subscriber(Protocol):
    """Hears of every object of a kind. The same state may be told more than once."""

    def changed(self, obj: Json) -> None: ...

    def deleted(self, uid: str) -> None: ...


class KindWatch:
    """Turns kopf's lists and events of one kind into changes and deletions, of which none is missed."""

    def __init__(self, plural: str) -> None:
        self.plural = plural
        self.url = path(API_VERSION, plural)
        self.listed = asyncio.Event()
        """Set once the subscribers have had the first whole list."""
        self._subscribers: list[Subscriber] = []
        self._existing: set[str] = set()
        self._in_list: set[str] = set()
        # News of an object can trail its deletion: kopf queues events, and the reply to a POST may be slow.
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._stream: aiohttp.ClientResponse | None = None
        self._opened = asyncio.Event()

    def subscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.append(subscriber)

    @property
    def is_open(self) -> bool:
        return self._stream is not None and not self._stream.closed

    async def wait_until_open(self) -> None:
        while not self.is_open:
            self._opened.clear()
            await self._opened.wait()

    def created(self, obj: Json) -> None:
        """An object that we made or read by ourselves counts at once, unless the watch was quicker than the reply."""
        uid = obj["metadata"]["uid"]
        if uid not in self._existing and uid not in self._deleted:
            self._put(obj)

    def on_stream(self, stream: aiohttp.ClientResponse) -> None:
        self._stream = stream
        self._opened.set()

    def on_page(self, page: Json, *, is_first: bool) -> None:
        if is_first:
            self._in_list = set()
        for obj in page["items"]:
            self._in_list.add(obj["metadata"]["uid"])
            self._put(obj)
        if not page["metadata"].get("continue"):
            for uid in self._existing - self._in_list:
                self._remove(uid)
            self.listed.set()

    async def on_event(self, event: kopf.RawEvent, **_: Any) -> None:
        obj = cast(Json, event["object"])
        uid = obj["metadata"]["uid"]
        if event["type"] == "DELETED":
            self._remove(uid)
        # One that we created while a list was on its way was taken for deleted, and is now added.
        elif event["type"] == "ADDED" or uid not in self._deleted:
            self._put(obj)

    def _put(self, obj: Json) -> None:
        uid = obj["metadata"]["uid"]
        self._existing.add(uid)
        self._deleted.pop(uid, None)
        for subscriber in self._subscribers:
            subscriber.changed(obj)

    def _remove(self, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > MAX_REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        if uid in self._existing:
            self._existing.remove(uid)
            for subscriber in self._subscribers:
                subscriber.deleted(uid)


class KopfWatches:
    """The operator's one watch of each of its kinds. kopf's session takes `middleware` and `response_class`."""

    def __init__(self) -> None:
        self.runs = KindWatch(RUNS)
        self.schedules = KindWatch(SCHEDULES)
        self.all = (self.runs, self.schedules)
        self._watchers: set[asyncio.Task[Any]] = set()

    def register(self, registry: kopf.OperatorRegistry) -> None:
        """Call it first: kopf runs an event's handlers in turn, and these must not wait for slower ones."""
        for watch in self.all:
            kopf.on.event(GROUP, VERSION, watch.plural, id="watch", registry=registry)(watch.on_event)
        kopf.on.cleanup(id="watches", registry=registry)(self._stop_watchers)

    async def _stop_watchers(self, **_: Any) -> None:
        """When one watch has failed, kopf leaves the other's task running, and can then wait for it for ever."""
        for task in self._watchers:
            task.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)

    def _watch_of(self, url_path: str) -> KindWatch | None:
        # The server's address may have a path of its own.
        return next((watch for watch in self.all if url_path.endswith(watch.url)), None)

    async def middleware(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        watch = self._watch_of(request.url.path)
        task = asyncio.current_task()
        if watch and task:
            self._watchers.add(task)
        response = await send(request)
        if watch and response.status == 200 and "watch" in request.url.query:
            watch.on_stream(response)
        elif watch is self.schedules and response.status >= 400 and response.status not in _LEFT_TO_KOPF:
            # Single runs must go on while schedules cannot, and kopf retries a failed connection for ever.
            response.close()
            raise aiohttp.ClientConnectionError(
                f"cannot watch {SCHEDULES} (HTTP {response.status}); check that crds/ and the roles are applied"
            )
        return response

    def response_class(self) -> type[aiohttp.ClientResponse]:
        on_document = self._on_document

        class ObservedResponse(aiohttp.ClientResponse):
            """Shows us each document that kopf has asked for, so that none is parsed twice."""

            async def json(self, **options: Any) -> Any:
                document = await super().json(**options)
                if self.status == 200:
                    on_document(self, document)
                return document

        return ObservedResponse

    def _on_document(self, response: aiohttp.ClientResponse, document: Json) -> None:
        watch = self._watch_of(response.url.path)
        if watch:
            watch.on_page(document, is_first="continue" not in response.url.query)
        elif response.url.path.endswith(f"/apis/{API_VERSION}"):
            # kopf reads discovery once. Told of schedules, it asks for them until their CRD is there.
            resources = document["resources"]
            if not any(resource["name"] == SCHEDULES for resource in resources):
                resources.append(_SCHEDULES_IN_DISCOVERY)
