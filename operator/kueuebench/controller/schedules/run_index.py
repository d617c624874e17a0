"""What the operator knows of every run, by schedule and by namespace. No question scans all runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from kueuebench.api import schedule
from kueuebench.api.names import Json
from kueuebench.api.run import TERMINAL_PHASES, is_cancelled
from kueuebench.controller.kopf_watches import KindWatch


class ScheduleKey(NamedTuple):
    """With the namespace in it, an owner reference that names another namespace's UID matches nothing."""

    namespace: str
    uid: str


class RunState(NamedTuple):
    """What /metrics counts runs by."""

    namespace: str
    phase: str
    verdict: str | None


@dataclass(frozen=True)
class RunEntry:
    """The little of a run that is kept in memory. Its whole status is read when it is needed."""

    namespace: str
    name: str
    uid: str
    owner: ScheduleKey | None
    created_at: str
    phase: str
    verdict: str | None
    finished_at: str
    cancelled: bool

    @classmethod
    def of(cls, run: Json) -> Self:
        metadata = run["metadata"]
        status = run.get("status", {})
        maker = schedule.maker(metadata)
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            owner=ScheduleKey(metadata["namespace"], maker.uid) if maker else None,
            created_at=metadata["creationTimestamp"],
            phase=status.get("phase", "Pending"),
            verdict=status.get("verdict"),
            finished_at=status.get("finishedAt", ""),
            cancelled=is_cancelled(run),
        )

    @property
    def has_ended(self) -> bool:
        return self.phase in TERMINAL_PHASES

    @property
    def state(self) -> RunState:
        return RunState(self.namespace, self.phase, self.verdict)


class RunIndex:
    """Not one of kopf's indexes: those keep a run that was deleted while the watch was broken, and lack one that was
    created a moment ago. Either would make a schedule wait for ever, or start a run too many."""

    def __init__(self, watch: KindWatch, on_change: Callable[[ScheduleKey], None]) -> None:
        self.watch = watch
        self._on_change = on_change
        self._runs: dict[str, RunEntry] = {}
        self._by_owner: dict[ScheduleKey, dict[str, RunEntry]] = {}
        self._states: Counter[RunState] = Counter()
        self._unfinished: Counter[str] = Counter()
        watch.subscribe(self)

    def of_schedule(self, key: ScheduleKey) -> list[RunEntry]:
        """Oldest first."""
        return sorted(self._by_owner.get(key, {}).values(), key=lambda run: (run.created_at, run.name))

    def unfinished(self, namespace: str) -> int:
        return self._unfinished[namespace]

    def states(self) -> dict[RunState, int]:
        return dict(self._states)

    def changed(self, obj: Json) -> None:
        run = RunEntry.of(obj)
        if run == self._runs.get(run.uid):
            return
        self.deleted(run.uid)
        self._runs[run.uid] = run
        self._count(run, 1)
        if run.owner:
            self._by_owner.setdefault(run.owner, {})[run.uid] = run
            self._on_change(run.owner)

    def deleted(self, uid: str) -> None:
        run = self._runs.pop(uid, None)
        if run is None:
            return
        self._count(run, -1)
        if run.owner:
            del self._by_owner[run.owner][uid]
            if not self._by_owner[run.owner]:
                del self._by_owner[run.owner]
            self._on_change(run.owner)

    def _count(self, run: RunEntry, step: int) -> None:
        self._states[run.state] += step
        if not self._states[run.state]:
            del self._states[run.state]
        if not run.has_ended:
            self._unfinished[run.namespace] += step
            if not self._unfinished[run.namespace]:
                del self._unfinished[run.namespace]
