"""A schedule's history as runs, the changes between them, and series of figures."""

import json
from dataclasses import dataclass
from datetime import datetime

from pydantic.alias_generators import to_camel

from kueuebench.analysis import differences
from kueuebench.analysis.differences import FieldChange
from kueuebench.api.figures import FIGURES
from kueuebench.api.names import Json
from kueuebench.artifacts.history import Row, column

Key = tuple[str, str, int]

_NAMED = {
    "kueue_version": "Kueue",
    "kubernetes_version": "Kubernetes",
    "kueue_client_qps": "Kueue's client QPS",
    "kueuebench_version": "kueuebench",
}
_NAMED_PATHS = {f"environment.{to_camel(name)}" for name in _NAMED}
_SETTING = "setting_digest"
_DIGESTS = {"queues_digest": "the queue spec changed", "spec_digest": "the run's spec changed"}
_PARTS = {
    "queues": _DIGESTS["queues_digest"],
    "specs": _DIGESTS["queues_digest"],
    "spec": _DIGESTS["spec_digest"],
    "configuration": "Kueue's Configuration changed",
    "jobsPerSecond": "the limit on sending changed",
}


@dataclass(frozen=True)
class Entry:
    """One run."""

    facts: Row
    results: dict[Key, Row]
    changes: list[str]
    """Since the last run before it that knew each fact."""
    fields: list[FieldChange]
    """Those changes in full. Release 0.1.0 kept only digests, so its runs have none."""

    @property
    def finished_at(self) -> datetime:
        moment: datetime = self.facts["finished_at"]
        return moment


def _fields(known: Json, setting: Json) -> list[FieldChange]:
    return [change for change in differences.of_settings(known, setting) if change.path not in _NAMED_PATHS]


def _changes(known: Row, facts: Row, fields: list[FieldChange]) -> list[str]:
    changes = [
        _DIGESTS.get(name) or f"{_NAMED[name]} went from {known[name]} to {value}"
        for name, value in facts.items()
        if name != _SETTING and known.get(name, value) != value
    ]
    changes += [_PARTS.get(change.path.partition(".")[0], "the cluster changed") for change in fields]
    return list(dict.fromkeys(changes))


def entries(rows: list[Row]) -> list[Entry]:
    runs: dict[str, list[Row]] = {}
    for row in rows:
        runs.setdefault(row["run_uid"], []).append(row)
    settings = {row[_SETTING]: row["setting"] for row in rows if row["setting"]}
    found: list[Entry] = []
    known: Row = {}
    known_setting: Json = {}
    for own in runs.values():
        facts = {name: own[0][name] for name in (*_NAMED, *_DIGESTS, _SETTING) if own[0][name] is not None}
        fields = []
        if facts.get(_SETTING) != known.get(_SETTING) and facts.get(_SETTING) in settings:
            setting = json.loads(settings[facts[_SETTING]])
            fields = _fields(known_setting, setting)
            known_setting |= setting
        changes = _changes(known, facts, fields)
        known |= facts
        results = {(row["scenario"], row["variant"], row["count"]): row for row in own if row["scenario"] is not None}
        found.append(Entry(own[0], results, changes, fields))
    return found


def value(row: Row, metric: str) -> int | None:
    figure: int | None = row[column(FIGURES[metric])]
    return figure


def is_sound(row: Row, metric: str) -> bool:
    return bool(row["valid"]) and not (row["overlapped"] and metric.startswith("controlPlane"))
