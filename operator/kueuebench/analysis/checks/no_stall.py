"""Kueue never goes long without a decision while a waiting Workload has room."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.log import SECOND

# Far above Kueue's requeue batch, which is 1 s, or 10 s with SchedulerLongRequeueInterval.
MAX_STALL = 30 * SECOND


def _excuse(data: StepData) -> str | None:
    queues = data.own_queues.values()
    if data.others:
        return "other people's Workloads used the quota"
    if any(queue.admission_checks or queue.topology_aware for queue in queues):
        return "admission checks or topology decide too"
    if data.replay.obstacles:
        return f"Kueue held Workloads back as {', '.join(sorted(data.replay.obstacles))}"
    if data.telemetry.kueue_restarts != 0:
        return "Kueue restarted or could not be reached"
    return data.doubt(Need.SHORT_TIMES)


@step_check("NoStall", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if not data.replay.peak_pending:
        return not_checkable("no Workload was created")
    # A late watch can make a stall look shorter by as much as its delay.
    most = data.replay.longest_stall + (data.flaw.worst_delay if data.flaw else 0)
    longest = units.show_ms(most / 1000)
    if most <= MAX_STALL or data.replay.stall_began is None:
        return passed(f"with room in the quota, Kueue never went longer than {longest} without a decision")
    excuse = _excuse(data)
    if excuse:
        return not_checkable(f"nothing was admitted for {longest}, but {excuse}")
    return failed(
        f"nothing was admitted for {longest}, although a waiting Workload fitted the free quota",
        data.replay.stall_began,
    )
