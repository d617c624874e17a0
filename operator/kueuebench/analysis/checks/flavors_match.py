"""A Job gets one flavor for each resource group, which suits its selector and tolerations, and runs on its nodes."""

from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.faults import FaultFinder
from kueuebench.analysis.layout import Layout
from kueuebench.analysis.reducer import StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, Usage
from kueuebench.api.names import without_run
from kueuebench.api.queues import ClusterQueue


def _against_groups(queue: ClusterQueue, usage: Usage) -> str | None:
    for group in queue.groups:
        flavors = sorted({flavor for flavor, resource, _ in usage if resource in group.resources})
        if len(flavors) > 1:
            return f"the flavors {' and '.join(map(without_run, flavors))} for one resource group"
        if flavors and flavors[0] not in group.flavors:
            return f"flavor {without_run(flavors[0])}, which its queue does not offer for {group.resources[0]}"
    return None


class Flavors(FaultFinder):
    """Only where a queue has several flavors to choose from."""

    kinds = ("quota_reserved",)

    def __init__(self, context: StepContext) -> None:
        own = context.own_queues
        has_choice = any(len(group.flavors) > 1 for queue in own for group in queue.groups)
        super().__init__(context, applies=has_choice and context.has_full_log)
        self.altered = 0

    def take(self, event: Event, job: JobTimes | None) -> None:
        queue = self.context.queues.cluster_queues.get(event.cluster_queue or "")
        # Each pod set is given its flavors by itself, and the log has only their sum.
        if job is None or queue is None or (job.sighting and job.sighting.pod_sets > 1):
            return
        if job.is_altered:
            self.altered += 1
        else:
            unsuitable = set(job.shape.unusable_flavors).difference(job.shape.ruled_out_by_topology or ())
            for flavor in unsuitable.intersection(flavor for flavor, _, _ in event.usage or ()):
                self.found(f"{job.name} got flavor {without_run(flavor)}, whose labels or taints rule it out", event)
        wrong = _against_groups(queue, event.usage or ())
        if wrong:
            self.found(f"{job.name} got {wrong}", event)

    def take_rows(self, jobs: list[JobTimes]) -> None:
        layout = self.context.layout if self.applies else None
        if layout:
            for job in jobs:
                self._judge_nodes(job, layout)

    def _judge_nodes(self, job: JobTimes, layout: Layout) -> None:
        for pod in job.last_pods():
            for flavor in (job.flavor or "").split(","):
                if pod.node and layout.lacks_labels_of(flavor, pod.node):
                    self.found(
                        f"{job.name} ran on {pod.node}, which lacks the labels of its flavor {without_run(flavor)}"
                    )


@step_check("FlavorsMatch", "Correctness", reducer=Flavors)
def check(data: StepData) -> Answer | None:
    flavors = data.reduced(Flavors)
    if not flavors.applies:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if flavors.fault:
        return flavors.fault
    if data.coverage:
        return not_checkable("every flavor was one that its queue offers; selectors and nodes were not checked")
    if flavors.altered:
        return not_checkable("a webhook changed the Jobs' tolerations or node selector")
    return (
        passed("every Job got flavors that suit it") if data.counts.reserved else not_checkable("no quota was reserved")
    )
