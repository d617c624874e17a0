"""The objects, and the history of their changes.

A stored object is never changed in place, so whoever holds one must not change it either.
"""

import itertools
import uuid
from collections import defaultdict
from typing import NamedTuple

from tests.simulation import clock
from tests.simulation.messages import StatusError

_SET_BY_THE_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields")


class Change(NamedTuple):
    """One write. `old` is None for a new object, and `gone` says that `new` is its last state."""

    version: int
    plural: str
    old: dict | None
    new: dict
    gone: bool


def key_of(obj):
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]


def merged(base, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


def _owner_uids(obj):
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()]


class Store:
    """What etcd and the garbage collector do. Controllers and tests use it directly, with no request and no latency."""

    def __init__(self):
        self.version = 1
        self.compacted_at = 0
        self.history = []
        self.listeners = []
        """Each is called with every Change, at once. None may write from within that call."""
        self.collection_delay = 0.01
        self._objects = defaultdict(dict)
        self._dependents = defaultdict(dict)
        self._removed = set()
        self._serials = itertools.count(1)

    def get(self, plural, namespace, name):
        return self._objects[plural].get((namespace, name))

    def require(self, plural, namespace, name):
        obj = self.get(plural, namespace, name)
        if obj is None:
            raise StatusError(404, "NotFound", f'{plural} "{name}" not found', name, plural)
        return obj

    def list(self, plural, namespace=None):
        """Oldest first."""
        return [obj for key, obj in self._objects[plural].items() if namespace in (None, key[0])]

    def dependents(self, plural, owner):
        found = self._dependents.get(owner["metadata"]["uid"], {})
        return [self.get(*place) for place in found.values() if place[0] == plural]

    def create(self, plural, obj, *, dry_run=False):
        serial = next(self._serials)
        metadata = dict(obj["metadata"])
        if not metadata.get("name"):
            metadata["name"] = f"{metadata['generateName']}{serial:05}"
        name = metadata["name"]
        if self.get(plural, metadata.get("namespace"), name):
            raise StatusError(409, "AlreadyExists", f'{plural} "{name}" already exists', name, plural)
        metadata["uid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, str(serial)))
        metadata["generation"] = 1
        metadata["creationTimestamp"] = clock.timestamp()
        new = obj | {"metadata": metadata}
        return new if dry_run else self._commit(plural, None, new)

    def replace(self, plural, obj, *, dry_run=False):
        """A uid or a resourceVersion in `obj` is a precondition."""
        old = self.require(plural, *key_of(obj))
        self.check(plural, old, obj["metadata"])
        kept = {name: old["metadata"][name] for name in _SET_BY_THE_SERVER if name in old["metadata"]}
        metadata = obj["metadata"] | kept
        new = obj | {"metadata": metadata}
        if new == old:
            return old
        if new.get("spec") != old.get("spec"):
            metadata["generation"] += 1
        if dry_run:
            return new
        is_released = "deletionTimestamp" in metadata and not metadata.get("finalizers")
        return self._commit(plural, old, new, gone=is_released)

    def patch(self, plural, obj, patch):
        """Merges `patch` into the latest state of `obj`."""
        return self.replace(plural, merged(self.require(plural, *key_of(obj)), patch))

    def delete(self, plural, obj):
        """Its dependents follow it in the background."""
        old = self.require(plural, *key_of(obj))
        metadata = old["metadata"]
        if not metadata.get("finalizers"):
            return self._commit(plural, old, old, gone=True)
        if "deletionTimestamp" in metadata:
            return old
        marks = {"deletionTimestamp": clock.timestamp(), "generation": metadata["generation"] + 1}
        return self._commit(plural, old, old | {"metadata": metadata | marks})

    def orphan(self, owner):
        """Takes the references to `owner` off its dependents, as `kubectl delete --cascade=orphan` does first."""
        uid = owner["metadata"]["uid"]
        for place in tuple(self._dependents[uid].values()):
            obj = self.get(*place)
            others = [reference for reference in obj["metadata"]["ownerReferences"] if reference["uid"] != uid]
            self.patch(place[0], obj, {"metadata": {"ownerReferences": others or None}})

    def compact(self):
        """Forgets the history, so that no watch or list can go on from an earlier version."""
        self.version += 1
        self.compacted_at = self.version
        self.history.clear()

    def check(self, plural, old, preconditions):
        metadata = old["metadata"]
        for field in ("uid", "resourceVersion"):
            if preconditions.get(field) not in (None, metadata[field]):
                message = f'Operation cannot be fulfilled on {plural} "{metadata["name"]}": its {field} has changed'
                raise StatusError(409, "Conflict", message, metadata["name"], plural)

    def _commit(self, plural, old, new, *, gone=False):
        self.version += 1
        stamps = {"resourceVersion": str(self.version)}
        if not gone:
            stamps["managedFields"] = [{"manager": "simulation", "operation": "Update", "time": clock.timestamp()}]
        new = new | {"metadata": new["metadata"] | stamps}
        if gone:
            del self._objects[plural][key_of(new)]
        else:
            self._objects[plural][key_of(new)] = new
        change = Change(self.version, plural, old, new, gone)
        self._follow_owners(change)
        self.history.append(change)
        for listener in self.listeners:
            listener(change)
        return new

    def _follow_owners(self, change):
        uid = change.new["metadata"]["uid"]
        before = _owner_uids(change.old) if change.old else []
        after = [] if change.gone else _owner_uids(change.new)
        for owner in before:
            if owner not in after:
                del self._dependents[owner][uid]
        for owner in after:
            self._dependents[owner][uid] = (change.plural, *key_of(change.new))
            if owner in self._removed and owner not in before:
                clock.later(self.collection_delay, self._collect, owner)
        if change.gone:
            self._removed.add(uid)
            if self._dependents.get(uid):
                clock.later(self.collection_delay, self._collect, uid)

    def _collect(self, owner):
        """An owner that was never stored counts as present, so a test need not create the run that it names."""
        for place in tuple(self._dependents[owner].values()):
            obj = self.get(*place)
            if self._removed.issuperset(_owner_uids(obj)):
                self.delete(place[0], obj)
