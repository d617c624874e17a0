"""The objects that a failure's message prints, with what tells most of their state."""

from collections import defaultdict
from dataclasses import dataclass, field

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Condition, ObjectState
from kueuebench.diagnose.suite import values
from kueuebench.diagnose.suite.values import Leaf

_METADATA = ("metadata", "objectmeta")
_NO_COUNTS = ("observedgeneration",)


@dataclass
class Dump:
    state: ObjectState
    entries: list[Entry]
    lines: dict[str, Entry] = field(default_factory=dict)
    """Those of its name, its deletionTimestamp, its first finalizer and each count."""

    def holds(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.state.conditions)


def _blocks(message: list[Entry]) -> list[tuple[str, list[Entry]]]:
    """Each value that is printed with its type, and that type's name."""
    blocks: list[tuple[str, list[Entry]]] = []
    margin = None
    for entry in (entry for entry in message if entry.text.strip()):
        text, indent = entry.text.strip(), values.indent(entry)
        if margin is not None and (indent > margin or (indent == margin and text[0] in "}]")):
            blocks[-1][1].append(entry)
        elif typed := values.TYPE.match(text):
            blocks.append((typed[1].rpartition(".")[2], [entry]))
            margin = indent
        else:
            margin = None
    return blocks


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
            case ("status", "phase"):
                state.phase = value
            case ("status", name) if value.isdecimal() and len(value) < 10 and name not in _NO_COUNTS:
                start = entry.text.lower().find(name)
                spelling = entry.text[start : start + len(name)]
                state.counts[spelling], dump.lines[spelling] = int(value), entry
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
    dumps = [_object(kind.removesuffix("List"), own) for own in items.values()]
    named = [dump for dump in dumps if dump.state.name]
    if len(named) == 1:
        named[0].entries = entries
    return named


def read(message: list[Entry]) -> list[Dump]:
    return [dump for kind, entries in _blocks(message) for dump in _of_block(kind, entries)]
