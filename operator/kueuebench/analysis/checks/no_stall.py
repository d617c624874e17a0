"""Kueue never goes long without a decision while a waiting Workload has room, nor passes one class by for long."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.names import without_run


@step_check("NoStall", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if not data.replay.peak_pending:
        return not_checkable("no Workload was created")
    stall = data.replay.stalls.longest
    # A late watch can make a stall look shorter by as much as its delay.
    most = (stall.length if stall else 0) + (data.flaw.worst_delay if data.flaw else 0)
    longest = units.show_ms(most / 1000)
    if most <= MAX_STALL or stall is None:
        return passed(f"with room in the quota, Kueue never went longer than {longest} without a decision")
    if data.stall_excuse:
        return not_checkable(f"nothing was admitted for {longest}, but {data.stall_excuse}")
    why = (
        "Kueue had chosen victims, which it never evicted"
        if stall.awaits_victims
        else "a waiting Workload fitted the free quota"
    )
    return failed(f"nothing was admitted for {longest}, although {why}", stall.event)


@step_check("NoStarvation", "Correctness")
def no_starvation(data: StepData) -> Answer | None:
    if data.step.direct or len(data.replay.backlogs) < 2:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    starved = data.replay.stalls.starvation
    if starved is None:
        return passed("no class that had room was skipped for long")
    seen = (
        f"class {starved.job_class} had room in ClusterQueue {without_run(starved.queue)} for "
        f"{units.show_ms(starved.length / 1000)} and got none of it, while Kueue admitted others"
    )
    return not_checkable(f"{seen}, but {data.stall_excuse}") if data.stall_excuse else failed(seen, starved.event)
