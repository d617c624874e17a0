"""Kueue's scheduler: by priority and then by age, within the nominal cpu quota of one ClusterQueue.

It knows no cohorts, no other resource's quota and no flavor but a group's first.
"""

import bisect
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from kueuebench.api import units
from tests.simulation.controller import Controller, condition, conditions, holds, job_of, with_conditions
from tests.simulation.store import key_of

_amount = cache(units.amount)


def _requests(pod_set):
    total = Counter()
    for container in pod_set["template"]["spec"]["containers"]:
        for resource, text in container.get("resources", {}).get("requests", {}).items():
            total[resource] += _amount(resource, text) * pod_set.get("count", 1)
    return total


def _flavor(cluster_queue, resource):
    groups = cluster_queue["spec"]["resourceGroups"]
    return next((group["flavors"][0] for group in groups if resource in group["coveredResources"]), None)


def _cpu_quota(cluster_queue):
    quotas = _flavor(cluster_queue, "cpu")["resources"]
    return next(_amount("cpu", quota["nominalQuota"]) for quota in quotas if quota["name"] == "cpu")


class Entry(NamedTuple):
    """A Workload in its ClusterQueue. The least goes first."""

    rank: int
    """Its priority, negated."""
    created: int
    cpu: int
    key: tuple
    queue: str


class Queue:
    """What waits in one ClusterQueue, and what holds its quota."""

    def __init__(self):
        self.lines = defaultdict(list)
        """In order, by rank and cpu. If the first of a line does not fit, the rest need no look."""
        self.unexplained = set()
        """Those that wait, and have not been told why."""
        self.holding = {}
        """Entries by key, in the order of their admission."""
        self.used = 0

    @property
    def pending(self):
        return sum(map(len, self.lines.values()))

    def place(self, entry, state):
        """Moves it to "waiting", to "holding", or with None out of the queue."""
        line = self.lines[entry.rank, entry.cpu]
        position = bisect.bisect_left(line, entry)
        is_waiting = position < len(line) and line[position] == entry
        if state == "waiting" and not is_waiting:
            line.insert(position, entry)
            self.unexplained.add(entry)
        elif state != "waiting" and is_waiting:
            del line[position]
            self.unexplained.discard(entry)
        if state == "holding" and entry.key not in self.holding:
            self.holding[entry.key] = entry
            self.used += entry.cpu
        elif state != "holding" and entry.key in self.holding:
            del self.holding[entry.key]
            self.used -= entry.cpu

    def head(self, passed_over):
        heads = (line[0] for line in self.lines.values() if line and line[0] not in passed_over)
        return min(heads, default=None)


def _state(change):
    workload = change.new
    if change.gone or holds(workload, "Finished"):
        return None
    if holds(workload, "QuotaReserved"):
        return "holding"
    is_held_back = conditions(workload).get("Requeued", {}).get("status") == "False"
    return "waiting" if workload["spec"].get("active", True) and not is_held_back else None


