"""What was not the same in two runs: versions, queue specs and spec."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kueuebench.api import units
from kueuebench.api.names import Json
from kueuebench.api.record import RunRecord


@dataclass(frozen=True)
class Change:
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
    """Temporary queues and cohorts have the run's UID in their names, which is no difference."""
    mark, queues = record.uid[:8], record.queues.wire()

    def plain(name: str) -> str:
        return name.replace(mark, "RUN") if mark else name

    def entry(owner: Json) -> Json:
        return _quotas(owner) | {field: plain(owner[field]) for field in ("cohort", "parent") if field in owner}

    return {
        "localQueues": {plain(local): plain(name) for local, name in queues["localQueues"].items()},
        **{
            kind: {plain(n): entry(owner) for n, owner in queues[kind].items()} for kind in ("clusterQueues", "cohorts")
        },
    }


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


def between(base: RunRecord, new: RunRecord) -> list[Change]:
    before, after = _setting(base), _setting(new)
    paths = sorted(before | after, key=lambda path: path.partition(".")[0])
    return [Change(path, before.get(path), after.get(path)) for path in paths if before.get(path) != after.get(path)]
