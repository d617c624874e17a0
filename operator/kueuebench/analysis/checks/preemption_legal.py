"""Every victim was one that the preemptor's ClusterQueue allows it to take."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api.log import Event
from kueuebench.api.queues import Queues

_COHORT_REASONS = ("InCohortReclamation", "InCohortReclaimWhileBorrowing", "InCohortFairSharing")


def _objection(queues: Queues, reason: str | None, victim: Event, preemptor: Event) -> str | None:
    """`victim` and `preemptor` are their Workloads' creation events."""
    own, other = preemptor.cluster_queue or "", victim.cluster_queue or ""
    policy = queues.cluster_queues[own]
    low, high = victim.priority or 0, preemptor.priority or 0
    priorities = f"the victim's priority is {low} and the preemptor's {high}"
    if reason == "InClusterQueue":
        rule = policy.within_cluster_queue
        newer = (
            rule == "LowerOrNewerEqualPriority"
            and low == high
            and (victim.reported_at or 0) > (preemptor.reported_at or 0)
        )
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


@step_check("PreemptionLegal", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if not any(job.preemptions for job in data.jobs.values()):
        return passed("no Workload was preempted")
    created: dict[str | None, Event] = {}
    legal = unknown = 0
    for event in data.events():
        if event.event == "workload_created":
            created[event.job] = event
        elif (
            event.event == "evicted" and event.reason in ("PodsReadyTimeout", "AdmissionCheck") and event.job in created
        ):
            created[event.job] = created[event.job]._replace(
                reported_at=event.reported_at
            )  # its place in the queue moves
        elif event.event == "preempted":
            if event.preemptor not in created or event.reason not in ("InClusterQueue", *_COHORT_REASONS):
                unknown += 1
            elif objection := _objection(data.queues, event.reason, created[event.job], created[event.preemptor]):
                message = f"{event.preemptor} preempted {event.job} ({event.reason}), but {objection}"
                return failed(message, event, created[event.job], created[event.preemptor])
            else:
                legal += 1
    if unknown:
        return not_checkable(
            f"{unknown} preemptions were by a Workload that is not the run's, or for an unknown reason; "
            f"{legal} were legal"
        )
    return passed(f"all {legal} preemptions follow the queue's policy")
