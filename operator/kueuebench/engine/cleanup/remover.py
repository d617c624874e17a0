"""Deletes a run's objects, and waits until they and their dependents are gone."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from kueuebench.api.names import Json
from kueuebench.engine.tasks import Changes, for_each, unless
from kueuebench.kube.client import Client, Params
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Reader, Watch

DELETES_PER_LIST = 20_000
"""The most names that are held at once, however many objects there are."""
PAGE_SIZE = 125
"""Reading a page takes about 40 kB of memory for each Workload, so clean-up asks for short ones."""
# Objects that are no longer the run's keep their pods and Workloads, so those are not waited for any longer than this.
ORPHANS_SECONDS = 1
MAX_PASSES = 5
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_DEADLINE = {"timeoutSeconds": "300"}


class Claim(Enum):
    """What a run has to do with an object."""

    OWNED = auto()
    """It is deleted."""
    DEPENDENT = auto()
    """The cluster removes it with its owner, which is waited for."""
    ORPHANED = auto()
    """The run made it, but someone has taken the owner reference off. It is left alone, and told of."""


@dataclass(frozen=True)
class Collection:
    """Where to look, and how to tell the run's objects there from other people's."""

    url: str
    claim: Callable[[Json], Claim | None]
    """Of an object's metadata."""
    params: Params = field(default_factory=dict)
    holds_owned: bool = True
    finalizer: str | None = None
    """One to take off the run's objects, since nobody else would."""

    @property
    def plural(self) -> str:
        return self.url.rpartition("/")[2]


class Deleted(NamedTuple):
    """An object that clean-up deletes. These sort oldest first."""

    created: str
    name_length: int
    name: str
    uid: str
    is_held: bool = False
    """Whether it has the collection's finalizer."""


class _Remains:
    """The run's objects in one collection, kept up to date by a watch."""

    def __init__(self, collection: Collection, changes: Changes) -> None:
        self.going: set[str] = set()
        self.undeleted: set[str] = set()
        self.orphaned: set[str] = set()
        self._collection = collection
        self._changes = changes

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        metadata = obj["metadata"]
        for uids in (self.going, self.undeleted, self.orphaned):
            uids.discard(metadata["uid"])
        claim = None if gone else self._collection.claim(metadata)
        if claim is Claim.DEPENDENT or (claim and "deletionTimestamp" in metadata):
            self.going.add(metadata["uid"])
        elif claim is Claim.OWNED:
            self.undeleted.add(metadata["uid"])
        elif claim is Claim.ORPHANED:
            self.orphaned.add(metadata["uid"])
        self._changes.notify()

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        for known in (self.going, self.undeleted, self.orphaned):
            known.intersection_update(uids)
        self._changes.notify()


