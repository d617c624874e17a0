"""No reservation takes a queue or cohort past its limit, in any flavor or resource."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.log import Event
from kueuebench.api.quota import Ledger


class _Holders:
    def __init__(self, data: StepData) -> None:
        self.ledger = Ledger(data.queues)
        self.events: dict[str | None, Event] = {}

    def set(self, job: str | None, event: Event | None) -> None:
        if old := self.events.pop(job, None):
            self.ledger.add(old.cluster_queue or "", old.usage or (), -1)
        if event:
            self.events[job] = event
            self.ledger.add(event.cluster_queue or "", event.usage or ())


@step_check("QuotaRespected", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    # Within one cycle Kueue lends out what an evicted Workload has yet to release, so cohorts count only the others.
    everyone, staying = _Holders(data), _Holders(data)
    reservations = 0
    for event in data.events():
        if event.event == "quota_reserved":
            if event.cluster_queue not in data.queues.cluster_queues:
                return not_checkable("a Workload was admitted by a ClusterQueue that is not in the plan")
            reservations += 1
            for holders in (everyone, staying):
                holders.set(event.job, event)
                for excess in holders.ledger.excesses(
                    event.cluster_queue or "", event.usage or (), cohorts=holders is staying
                ):
                    usage, limit = (
                        units.spell_amount(excess.resource, value) for value in (excess.usage, excess.limit)
                    )
                    return failed(
                        f"{excess.owner} held {usage} {excess.resource} of flavor {excess.flavor}, over its limit of "
                        f"{limit}, when {event.job} was admitted beside {len(holders.events) - 1} others",
                        *reversed(holders.events.values()),
                    )
        elif event.event == "quota_reclaimed":
            for holders in (everyone, staying):
                holders.set(event.job, event if event.job in holders.events else None)
        elif event.event in ("evicted", "quota_released"):
            for holders in (staying,) if event.event == "evicted" else (everyone, staying):
                holders.set(event.job, None)
    if not reservations:
        return not_checkable("no quota was reserved")
    return passed(
        "every reservation stayed within quota" + (", as far as the run's own share shows" if data.others else "")
    )
