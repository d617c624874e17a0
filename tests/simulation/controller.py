"""What the cluster's controllers have in common."""

from tests.simulation import clock


def conditions(obj):
    return {found["type"]: found for found in obj.get("status", {}).get("conditions", ())}


def condition(kind, status, reason, message=""):
    return {"type": kind, "status": str(status), "reason": reason, "message": message}


def with_conditions(obj, *changed):
    """The object's conditions with these set. One whose status stays keeps its time."""
    found = conditions(obj)
    for new in changed:
        old = found.get(new["type"], {})
        since = old["lastTransitionTime"] if old.get("status") == new["status"] else clock.timestamp()
        found[new["type"]] = new | {"lastTransitionTime": since}
    return list(found.values())


def holds(obj, kind):
    return conditions(obj).get(kind, {}).get("status") == "True"


def job_of(obj):
    """The reference to the Job that owns it, or None."""
    return next((owner for owner in obj["metadata"].get("ownerReferences", ()) if owner["kind"] == "Job"), None)


def owned_by(job):
    """Metadata for an object that the Job controls."""
    metadata = job["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
    return {"namespace": metadata["namespace"], "ownerReferences": [owner | {"controller": True}]}


class Controller:
    """Reconciles a key `delay` seconds after a change concerns it. It sets no timer while nothing changes."""

    def __init__(self, store):
        self.store = store
        self.delay = 0.01
        self._due = set()
        self._missed = None
        store.listeners.append(self.notice)

    def notice(self, change):
        """Calls `enqueue` for the keys that the change concerns."""
        raise NotImplementedError

    def reconcile(self, key):
        raise NotImplementedError

    def enqueue(self, key):
        if key not in self._due:
            self._due.add(key)
            clock.later(self.delay, self._work, key)

    def _work(self, key):
        self._due.discard(key)
        if self._missed is None:
            self.reconcile(key)
        else:
            self._missed.append(key)

    def stop(self):
        self._missed = self._missed or []

    def start(self):
        """Catches up with all that happened while it was stopped."""
        for key in self._missed or ():
            self.enqueue(key)
        self._missed = None
