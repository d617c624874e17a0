"""Nothing but the run decided its figures: the same Kueue, the same queues, and no competition for the quota."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api import gauges


@step_check("KueueStable", "Validity")
def kueue_stable(data: StepData) -> Answer | None:
    if data.step.watched:  # what the users waited is true, whatever the cause
        return None
    restarts = data.telemetry.kueue_restarts
    if restarts is None:
        return not_checkable(f"Kueue's metrics are missing: {data.telemetry.missing['kueue']}")
    return failed("Kueue restarted or changed its leader") if restarts else passed("one Kueue process led throughout")


@step_check("QueueUndisturbed", "Validity")
def queue_undisturbed(data: StepData) -> Answer | None:
    if data.step.direct or data.step.watched:
        return None
    if data.attempt.queues_changed:
        return failed("a ClusterQueue or cohort was changed during the run")
    if data.replay.obstacles & {"Inadmissible", "Suspended", "Misconfigured"}:
        return failed("the queue was stopped or removed during the run")
    if change := data.interference.priority_change:
        return failed(f"somebody changed the priority of {change.job} to {change.priority} during the run", change)
    if evicted := data.interference.others_preempted:
        return failed(f"the run preempted {evicted} Workloads of other people; use a queue that only benchmarks use")
    if not data.others:
        return passed("no other Workload used the quota")
    others_waited = data.telemetry.most(gauges.OTHERS_WAITING) > data.telemetry.most(gauges.OTHERS_HOLDING)
    if others_waited or data.counts.waited_for_quota or data.counts.preemptions:
        return failed(
            f"up to {data.others} other Workloads competed for the quota; use a queue that only benchmarks use"
        )
    return passed(f"up to {data.others} other Workloads held quota, but none of the run's had to wait for it")
