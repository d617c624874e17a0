"""What is not the same in two records: in what they ran on and with, or in their conclusions."""

import json
import re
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
    "findings": ("scenario", "className", "cause"),
    "capacity": ("scenario",),
    "results": ("scenario", "variant", "count"),
    "repeats": ("scenario", "variant", "count", "repeat"),
}
_IN_QUEUES = ("clusterQueue", "cohortName", "parentName", "queueingStrategy", "preemption", "resourceGroups")


def shown(value: Any, absent: str) -> str:
    return absent if value is None else value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class FieldChange:
    """One field that differs between two records."""

    path: str
    base: Any
    """None where that record has no such field, as for `new`."""
    new: Any

    def __str__(self) -> str:
        return f"{self.path} went from {shown(self.base, 'absent')} to {shown(self.new, 'absent')}"


Change = FieldChange
"""Its name in the first release."""


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Named items go by their names, so one more scenario does not show as a change to all after it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}" if path else key, inner)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            name = item.get("name", position) if isinstance(item, dict) else position
            yield from _leaves(f"{path}[{name}]", item)
    else:
        yield path, value


def _quotas(owner: Json) -> Json:
    quotas = {
        f"{quota['flavor']}/{quota['resource']}": {
            field: units.format_quantity(quota["resource"], amount)
            for field, amount in quota.items()
            if field not in ("flavor", "resource")
        }
        for quota in owner["quotas"]
    }
    # Release 0.1.0 stored no weight here, and the specs have it.
    return {field: value for field, value in owner.items() if field != "weight"} | {"quotas": quotas}


def _queues(record: RunRecord) -> Json:
    """Temporary queues, cohorts and flavors have the run's UID in their names, which is no difference."""
    queues: Json = json.loads(json.dumps(record.queues.wire()).replace(run_prefix(record.uid), "temporary"))
    owners = ("clusterQueues", "cohorts")
    return queues | {kind: {name: _quotas(owner) for name, owner in queues[kind].items()} for kind in owners}


def _specs(record: RunRecord) -> Json:
    """Without the fields that `_queues` has, so that no difference is listed twice."""
    if record.specs is None:
        return {}
    specs = record.specs.wire()
    for kind in ("localQueues", "clusterQueues", "cohorts"):
        specs[kind] = {
            name: {k: v for k, v in spec.items() if k not in _IN_QUEUES} for name, spec in specs[kind].items()
        }
    specs.pop("configurationOmitted", None)
    configuration = specs.pop("configuration", None)
    return {"specs": specs} | ({} if configuration is None else {"configuration": configuration})


def setting(record: RunRecord) -> Json:
    """All that a run's figures depend on, as far as it is known. A part that is not known is absent."""
    spec = record.spec.wire()
    spec.pop("cancel", None)
    return {
        "environment": record.environment.wire(),
        "jobsPerSecond": record.jobs_per_second,
        "queues": _queues(record),
        "spec": spec,
        **_specs(record),
    }


def _changes(paths: list[str], before: dict[str, Any], after: dict[str, Any]) -> list[FieldChange]:
    changes = (FieldChange(path, before.get(path), after.get(path)) for path in paths)
    return [change for change in changes if change.base != change.new]


def of_documents(base: Json, new: Json) -> list[FieldChange]:
    before = dict(_leaves("", base))
    after = dict(_leaves("", new))
    return _changes(sorted(before | after, key=lambda path: path.partition(".")[0]), before, after)


def of_settings(base: Json, new: Json) -> list[FieldChange]:
    """A part that only one side knows is no difference."""
    shared = base.keys() & new.keys()
    return of_documents({part: base[part] for part in shared}, {part: new[part] for part in shared})


def between(base: RunRecord, new: RunRecord) -> list[FieldChange]:
    return of_settings(setting(base), setting(new))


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
    if not any(repeat.classes or repeat.queues for repeat in base.repeats):
        # Release 0.1.0 kept no figures by class or queue for its repeats.
        after = {path: value for path, value in after.items() if not re.match(r"repeats\[.*\]\.(classes|queues)", path)}
    parts = ["verdict", "reasons", *_KEYS]
    return _changes(sorted(before | after, key=lambda path: parts.index(path.partition("[")[0])), before, after)
