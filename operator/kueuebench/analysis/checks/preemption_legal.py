"""Every victim was one that the preemptor's ClusterQueue allows it to take."""

from itertools import takewhile

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event
from kueuebench.api.queues import Queues

_REASONS = ("InClusterQueue", "InCohortReclamation", "InCohortReclaimWhileBorrowing", "InCohortFairSharing")


def _objection(queues: Queues, reason: str | None, victim: JobTimes, preemptor: JobTimes) -> str | None:
    own, other = preemptor.cluster_queue or "", victim.cluster_queue or ""
    policy = queues.cluster_queues[own]
    low, high = victim.priority or 0, preemptor.priority or 0
    priorities = f"the victim's priority is {low} and the preemptor's {high}"
    if reason == "InClusterQueue":
        rule = policy.within_cluster_queue
        newer = rule == "LowerOrNewerEqualPriority" and low == high and victim.queued_at > preemptor.queued_at
        if own != other:
            return "they are in different ClusterQueues"
        return None if rule != "Never" and (low < high or newer) else f"withinClusterQueue is {rule}, and {priorities}"
    if own == other or queues.pool(own) != queues.pool(other):
        return "they are not in two ClusterQueues of one cohort"
    rule = policy.reclaim_within_cohort
    if rule == "Never" or (rule == "LowerPriority" and low >= high):
        return f"reclaimWithinCohort is {rule}, and {priorities}"
    if reason == "InCohortReclaimWhileBorrowing":
        most = policy.max_priority_threshold
        if policy.borrow_within_cohort != "LowerPriority" or low >= high or (most is not None and low > most):
            return f"borrowWithinCohort is {policy.borrow_within_cohort} with threshold {most}, and {priorities}"
    return None


class Preemptions(Reducer):
    """Judges each preemption by what the two Workloads were at that moment."""

    kinds = ("preempted",)

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.legal = 0
        self.unknown = 0
        self.first_illegal: tuple[Event, str] | None = None
        """The event, and what is wrong with it."""

    def _is_known(self, job: JobTimes) -> bool:
        return job.workloads > 0 and job.cluster_queue in self.context.queues.cluster_queues

    def take(self, event: Event, job: JobTimes | None) -> None:
        preemptor = self.context.job(event.preemptor) if event.preemptor else None
        if not (job and preemptor and self._is_known(job) and self._is_known(preemptor) and event.reason in _REASONS):
            self.unknown += 1
            return
        objection = _objection(self.context.queues, event.reason, job, preemptor)
        if objection is None:
            self.legal += 1
        elif self.first_illegal is None:
            self.first_illegal = (event, objection)


def _creations(data: StepData, preempted: Event) -> list[Event]:
    """Of the victim's Workload and of the preemptor's."""
    jobs = (preempted.job, preempted.preemptor)
    earlier = takewhile(lambda event: event != preempted, data.events())
    found = {event.job: event for event in earlier if event.event == "workload_created" and event.job in jobs}
    return [found[job] for job in jobs if job in found]


@step_check("PreemptionLegal", "Correctness", reducer=Preemptions)
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if not data.counts.preemptions:
        return passed("no Workload was preempted")
    found = data.reduced(Preemptions)
    if found.first_illegal:
        event, objection = found.first_illegal
        message = f"{event.preemptor} preempted {event.job} ({event.reason}), but {objection}"
        return failed(message, event, *_creations(data, event))
    if found.unknown:
        return not_checkable(
            f"{found.unknown} preemptions were by a Workload that is not the run's, or for an unknown reason; "
            f"{found.legal} were legal"
        )
    return passed(f"all {found.legal} preemptions follow the queue's policy")
