"""No reservation takes a queue or cohort past its limit, in any flavor or resource."""

from itertools import islice
from typing import NamedTuple

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api import units
from kueuebench.api.answers import MAX_EVIDENCE
from kueuebench.api.log import Event, Usage
from kueuebench.api.queues import Queues
from kueuebench.api.quota import Excess, Ledger


class _Breach(NamedTuple):
    """A reservation that broke a limit."""

    reservation: Event
    excess: Excess
    others: int
    latest_holders: list[str | None]


class _Holders:
    """Who holds what, in the order in which they came to."""

    def __init__(self, queues: Queues, *, cohorts: bool) -> None:
        """With `cohorts`, it is held against the cohorts' limits as well as the queues'."""
        self._ledger = Ledger(queues)
        self._cohorts = cohorts
        self._held: dict[str | None, tuple[str, Usage]] = {}

    def release(self, job: str | None) -> bool:
        """Gives whether the Job held anything."""
        held = self._held.pop(job, None)
        if held:
            self._ledger.add(*held, -1)
        return held is not None

    def hold(self, event: Event) -> None:
        held = self._held[event.job] = (event.cluster_queue or "", event.usage or ())
        self._ledger.add(*held)

    def reserve(self, event: Event) -> _Breach | None:
        self.release(event.job)
        self.hold(event)
        for excess in self._ledger.excesses(*self._held[event.job], cohorts=self._cohorts):
            return _Breach(event, excess, len(self._held) - 1, list(islice(reversed(self._held), MAX_EVIDENCE)))
        return None


class Reservations(Reducer):
    """Holds each reservation against the quota, up to the first that breaks it or cannot be judged."""

    kinds = ("quota_reserved", "quota_reclaimed", "evicted", "quota_released")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.count = 0
        self.breach: _Breach | None = None
        self.met_unknown_queue = False
        # Within one cycle Kueue lends out what an evicted Workload has yet to release, so cohorts count only the rest.
        self._staying = _Holders(context.queues, cohorts=True)
        self._books = [_Holders(context.queues, cohorts=False)]
        if any(queue.cohort for queue in context.queues.cluster_queues.values()):
            self._books.append(self._staying)

    def take(self, event: Event, job: JobTimes | None) -> None:
        if self.breach or self.met_unknown_queue:
            return
        match event.event:
            case "quota_reserved" if event.cluster_queue not in self.context.queues.cluster_queues:
                self.met_unknown_queue = True
            case "quota_reserved":
                self.count += 1
                for holders in self._books:
                    self.breach = self.breach or holders.reserve(event)
            case "quota_released":
                for holders in self._books:
                    holders.release(event.job)
            case "quota_reclaimed":
                for holders in self._books:
                    if holders.release(event.job):
                        holders.hold(event)
            case "evicted":
                self._staying.release(event.job)

    def finish(self) -> None:
        self._books.clear()
        del self._staying


def _evidence(data: StepData, breach: _Breach) -> list[Event]:
    """The event by which each of the latest holders held its quota."""
    found: dict[str | None, Event] = {}
    for event in data.events():
        if event.event in ("quota_reserved", "quota_reclaimed") and event.job in breach.latest_holders:
            found[event.job] = event
            if event == breach.reservation:
                break
    return [found[job] for job in breach.latest_holders]


@step_check("QuotaRespected", "Correctness", reducer=Reservations)
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    reservations = data.reduced(Reservations)
    if reservations.met_unknown_queue:
        return not_checkable("a Workload was admitted by a ClusterQueue that is not in the plan")
    breach = reservations.breach
    if breach:
        excess = breach.excess
        usage = units.spell_amount(excess.resource, excess.usage)
        limit = units.spell_amount(excess.resource, excess.limit)
        return failed(
            f"{excess.owner} held {usage} {excess.resource} of flavor {excess.flavor}, over its limit of "
            f"{limit}, when {breach.reservation.job} was admitted beside {breach.others} others",
            *_evidence(data, breach),
        )
    if not reservations.count:
        return not_checkable("no quota was reserved")
    return passed(
        "every reservation stayed within quota" + (", as far as the run's own share shows" if data.others else "")
    )
