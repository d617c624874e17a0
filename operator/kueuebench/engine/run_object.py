"""A BenchmarkRun, as far as the engine needs it."""

from dataclasses import dataclass
from typing import Self

from kueuebench.api.names import Json
from kueuebench.api.schedule import ScheduleRef, maker
from kueuebench.scenarios.manifests import Owner


@dataclass(frozen=True)
class RunObject:
    """Only what cannot change. What can, which is cancel and deletion, comes by a StopSignal."""

    namespace: str
    name: str
    uid: str
    place: tuple[str, int]
    """In line. Creation times are whole seconds, and within one the resourceVersion at first sight gives the order."""
    spec: Json
    schedule: ScheduleRef | None

    @classmethod
    def of(cls, metadata: Json, spec: Json) -> Self:
        place = (metadata["creationTimestamp"], int(metadata["resourceVersion"]))
        return cls(metadata["namespace"], metadata["name"], metadata["uid"], place, spec, maker(metadata))

    @property
    def owner(self) -> Owner:
        return Owner(self.name, self.uid)
