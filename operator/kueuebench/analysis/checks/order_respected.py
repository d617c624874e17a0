"""In a StrictFIFO queue, nothing overtakes. BestEffortFIFO promises no order, so there inversions are only a figure."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData


@step_check("OrderRespected", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    strict = [queue for queue in data.own_queues.values() if queue.strategy == "StrictFIFO"]
    if not strict:
        return not_checkable("BestEffortFIFO promises no order; see the figure inversions")
    if data.unsound:
        return not_checkable(data.unsound)
    if any(queue.usage_based_order for queue in strict):
        return not_checkable("the queue orders by past usage, which the log does not show")
    if data.telemetry.kueue_restarts:
        return not_checkable("Kueue restarted, and may have chosen before it knew every Workload")
    if data.order.overtakings:
        reservation, job = data.order.overtakings[0]
        passed_over = [
            e for e in data.events() if e.job == job and e.event in ("workload_created", "requeued", "quota_reserved")
        ]
        return failed(
            f"{reservation.job} reserved quota while {job}, which ranks higher, was waiting", reservation, *passed_over
        )
    if not data.counts.reserved:
        return not_checkable("no quota was reserved")
    return passed("no Workload overtook one that ranks higher")