class Remover:
    """It lists metadata only, a page at a time, so it works the same after a crash and for a million objects."""

    def __init__(self, runner: Client, clock: Clock, idle_timeout: float) -> None:
        self._runner = runner
        self._reader = Reader(runner, metadata_only=True, page_size=PAGE_SIZE)
        self._clock = clock
        self._idle_timeout = idle_timeout

    async def remove(
        self,
        collections: list[Collection],
        patience: float,
        on_deleted: Callable[[Collection, Deleted], None] = lambda collection, deleted: None,
    ) -> str | None:
        """Says what is left, if deleting is refused or nothing goes for `patience` seconds."""
        try:
            for _ in range(MAX_PASSES):
                for collection in collections:
                    if collection.holds_owned:
                        await self._delete_owned(collection, on_deleted)
                remains = await self._wait(collections, patience)
                # A create request may land after its sender has given up on it.
                if not any(each.undeleted for each in remains):
                    break
            else:
                return await self._what_is_left(collections, "someone keeps creating objects with the run as owner")
        except ApiError as error:
            return await self._what_is_left(collections, str(error))
        if any(each.orphaned for each in remains):
            why = "they no longer have the run as their owner, as after --cascade=orphan; delete them by hand"
            return await self._what_is_left(collections, why)
        if any(each.going for each in remains):
            why = f"nothing went away for {patience:g} s; is Kueue running to release its finalizers?"
            return await self._what_is_left(collections, why)
        return None

    async def _claimed(self, collection: Collection) -> AsyncIterator[tuple[Claim, Json]]:
        async for page in self._reader.pages(collection.url, {**collection.params, **_DEADLINE}):
            for item in page["items"]:
                claim = collection.claim(item["metadata"])
                if claim:
                    yield claim, item["metadata"]

    async def _next_to_delete(self, collection: Collection) -> list[Deleted]:
        """Newest first, so that Kueue does not admit waiting jobs into the quota that deleting the others frees."""
        found = []
        async for claim, metadata in self._claimed(collection):
            is_held = collection.finalizer in metadata.get("finalizers", ())
            if claim is Claim.OWNED and (is_held or "deletionTimestamp" not in metadata):
                name = metadata["name"]
                found.append(Deleted(metadata["creationTimestamp"], len(name), name, metadata["uid"], is_held))
            if len(found) == DELETES_PER_LIST:
                break
        return sorted(found, reverse=True)

    async def _delete_owned(self, collection: Collection, on_deleted: Callable[[Collection, Deleted], None]) -> None:
        async def delete(target: Deleted) -> None:
            if await self._runner.delete(f"{collection.url}/{target.name}", target.uid):
                on_deleted(collection, target)
            if target.is_held:
                await self._release(collection, target)

        while True:
            targets = await self._next_to_delete(collection)
            await for_each(targets, delete)
            if len(targets) < DELETES_PER_LIST:
                return
            targets.clear()  # or two lists would be held at once

    async def _release(self, collection: Collection, target: Deleted) -> None:
        patch = {"metadata": {"uid": target.uid, "$deleteFromPrimitiveList/finalizers": [collection.finalizer]}}
        try:
            await self._runner.raw("PATCH", f"{collection.url}/{target.name}", patch, content_type=_STRATEGIC_PATCH)
        except ApiError as error:
            if error.status != 404:
                raise

    async def _wait(self, collections: list[Collection], patience: float) -> list[_Remains]:
        changes = Changes()
        remains = []
        alarms = []
        async with AsyncExitStack() as stack:
            for collection in collections:
                each = _Remains(collection, changes)
                remains.append(each)
                params = {**collection.params, **_DEADLINE}
                watch = Watch(self._reader, self._clock, collection.url, params, each, idle_timeout=self._idle_timeout)
                await watch.list()
                if each.going:
                    stack.push_async_callback(watch.stop)
                    await watch.start()
                    alarms.append(watch.alarm)
            await unless(_until_gone(remains, changes, patience), *(alarm() for alarm in alarms))
        return remains

    async def _what_is_left(self, collections: list[Collection], why: str) -> str | None:
        """Asks the apiserver itself, since a watch that is behind would have us tell of objects that are gone."""
        counts: Counter[str] = Counter()
        for collection in collections:
            try:
                async for _ in self._claimed(collection):
                    counts[collection.plural] += 1
            except ApiError as error:
                return f"its {collection.plural} could not be looked for: {error}"
        if not counts:
            return None
        listed = ", ".join(f"{count} {plural}" for plural, count in counts.items())
        return f"{listed} could not be removed: {why}"


async def _until_gone(remains: list[_Remains], changes: Changes, patience: float) -> None:
    """Or until there is more to delete, or nothing has gone for a while."""

    def going() -> int:
        return sum(len(each.going) for each in remains)

    def has_undeleted() -> bool:
        return any(each.undeleted for each in remains)

    def has_orphans() -> bool:
        return any(each.orphaned for each in remains)

    async def moves(fewest: int, had_orphans: bool) -> bool:
        timeout = ORPHANS_SECONDS if had_orphans else patience
        return await changes.until(lambda: going() < fewest or has_undeleted() or has_orphans() > had_orphans, timeout)

    # Only a new lowest count is progress, or objects that come and go would keep this waiting for ever.
    fewest = going()
    while going() and not has_undeleted():
        if not await moves(fewest, has_orphans()):
            return
        fewest = min(fewest, going())
