"""What is not the same in two records: in their versions, queue specs and spec, or in their conclusions."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kueuebench.api import units
from kueuebench.api.names import Json, run_prefix
from kueuebench.api.record import Conclusion, RunRecord

# The fields that tell the entries of each list in a conclusion apart.
_KEYS = {
    "checks": ("scenario", "name"),
    "findings": ("scenario", "cause"),
    "capacity": ("scenario",),
    "results": ("scenario", "variant", "count"),
    "repeats": ("scenario", "variant", "count", "repeat"),
}


@dataclass(frozen=True)
class FieldChange:
    """One field that differs between two records."""

    path: str
    base: Any
    """None where that record has no such field, as for `new`."""
    new: Any


Change = FieldChange
"""Its name in the first release."""


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Named items go by their names, so one more scenario does not show as a change to all after it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}" if path else key, inner)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            yield from _leaves(f"{path}[{item.get('name', position)}]", item)
    else:
        yield path, value


def _quotas(owner: Json) -> Json:
    quotas = {
        f"{quota['flavor']}/{quota['resource']}": {
            field: units.spell_amount(quota["resource"], amount)
            for field, amount in quota.items()
            if field not in ("flavor", "resource")
        }
        for quota in owner["quotas"]
    }
    return owner | {"quotas": quotas}


def _queues(record: RunRecord) -> Json:
    """Temporary queues, cohorts and flavors have the run's UID in their names, which is no difference."""
    queues: Json = json.loads(json.dumps(record.queues.wire()).replace(run_prefix(record.uid), "temporary"))
    owners = ("clusterQueues", "cohorts")
    return queues | {kind: {name: _quotas(owner) for name, owner in queues[kind].items()} for kind in owners}


def _setting(record: RunRecord) -> dict[str, Any]:
    spec = record.spec.wire()
    spec.pop("cancel", None)
    whole = {
        "environment": record.environment.wire(),
        "jobsPerSecond": record.jobs_per_second,
        "queues": _queues(record),
        "spec": spec,
    }
    return dict(_leaves("", whole))


def _changes(paths: list[str], before: dict[str, Any], after: dict[str, Any]) -> list[FieldChange]:
    changes = (FieldChange(path, before.get(path), after.get(path)) for path in paths)
    return [change for change in changes if change.base != change.new]


def between(base: RunRecord, new: RunRecord) -> list[FieldChange]:
    before = _setting(base)
    after = _setting(new)
    return _changes(sorted(before | after, key=lambda path: path.partition(".")[0]), before, after)


def _concluded(conclusion: Conclusion) -> dict[str, Any]:
    found: dict[str, Any] = {"verdict": conclusion.verdict, "reasons": conclusion.reasons}
    for part, key in _KEYS.items():
        seen: Counter[str] = Counter()
        for entry in getattr(conclusion, part):
            fields = entry.wire()
            name = "/".join(str(fields.pop(field)) for field in key if field in fields)
            seen[name] += 1
            number = f" #{seen[name]}" if seen[name] > 1 else ""
            found.update(_leaves(f"{part}[{name}{number}]", fields))
    return found


def of_conclusions(base: Conclusion, new: Conclusion) -> list[FieldChange]:
    """The verdict first, then checks, findings and figures."""
    before = _concluded(base)
    after = _concluded(new)
    parts = ["verdict", "reasons", *_KEYS]
    return _changes(sorted(before | after, key=lambda path: parts.index(path.partition("[")[0])), before, after)
