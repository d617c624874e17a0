"""What the operator knows of every run and schedule, from one watch of each kind. Nothing is listed by the clock."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from kueuebench.api import schedule
from kueuebench.api.names import Json
from kueuebench.api.run import TERMINAL_PHASES, is_cancelled

Key = tuple[str, str]
"""A schedule's namespace and UID. An owner reference that names another namespace's UID so matches nothing."""


@dataclass(frozen=True)
class RunEntry:
    namespace: str
    name: str
    uid: str
    owner: Key | None
    created_at: str
    phase: str
    verdict: str | None
    finished_at: str
    cancelled: bool

    @classmethod
    def of(cls, run: Json) -> Self:
        metadata, status, maker = run["metadata"], run.get("status", {}), schedule.maker(run["metadata"])
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            owner=(metadata["namespace"], maker.uid) if maker else None,
            created_at=metadata["creationTimestamp"],
            phase=status.get("phase", "Pending"),
            verdict=status.get("verdict"),
            finished_at=status.get("finishedAt", ""),
            cancelled=is_cancelled(run),
        )

    @property
    def has_ended(self) -> bool:
        return self.phase in TERMINAL_PHASES


class RunIndex:
    def __init__(self, on_change: Callable[[Key], None]) -> None:
        self.runs: dict[str, RunEntry] = {}
        self.is_listed = False
        self._on_change = on_change
        self._deleted: deque[str] = deque(maxlen=1000)

    def of_schedule(self, key: Key) -> list[RunEntry]:
        """Oldest first."""
        runs = (run for run in self.runs.values() if run.owner == key)
        return sorted(runs, key=lambda run: (run.created_at, run.name))

    def created(self, run: Json) -> None:
        """A run of our own making counts at once, unless the watch was quicker than the reply."""
        if (uid := run["metadata"]["uid"]) not in self.runs and uid not in self._deleted:
            self.runs[uid] = RunEntry.of(run)

    def _put(self, uid: str, new: RunEntry | None) -> None:
        old = self.runs.pop(uid, None)
        if new:
            self.runs[uid] = new
        else:
            self._deleted.append(uid)
        for entry in (old, new) if old != new else ():
            if entry and entry.owner:
                self._on_change(entry.owner)

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        self._put(obj["metadata"]["uid"], None if gone else RunEntry.of(obj))

    def relisted(self, uids: set[str], at: int) -> None:
        self.is_listed = True
        for uid in self.runs.keys() - uids:
            self._put(uid, None)
