"""A live view of the objects of one kind that a run owns, and their removal."""

import time
from collections.abc import Callable

from kueuebench.api.names import RUN_LABEL, Json
from kueuebench.engine.halt import Halt
from kueuebench.engine.pool import for_each
from kueuebench.kube.client import Client, Params
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Watch


class Holdings:
    def __init__(
        self,
        client: Client,
        url: str,
        params: Params,
        *,
        owns: Callable[[Json], bool],
        idle_timeout: float,
        on_change: Callable[[Json, bool, int], None] = lambda obj, gone, at: None,
        on_vanish: Callable[[str, int], None] = lambda name, at: None,
        on_gap: Callable[[str, int], None] = lambda reason, at: None,
    ) -> None:
        self.kind = url.rpartition("/")[2]
        self.watch = Watch(client, url, params, self, idle_timeout=idle_timeout, on_gap=on_gap)
        self.live: dict[str, str] = {}
        """Names by UID, oldest first."""
        self._dependent: set[str] = set()
        self._client = client
        self._url = url
        self._owns = owns
        self._on_change = on_change
        self._on_vanish = on_vanish

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        if not self._owns(obj):
            return
        metadata = obj["metadata"]
        if gone:
            self.live.pop(metadata["uid"], None)
            self._dependent.discard(metadata["uid"])
        else:
            self.live[metadata["uid"]] = metadata["name"]
            if any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", ())):
                self._dependent.add(metadata["uid"])
        self._on_change(obj, gone, at)

    def relisted(self, uids: set[str], at: int) -> None:
        for uid in self.live.keys() - uids:
            self._dependent.discard(uid)
            self._on_vanish(self.live.pop(uid), at)

    async def delete_new(self, asked: set[str]) -> None:
        """Newest first, so that Kueue does not admit waiting Jobs into the quota that deleting the others frees."""

        async def delete(item: tuple[str, str]) -> None:
            if not await self._client.delete(f"{self._url}/{item[1]}", item[0]):
                self.live.pop(item[0], None)
            asked.add(item[0])

        await for_each([item for item in reversed(self.live.items()) if self.is_to_delete(item[0], asked)], delete)

    async def look_again(self, run_label: str) -> None:
        """Asks the apiserver itself, since a watch that is behind would have us leave objects, or wait for none."""
        listed = await self._client.items(self._url, {"labelSelector": run_label})
        own = {item["metadata"]["uid"]: item["metadata"]["name"] for item in listed if self._owns(item)}
        self.live = {uid: name for uid, name in self.live.items() if uid in self._dependent} | own

    def is_to_delete(self, uid: str, asked: set[str]) -> bool:
        """A Job's pods and Workload go with the Job."""
        return uid not in asked and uid not in self._dependent


async def remove(kinds: list[Holdings], run_uid: str, halt: Halt, patience: float) -> str | None:
    """Deletes them and waits. Says what is left if that is refused, or nothing goes for `patience` seconds."""
    asked: set[str] = set()

    def left() -> int:
        return sum(len(kind.live) for kind in kinds)

    async def drain() -> None:
        while before := left():
            for kind in kinds:
                await halt.during(kind.delete_new(asked))
            give_up = time.monotonic() + patience

            def moved(before: int = before, give_up: float = give_up) -> bool:
                for kind in kinds:
                    kind.watch.check()
                return left() != before or time.monotonic() > give_up

            await halt.until(moved)
            if left() == before:
                return

    trouble = f"nothing went away for {patience:g} s; is Kueue running to release its finalizers?"
    try:
        await drain()
        for kind in (kind for kind in kinds if kind.kind != "pods"):
            await halt.during(kind.look_again(f"{RUN_LABEL}={run_uid}"))
        if any(kind.is_to_delete(uid, asked) for kind in kinds for uid in kind.live):
            await drain()
    except ApiError as error:
        trouble = str(error)
    remaining = ", ".join(f"{len(kind.live)} {kind.kind}" for kind in kinds if kind.live)
    return f"{remaining} could not be removed: {trouble}" if remaining else None
