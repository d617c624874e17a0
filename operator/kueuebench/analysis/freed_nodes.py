"""Nodes that a queue left empty while a Job of another cohort waited for them. More nodes are not the cure for that."""

from collections import Counter

from kueuebench.analysis.layout import Layout
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event
from kueuebench.api.refusals import Refusal


class FreedNodes(Reducer):
    """When a Workload ends, Kueue tries the parked ones of its own cohort again, and no others."""

    kinds = ("pending", "placed", "quota_released", "workload_deleted")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.overlooked: Counter[tuple[str, str]] = Counter()
        """Microseconds, by the class that waited and the ClusterQueue that had left the nodes."""
        self._refused: dict[tuple[str, str], JobTimes] = {}
        """For each class in a ClusterQueue, the last Job that was refused for topology and still waits."""
        self._held: dict[str, set[str]] = {}
        """For each placed Job, the flavors that lead to its nodes."""
        self._holders: Counter[str] = Counter()
        self._empty_since: dict[tuple[str, str], tuple[int, str]] = {}
        """For those of `_refused` that would now fit: since when, and which ClusterQueue left the nodes."""

    def _flavors_of(self, queue: str) -> set[str]:
        return {quota.flavor for quota in self.context.queues.cluster_queues[queue].quotas}

    def _end(self, waiter: tuple[str, str], at: int) -> None:
        if waiter in self._empty_since:
            since, left_by = self._empty_since.pop(waiter)
            self.overlooked[waiter[0], left_by] += at - since

    def _placed(self, job: JobTimes, layout: Layout, at: int) -> None:
        own = layout.topology_flavor(job.flavor)
        leaves = [layout.leaf_of_domain(own, domain) for domain, _ in job.domains or ()] if own else []
        flavors = {flavor for leaf in leaves if leaf for group in leaf.groups for flavor in group.flavors}
        self._holders.subtract(self._held.get(job.name, ()))
        self._held[job.name] = flavors
        self._holders.update(flavors)
        for waiter in list(self._empty_since):
            if flavors & self._flavors_of(waiter[1]):
                self._end(waiter, at)

    def _released(self, job: JobTimes, queue: str, layout: Layout, at: int) -> None:
        flavors = self._held.pop(job.name, set())
        self._holders.subtract(flavors)
        empty = {flavor for flavor in flavors if not self._holders[flavor] and flavor in layout.levels}
        queues = self.context.queues
        for waiter, refused in self._refused.items():
            if queues.pool(waiter[1]) == queues.pool(queue):
                self._end(waiter, at)
                continue
            suitable = (empty & self._flavors_of(waiter[1])).difference(refused.shape.unusable_flavors)
            if any(layout.surely_holds(flavor, refused.shape) for flavor in suitable):
                self._empty_since.setdefault(waiter, (at, queue))

    def take(self, event: Event, job: JobTimes | None) -> None:
        layout, queue = self.context.layout, event.cluster_queue
        if job is None or layout is None or not layout.levels or queue not in self.context.queues.cluster_queues:
            return
        if event.event == "quota_released":
            self._released(job, queue, layout, event.observed_at)
            return
        waiter = (job.job_class, queue)
        self._end(waiter, event.observed_at)
        if event.event == "placed":
            self._placed(job, layout, event.observed_at)
        if event.event == "pending" and Refusal.of(event.reason, event.message) is Refusal.TOPOLOGY:
            self._refused[waiter] = job
        elif waiter in self._refused and self._refused[waiter].name == job.name:
            del self._refused[waiter]

    def finish(self) -> None:
        for waiter in self._refused:
            self._end(waiter, self.context.end)
        self._refused.clear()
        self._held.clear()
