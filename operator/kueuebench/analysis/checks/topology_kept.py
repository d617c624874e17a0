"""Topology assignments keep to the required domains, overbook no node, and are where the pods then run."""

from collections import Counter, defaultdict

from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.faults import FaultFinder
from kueuebench.analysis.layout import Layout, Leaf
from kueuebench.analysis.reducer import StepContext
from kueuebench.analysis.spans import first_overlap
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api import units
from kueuebench.api.log import Event

_Assignment = dict[Leaf, int]


def _pods_by_domain(assignment: _Assignment, levels: list[str], level: str) -> list[int]:
    """Empty where the nodes' labels leave it open."""
    found: Counter[object] = Counter()
    for leaf, pods in assignment.items() if level in levels else ():
        found[leaf.path(levels, level)] += pods
    return [] if None in found else list(found.values())


def _against_request(job: JobTimes, assignment: _Assignment, levels: list[str]) -> str | None:
    pods = sum(assignment.values())
    # After an eviction, pods that had finished are not placed again.
    if pods > job.shape.pods or (pods < job.shape.pods and not job.evictions):
        return f"has {job.shape.pods} pods, and {pods} were placed"
    asked = job.shape.topology
    if asked and asked.required and (count := len(_pods_by_domain(assignment, levels, asked.required))) > 1:
        return f"requires one {asked.required}, and was spread over {count}"
    if asked and asked.slice_required and asked.slice_size and pods % asked.slice_size == 0:
        for count in _pods_by_domain(assignment, levels, asked.slice_required):
            if count % asked.slice_size:
                return f"has slices of {asked.slice_size}, and one {asked.slice_required} got {count} pods"
    return None


class Placements(FaultFinder):
    """Kueue hands out a victim's nodes before it has left, so an evicted Workload no longer counts on them.

    Nor does one count on a node that Kueue is replacing for it: the next holder's write can land before the move's.
    """

    kinds = ("placed", "node_unhealthy", "evicted", "quota_reclaimed", "quota_released")

    def __init__(self, context: StepContext) -> None:
        own = context.own_queues
        super().__init__(context, applies=any(queue.topology_aware for queue in own) and context.has_full_log)
        self.judged = 0
        self.on_unknown_nodes = 0
        self._held: dict[str, tuple[_Assignment, dict[str, int]]] = {}
        """Each holder's assignment, and what one of its pods takes."""
        self._booked: dict[Leaf, Counter[str]] = defaultdict(Counter)
        self._holders: dict[Leaf, dict[str, Event]] = defaultdict(dict)

    def _assignment(self, job: JobTimes, layout: Layout, flavor: str) -> _Assignment | None:
        found = {}
        for domain, pods in job.domains or ():
            leaf = layout.leaf_of_domain(flavor, domain)
            if leaf is None:
                return None
            found[leaf] = pods
        return found

    def _unbook(self, name: str, leaf: Leaf) -> None:
        assignment, needs = self._held[name]
        pods = assignment.pop(leaf)
        del self._holders[leaf][name]
        self._booked[leaf].subtract({resource: amount * pods for resource, amount in needs.items()})

    def _leaves(self, name: str) -> list[Leaf]:
        assignment, _ = self._held.get(name, ({}, {}))
        return list(assignment)

    def _release(self, name: str) -> None:
        for leaf in self._leaves(name):
            self._unbook(name, leaf)
        self._held.pop(name, None)

    def _give_up_node(self, job: JobTimes, layout: Layout, node: str) -> None:
        flavor = layout.topology_flavor(job.flavor)
        leaf = layout.leaf_of_domain(flavor, node) if flavor else None
        if leaf and leaf in self._leaves(job.name):
            self._unbook(job.name, leaf)

    def _book(self, event: Event, job: JobTimes, assignment: _Assignment) -> None:
        needs = job.shape.requests | {"pods": 1}
        self._held[job.name] = (assignment, needs)
        for (leaf, pods), (domain, _) in zip(assignment.items(), job.domains or (), strict=True):
            self._holders[leaf][job.name] = event
            booked = self._booked[leaf]
            for resource, amount in needs.items():
                booked[resource] += amount * pods
                # A wider domain may have gained nodes since, and a node a device that it had yet to report.
                can_tell = leaf.is_node or self.context.surroundings.simulated_nodes
                if can_tell and 0 < leaf.allocatable[resource] < booked[resource]:
                    self.found(
                        f"{domain} has {units.format_quantity(resource, leaf.allocatable[resource])} {resource}, and "
                        f"with {job.name} it was booked for {units.format_quantity(resource, booked[resource])}",
                        *reversed(self._holders[leaf].values()),
                    )

    def take(self, event: Event, job: JobTimes | None) -> None:
        layout = self.context.layout
        if job is None or layout is None or self.fault:
            return
        if event.event == "node_unhealthy":
            self._give_up_node(job, layout, event.node or "")
            return
        self._release(job.name)
        if event.event != "placed":
            return
        flavor = layout.topology_flavor(job.flavor)
        assignment = self._assignment(job, layout, flavor) if flavor else None
        if flavor is None or assignment is None:
            self.on_unknown_nodes += 1
            return
        self.judged += 1
        wrong = _against_request(job, assignment, layout.levels[flavor])
        if not all(leaf.has_flavor(flavor) for leaf in assignment):
            wrong = "was placed on a node that lacks its flavor's labels"
        if wrong:
            self.found(f"{job.name} {wrong}", event)
        self._book(event, job, assignment)

    def finish(self) -> None:
        self._held.clear()
        self._holders.clear()
        self._booked.clear()

    def take_rows(self, jobs: list[JobTimes]) -> None:
        layout = self.context.layout if self.applies else None
        for job in jobs:
            if layout and job.domains and job.all_pods:
                self._judge_pods(job, layout)

    def _judge_pods(self, job: JobTimes, layout: Layout) -> None:
        flavor = layout.topology_flavor(job.flavor)
        assignment = self._assignment(job, layout, flavor) if flavor else None
        if flavor is None or assignment is None:
            return
        stays: dict[Leaf, list[tuple[int, int]]] = defaultdict(list)
        for pod in job.last_pods():
            if not (pod.node and pod.scheduled_at):
                continue
            leaf = layout.leaf_of_node(flavor, pod.node)
            if leaf and leaf not in assignment:
                self.found(f"pod {pod.name} of {job.name} ran on {pod.node}, outside its topology assignment")
            elif leaf:
                stays[leaf].append((pod.scheduled_at, pod.finished_at or self.context.end))
        for leaf, spans in stays.items():
            if first_overlap(spans, assignment[leaf] + 1):
                self.found(f"{job.name} had more pods in one domain than the {assignment[leaf]} assigned to it")


@step_check("TopologyKept", "Correctness", reducer=Placements)
def check(data: StepData) -> Answer | None:
    placements = data.reduced(Placements)
    if not placements.applies:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if data.coverage:
        return not_checkable("an observation records neither nodes nor pods")
    if placements.fault:
        return placements.fault
    unknown = placements.on_unknown_nodes
    if not placements.judged:
        return not_checkable("every node used was added during the run" if unknown else "no Job was placed by topology")
    rest = f"; {unknown} more were on nodes that were added during the run" if unknown else ""
    return passed(f"all {placements.judged} assignments kept their domains, and overbooked no node{rest}")
