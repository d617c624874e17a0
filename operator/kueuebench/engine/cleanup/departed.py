"""What the garbage collector does not do for a run that is gone.

It cannot reach another namespace, and it leaves a pod group under Kueue's finalizer. The run's stored record says where
to look, so its files are removed only afterwards.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from kueuebench.api.errors import UserError
from kueuebench.api.record import RunRecord
from kueuebench.artifacts.store import RunStore
from kueuebench.artifacts.volume import Volume

TRY_FOR_SECONDS = 24 * 3600

logger = logging.getLogger(__name__)


def outlives_its_owner(record: RunRecord) -> bool:
    """Whether some of the run's objects would stay if the run itself went."""
    return bool(record.spec.abroad(record.namespace)) or any(step.kind.finalizer for step in record.steps)


class DepartedRuns:
    """The sweeper asks again for as long as a run's folder is there."""

    def __init__(self, volume: Volume, clean_up: Callable[[RunRecord], Awaitable[str | None]]) -> None:
        """`clean_up` says what is left."""
        self._volume = volume
        self._clean_up = clean_up
        self._first_tried: dict[str, float] = {}

    def _unsettled(self, namespace: str, uid: str) -> RunRecord | None:
        store = RunStore(self._volume.folder(namespace, uid))
        try:
            finished = store.finished()
            if finished:
                return finished if finished.left_behind else None
            return store.resumed()
        except (UserError, OSError):
            return None

    async def remove(self, namespace: str, uid: str) -> None:
        """Its objects, and then its files."""
        record = await asyncio.to_thread(self._unsettled, namespace, uid)
        left = await self._clean_up(record) if record and outlives_its_owner(record) else None
        if left:
            logger.warning("The run %s/%s is gone, but %s", namespace, uid, left)
            if time.monotonic() < self._first_tried.setdefault(uid, time.monotonic()) + TRY_FOR_SECONDS:
                return
        self._first_tried.pop(uid, None)
        await asyncio.to_thread(self._volume.remove, namespace, uid)
