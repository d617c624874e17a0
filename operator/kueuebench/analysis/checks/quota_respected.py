"""No reservation takes a queue or cohort past its limit, in any flavor or resource."""

from collections import Counter
from typing import NamedTuple

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api import units
from kueuebench.api.answers import MAX_EVIDENCE
from kueuebench.api.log import Event, Usage
from kueuebench.api.quota import Excess, Ledger


class _Breach(NamedTuple):
    """A reservation that broke a limit."""

    reservation: Event
    excess: Excess
    holders: list[str | None]
    """The Jobs that counted against that limit, the latest last."""


class Reservations(Reducer):
    """Holds each reservation against the quota, up to the first that breaks it or cannot be judged.

    Within one cycle Kueue lends out what an evicted Workload has yet to release. So that counts against the limits of
    its own queue, and not against those of the cohorts.
    """

    kinds = ("quota_reserved", "quota_reclaimed", "evicted", "quota_released")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.count = 0
        self.breach: _Breach | None = None
        self.met_unknown_queue = False
        self._held: dict[str | None, tuple[str, Usage]] = {}
        """Each holder's ClusterQueue and usage, the latest last."""
        self._evicted: set[str | None] = set()
        self._staying = Ledger(context.queues)
        self._leaving: Counter[tuple[str, str, str]] = Counter()
        """What the evicted still hold, by ClusterQueue, flavor and resource."""

    @classmethod
    def made_for(cls, context: StepContext) -> "Reservations":
        return _ObservedReservations(context) if context.coverage else cls(context)

    def _book(self, job: str | None, sign: int) -> None:
        queue, usage = self._held[job]
        if job in self._evicted:
            for flavor, resource, amount in usage:
                self._leaving[queue, flavor, resource] += sign * amount
        else:
            self._staying.add(queue, usage, sign)

    def _release(self, job: str | None) -> None:
        if job in self._held:
            self._book(job, -1)
            del self._held[job]

    def _hold(self, event: Event) -> None:
        self._held[event.job] = (event.cluster_queue or "", event.usage or ())
        self._book(event.job, +1)

    def _find_breach(self, event: Event) -> _Breach | None:
        queue, usage = self._held[event.job]
        broken = list(self._staying.excesses(queue, usage, cohorts=True))
        if not broken and not self._evicted:
            return None
        for flavor, resource, _ in usage:
            own = self._staying.excess_with(queue, flavor, resource, self._leaving[queue, flavor, resource])
            if own:
                return _Breach(event, own, list(self._held))
        if broken:
            return _Breach(event, broken[0], [job for job in self._held if job not in self._evicted])
        return None

    def take(self, event: Event, job: JobTimes | None) -> None:
        if self.breach or self.met_unknown_queue:
            return
        match event.event:
            case "quota_reserved" if event.cluster_queue not in self.context.queues.cluster_queues:
                self.met_unknown_queue = True
            case "quota_reserved":
                self.count += 1
                self._release(event.job)
                self._evicted.discard(event.job)
                self._hold(event)
                self.breach = self._find_breach(event)
            case "quota_released":
                self._release(event.job)
                self._evicted.discard(event.job)
            case "quota_reclaimed" if event.job in self._held:
                self._release(event.job)
                self._hold(event)
            case "evicted" if event.job in self._held:
                self._book(event.job, -1)
                self._evicted.add(event.job)
                self._book(event.job, +1)

    def finish(self) -> None:
        self._held.clear()


class _ObservedReservations(Reservations):
    """What was held at the start may be over a quota that has been lowered since, which is no fault of Kueue's."""

    def take(self, event: Event, job: JobTimes | None) -> None:
        assert self.context.coverage
        if event.cluster_queue in self.context.queues.cluster_queues:
            super().take(event, job)
            self.count -= event.event == "quota_reserved" and self.context.coverage.is_late(event.observed_at)

    def _find_breach(self, event: Event) -> _Breach | None:
        assert self.context.coverage
        breach = super()._find_breach(event)
        if breach is None or self.context.coverage.is_late(event.observed_at):
            return None
        return breach if self._has_added_to(breach.excess, event) else None

    def _has_added_to(self, excess: Excess, event: Event) -> bool:
        """It has not to a cohort's, if it stays within what its queue does not lend."""
        queue, usage = self._held[event.job]
        if not any(amount for *key, amount in usage if key == [excess.flavor, excess.resource]):
            return False
        self._book(event.job, -1)
        before = list(self._staying.excesses(queue, usage, cohorts=True))
        self._book(event.job, +1)
        return excess not in before


def _evidence(data: StepData, breach: _Breach) -> list[Event]:
    """The event by which each of the latest holders held its quota."""
    latest = breach.holders[::-1][:MAX_EVIDENCE]
    found: dict[str | None, Event] = {}
    for event in data.events():
        if event.event in ("quota_reserved", "quota_reclaimed") and event.job in latest:
            found[event.job] = event
            if event == breach.reservation:
                break
    return [found[job] for job in latest]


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
        usage = units.format_quantity(excess.resource, excess.usage)
        limit = units.format_quantity(excess.resource, excess.limit)
        return failed(
            f"{excess.owner} held {usage} {excess.resource} of flavor {excess.flavor}, over its limit of "
            f"{limit}, when {breach.reservation.job} was admitted beside {len(breach.holders) - 1} others",
            *_evidence(data, breach),
        )
    if not reservations.count:
        return not_checkable("no quota was reserved")
    if data.coverage and data.unseen_use:
        return not_checkable(f"the observed Workloads stayed within quota, but {data.unseen_use}")
    return passed(
        "every reservation stayed within quota" + (", as far as the run's own share shows" if data.others else "")
    )