class Admission(Controller):
    """Its keys are ClusterQueues' names. A Workload whose LocalQueue does not exist when it is made never starts."""

    def __init__(self, store):
        super().__init__(store)
        self.queues = defaultdict(Queue)
        self.admitted = 0
        self._entries = {}

    def notice(self, change):
        if change.plural == "clusterqueues":
            self.enqueue(change.new["metadata"]["name"])
        if change.plural != "workloads":
            return
        uid = change.new["metadata"]["uid"]
        if change.old is None:
            self._entries[uid] = self._entry(change.new, change.version)
        entry = self._entries[uid]
        if entry:
            self.queues[entry.queue].place(entry, _state(change))
            self.enqueue(entry.queue)

    def _entry(self, workload, created):
        spec = workload["spec"]
        local_queue = self.store.get("localqueues", workload["metadata"]["namespace"], spec.get("queueName"))
        if local_queue is None:
            return None
        cpu = sum(_requests(pod_set)["cpu"] for pod_set in spec["podSets"])
        return Entry(-spec.get("priority", 0), created, cpu, key_of(workload), local_queue["spec"]["clusterQueue"])

    def reconcile(self, key):
        cluster_queue = self.store.get("clusterqueues", None, key)
        if cluster_queue is None or not holds(cluster_queue, "Active"):
            return
        queue = self.queues[key]
        quota = _cpu_quota(cluster_queue)
        passed_over = set()
        while head := queue.head(passed_over):
            shortfall = queue.used + head.cpu - quota
            if shortfall <= 0:
                self._admit(head, cluster_queue)
                continue
            victims = self._victims(head, shortfall, cluster_queue)
            for victim in victims:
                self._preempt(victim, head)
            if victims or cluster_queue["spec"].get("queueingStrategy") == "StrictFIFO":
                self._explain(queue.unexplained & {head}, cluster_queue)
                return
            passed_over.add(head)
        self._explain(queue.unexplained, cluster_queue)

    def _workload(self, entry):
        return self.store.get("workloads", *entry.key)

    def _admit(self, entry, cluster_queue):
        workload = self._workload(entry)
        assignments = []
        for pod_set in workload["spec"]["podSets"]:
            assignment = {"name": pod_set["name"], "count": pod_set.get("count", 1), "flavors": {}, "resourceUsage": {}}
            for resource, amount in _requests(pod_set).items():
                flavor = _flavor(cluster_queue, resource)
                if flavor:
                    assignment["flavors"][resource] = flavor["name"]
                    assignment["resourceUsage"][resource] = units.format_quantity(resource, amount)
            assignments.append(assignment)
        changed = [
            condition("QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {entry.queue}"),
            condition("Admitted", True, "Admitted", "The workload is admitted"),
        ]
        for kind in ("Evicted", "Preempted"):
            if holds(workload, kind):
                before = conditions(workload)[kind]["message"]
                changed.append(condition(kind, False, "QuotaReserved", f"Previously: {before}"))
        admission = {"clusterQueue": entry.queue, "podSetAssignments": assignments}
        status = {"admission": admission, "conditions": with_conditions(workload, *changed)}
        self.admitted += 1
        self.store.patch("workloads", workload, {"status": status})

    def _victims(self, head, shortfall, cluster_queue):
        """Those already evicted, then the lowest priority, then the last admitted. None if all would not do."""
        if cluster_queue["spec"].get("preemption", {}).get("withinClusterQueue", "Never") == "Never":
            return []
        lower = [entry for entry in reversed(self.queues[head.queue].holding.values()) if entry.rank > head.rank]
        lower.sort(key=lambda entry: (not holds(self._workload(entry), "Evicted"), -entry.rank))
        victims = []
        for entry in lower:
            victims.append(entry)
            shortfall -= entry.cpu
            if shortfall <= 0:
                return victims
        return []

    def _preempt(self, victim, head):
        workload = self._workload(victim)
        if holds(workload, "Evicted"):
            return
        preemptor = self._workload(head)
        job = job_of(preemptor) or {"uid": "UNKNOWN"}
        message = (
            f"Preempted to accommodate a workload (UID: {preemptor['metadata']['uid']}, JobUID: {job['uid']}) due to "
            f"prioritization in the ClusterQueue; preemptor path: /{head.queue}; preemptee path: /{victim.queue}"
        )
        evicted = condition("Evicted", True, "Preempted", message)
        preempted = condition("Preempted", True, "InClusterQueue", message)
        self.store.patch(
            "workloads", workload, {"status": {"conditions": with_conditions(workload, evicted, preempted)}}
        )

    def _explain(self, entries, cluster_queue):
        quota = _cpu_quota(cluster_queue)
        where = f"for cpu in flavor {_flavor(cluster_queue, 'cpu')['name']}"
        for entry in sorted(entries):
            queue = self.queues[entry.queue]
            queue.unexplained.remove(entry)
            if entry.cpu > quota:
                asked = units.format_quantity("cpu", entry.cpu)
                capacity = units.format_quantity("cpu", quota)
                why = f"insufficient quota {where}, request > maximum capacity ({asked} > {capacity})"
            else:
                shortfall = units.format_quantity("cpu", queue.used + entry.cpu - quota)
                why = f"insufficient unused quota {where}, {shortfall} more needed"
            workload = self._workload(entry)
            pending = condition("QuotaReserved", False, "Pending", f"couldn't assign flavors to pod set main: {why}")
            self.store.patch("workloads", workload, {"status": {"conditions": with_conditions(workload, pending)}})
