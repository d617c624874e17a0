"""The objects that a failure's message prints, with what tells most of their state."""

from collections import defaultdict
from dataclasses import dataclass, field

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Condition, ObjectState
from kueuebench.diagnose.suite import values
from kueuebench.diagnose.suite.values import Leaf

_METADATA = ("metadata", "objectmeta")
_NO_COUNTS = ("observedgeneration",)
_KIND_BY_SPEC = {
    "podsets": "Workload",
    "queueingstrategy": "ClusterQueue",
    "clusterqueue": "LocalQueue",
    "containers": "Pod",
    "completionmode": "Job",
    "replicatedjobs": "JobSet",
    "leaderworkertemplate": "LeaderWorkerSet",
    "podmanagementpolicy": "StatefulSet",
    "progressdeadlineseconds": "Deployment",
    "rayclusterspec": "RayJob",
    "headgroupspec": "RayCluster",
    "nodelabels": "ResourceFlavor",
    "levels": "Topology",
    "controllername": "AdmissionCheck",
}


@dataclass
class Dump:
    state: ObjectState
    entries: list[Entry]
    lines: dict[str, Entry] = field(default_factory=dict)
    """Those of its name, its deletionTimestamp, its first finalizer and each count."""

    def holds(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.state.conditions)


def _kind_of(leaves: list[Leaf]) -> str:
    """An object that a typed client has read has no kind."""
    named = (leaf.value for leaf in leaves if leaf.path == ("kind",))
    fields = {leaf.path[1] for leaf in leaves if leaf.path[0] == "spec" and len(leaf.path) > 1}
    return next(named, None) or next((kind for name, kind in _KIND_BY_SPEC.items() if name in fields), "Object")


def _conditions(leaves: list[Leaf], under: tuple[str, ...]) -> list[Condition]:
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    for leaf in leaves:
        if leaf.path[:-2] == under and len(leaf.path) == len(under) + 2:
            fields[leaf.path[-2]][leaf.path[-1]] = leaf.value
    return [
        Condition(
            type=each["type"],
            status=each["status"],
            reason=each.get("reason") or None,
            message=values.shortened(each.get("message", ""), 300) or None,
        )
        for each in fields.values()
        if each.keys() >= {"type", "status"}
    ]


def _object(kind: str, leaves: list[Leaf]) -> Dump:
    state = ObjectState(kind=kind, conditions=_conditions(leaves, ("status", "conditions")))
    dump = Dump(state, list(dict.fromkeys(leaf.entry for leaf in leaves)))
    for path, value, entry in leaves:
        if value in ("", "nil", "null"):
            continue
        match ("metadata", *path[1:]) if path[0] in _METADATA else path:
            case ("metadata", "name"):
                state.name, dump.lines["name"] = value, entry
            case ("metadata", "namespace"):
                state.namespace = value
            case ("metadata", "deletiontimestamp", *_):
                state.deleted_at, dump.lines["deletionTimestamp"] = value, entry
            case ("metadata" | "spec", "finalizers", _):
                state.finalizers.append(value)
                dump.lines.setdefault("finalizer", entry)
            case ("status", "phase" | "state" | "jobdeploymentstatus"):
                state.phase = value
            case ("status", name) if value.isdecimal() and len(value) < 10 and name not in _NO_COUNTS:
                start = entry.text.lower().find(name)
                written = entry.text[start : start + len(name)]
                state.counts[written], dump.lines[written] = int(value), entry
    return dump


def _of_block(kind: str, entries: list[Entry]) -> list[Dump]:
    leaves = [leaf._replace(path=tuple(map(str.lower, leaf.path))) for leaf in values.leaves(entries) if leaf.path]
    if kind.endswith("Condition"):
        conditions = _conditions(leaves, ())
        return [Dump(ObjectState(kind="Conditions", conditions=conditions), entries)] if conditions else []
    items: dict[tuple[str, ...], list[Leaf]] = defaultdict(list)
    for leaf in leaves:
        depth = 2 if leaf.path[0] == "items" else int(leaf.path[0].isdecimal())
        if len(leaf.path) > depth:
            items[leaf.path[:depth]].append(leaf._replace(path=leaf.path[depth:]))
    dumps = [_object(kind.removesuffix("List") or _kind_of(own), own) for own in items.values()]
    named = [dump for dump in dumps if dump.state.name]
    if len(named) == 1:
        named[0].entries = entries
    return named


def read(message: list[Entry]) -> list[Dump]:
    return [dump for kind, entries in values.blocks(message) for dump in _of_block(kind, entries)]
