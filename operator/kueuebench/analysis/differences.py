"""What was not the same in two runs: versions, queue specs and spec."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kueuebench.api import units
from kueuebench.api.names import Json, run_prefix
from kueuebench.api.record import RunRecord


@dataclass(frozen=True)
class SettingChange:
    """One field that differs between two runs."""

    path: str
    base: Any
    """None where that run has no such field, as for `new`."""
    new: Any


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


def between(base: RunRecord, new: RunRecord) -> list[SettingChange]:
    before, after = _setting(base), _setting(new)
    paths = sorted(before | after, key=lambda path: path.partition(".")[0])
    return [
        SettingChange(path, before.get(path), after.get(path)) for path in paths if before.get(path) != after.get(path)
    ]
