"""A schedule's history as runs, the changes between them, and series of figures."""

from dataclasses import dataclass
from datetime import datetime

from kueuebench.api.figures import FIGURES
from kueuebench.artifacts.history import Row, column

Key = tuple[str, str, int]

_NAMED = {
    "kueue_version": "Kueue",
    "kubernetes_version": "Kubernetes",
    "kueue_client_qps": "Kueue's client QPS",
    "kueuebench_version": "kueuebench",
}
_DIGESTS = {"queues_digest": "the queue spec changed", "spec_digest": "the run's spec changed"}


@dataclass(frozen=True)
class Entry:
    """One run."""

    facts: Row
    results: dict[Key, Row]
    changes: list[str]
    """Since the last run before it that knew each fact."""

    @property
    def finished_at(self) -> datetime:
        moment: datetime = self.facts["finished_at"]
        return moment


def entries(rows: list[Row]) -> list[Entry]:
    runs: dict[str, list[Row]] = {}
    for row in rows:
        runs.setdefault(row["run_uid"], []).append(row)
    found: list[Entry] = []
    known: Row = {}
    for own in runs.values():
        facts = {name: own[0][name] for name in _NAMED | _DIGESTS if own[0][name] is not None}
        changes = [
            _DIGESTS.get(name) or f"{_NAMED[name]} went from {known[name]} to {value}"
            for name, value in facts.items()
            if known.get(name, value) != value
        ]
        known |= facts
        results = {(row["scenario"], row["variant"], row["count"]): row for row in own if row["scenario"] is not None}
        found.append(Entry(own[0], results, changes))
    return found


def value(row: Row, metric: str) -> int | None:
    figure: int | None = row[column(FIGURES[metric])]
    return figure


def is_sound(row: Row, metric: str) -> bool:
    return bool(row["valid"]) and not (row["overlapped"] and metric.startswith("controlPlane"))
