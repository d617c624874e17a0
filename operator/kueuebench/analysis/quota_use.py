"""What a step held, borrowed and lent of each quota over time, and how long reclaiming took."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kueuebench.analysis.coverage import Coverage
from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.lending import Lending, Market, offered
from kueuebench.analysis.parts import MAX_QUEUES
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import ENDINGS, JobTimes
from kueuebench.api.log import Event, Usage
from kueuebench.api.queues import Quota
from kueuebench.api.quota import Ledger

Key = tuple[str, str, str]
"""ClusterQueue, flavor and resource."""


@dataclass(slots=True)
class Account:
    """One quota of one queue. Its sums are amounts times microseconds."""

    quota: Quota
    reach: int
    """The most that the queue could hold, with all that it may borrow."""
    lending: Lending | None = None
    market: Market | None = None
    amount: int = 0
    since: int = 0
    taken_before: float = 0
    peak: int = 0
    used: int = 0
    borrowed: int = 0
    lent: float = 0
    lost: int = 0
    """The part of `used` that a preemption ended."""

    @property
    def borrowing(self) -> int:
        return max(0, self.amount - self.quota.nominal)

    def advance(self, at: int) -> None:
        if at > self.since:
            self.peak = max(self.peak, self.amount)
            self.used += self.amount * (at - self.since)
            self.borrowed += self.borrowing * (at - self.since)
            self.since = at
        if self.lending and self.market:
            self.lending.advance(at)
            self.lent += offered(self.quota, self.amount) * (self.market.taken_over_time - self.taken_before)
            self.taken_before = self.market.taken_over_time

    def add(self, amount: int, at: int) -> None:
        self.advance(at)
        if self.lending is None or self.market is None:
            self.amount += amount
            return
        borrowing, idle = self.borrowing, offered(self.quota, self.amount)
        self.amount += amount
        self.lending.change(self.market, self.borrowing - borrowing, offered(self.quota, self.amount) - idle)


@dataclass(slots=True)
class _Hold:
    queue: str
    job_class: str
    usage: Usage
    since: int
    is_preempted: bool = False


class QuotaUse(Reducer):
    """Its span is the step's window, or else from its first send to the last ending of a Job that is not background.

    Which ending is the last shows only in the end, so changes are booked once an ending has followed them.
    """

    kinds = ("submitted", "quota_reserved", "quota_reclaimed", "quota_released", "preempted", *ENDINGS)

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        step = context.step
        self.accounts = self._open_accounts()
        """Those that the step's Jobs could draw on."""
        self.by_class: Counter[tuple[str, str]] = Counter()
        """Amounts times microseconds, by class and resource."""
        self.times_to_reclaim: dict[str, Distribution] = defaultdict(Distribution)
        """By ClusterQueue."""
        self.span = 0
        self._unmeasured = step.unmeasured
        self._start = context.end - step.window_milliseconds * 1000 if step.window_milliseconds else None
        self._unbooked: list[Event] = []
        self._holds: dict[str | None, _Hold] = {}
        self._preemptors: set[str] = set()
        self._full_until: dict[str, int] = {}
        """When each queue last stopped filling its own quota. Till then a Job waits for its own team."""
        self._reclaimers: dict[str | None, int | None] = {}
        """For each preemptor of a borrower: since when its queue had room of its own, or None if it borrowed too."""

    @classmethod
    def made_for(cls, context: StepContext) -> "QuotaUse":
        return ObservedQuotaUse(context, context.coverage) if context.coverage else cls(context)

    def _usable_quotas(self) -> Iterator[tuple[str, Quota]]:
        step, queues = self.context.step, self.context.queues
        for batch in (batch for batch in step.batches if batch.queue):
            name, shape = queues.local_queues[batch.queue or ""], step.shapes[batch.job_class]
            for quota in queues.cluster_queues[name].quotas:
                if quota.resource in shape.charge and quota.flavor not in shape.unusable_flavors:
                    yield name, quota

    def _open_accounts(self) -> dict[Key, Account]:
        queues = self.context.queues
        accounts: dict[Key, Account] = {}
        idle = Ledger(queues)
        for name, quota in self._usable_quotas():
            key = (name, quota.flavor, quota.resource)
            accounts[key] = Account(quota, idle.available(*key))
        if len({name for name, _, _ in accounts}) > MAX_QUEUES:
            return accounts
        trees: dict[Key, Lending] = {}
        for (name, flavor, resource), account in accounts.items():
            cohort = queues.cluster_queues[name].cohort
            if cohort:
                tree = (queues.pool(name), flavor, resource)
                if tree not in trees:
                    trees[tree] = Lending(queues, queues.sharing_with({name}), flavor, resource)
                account.lending, account.market = trees[tree], trees[tree].markets[cohort]
        return accounts

    def has_borrowed(self, queue: str) -> bool:
        return any(each.peak > each.quota.nominal for (name, _, _), each in self.accounts.items() if name == queue)

    def take(self, event: Event, job: JobTimes | None) -> None:
        if job is None:
            return
        if event.event == "submitted":
            self._start = self._start or event.observed_at
        elif event.event not in ENDINGS:
            self._note_reclaim(event, job)
            self._unbooked.append(event)
        elif job.job_class not in self._unmeasured and job.finished_at == event.observed_at:
            self._book_until(event.observed_at)

    def _note_reclaim(self, event: Event, job: JobTimes) -> None:
        preemptor = self.context.job(event.preemptor) if event.preemptor else None
        if preemptor and preemptor.cluster_queue != job.cluster_queue and not preemptor.preempted:
            self._preemptors.add(preemptor.name)

    def _book_until(self, at: int) -> None:
        self.span = max(self.span, at - (self._start or at))
        later = []
        for event in self._unbooked:
            if event.observed_at <= at:
                self._book(event)
            else:
                later.append(event)
        self._unbooked = later

    def _book(self, event: Event) -> None:
        """Its times count from the start of the span, and stay within it."""
        at = min(self.span, max(0, event.observed_at - (self._start or event.observed_at)))
        if event.event == "preempted":
            if event.job in self._holds:
                self._holds[event.job].is_preempted = True
            return
        if event.event == "quota_released" and self._is_full(event):
            self._full_until[event.cluster_queue or ""] = event.observed_at
        before = self._release(event.job, at)
        if event.event == "quota_released" or (event.event == "quota_reclaimed" and before is None):
            return
        hold = self._holds[event.job] = _Hold(event.cluster_queue or "", event.job_class or "", event.usage or (), at)
        is_within_own = True
        for flavor, resource, amount in hold.usage:
            account = self.accounts.get((hold.queue, flavor, resource))
            if account:
                account.add(amount, at)
                is_within_own = is_within_own and not account.borrowing
        if event.job in self._preemptors:
            self._reclaimers.setdefault(event.job, self._full_until.get(hold.queue, 0) if is_within_own else None)

    def _is_full(self, event: Event) -> bool:
        """Whether the queue's own quota has no room for one more Job of this one's size."""
        for flavor, resource, amount in event.usage or ():
            account = self.accounts.get((event.cluster_queue or "", flavor, resource))
            if account and account.amount + amount > account.quota.nominal:
                return True
        return False

    def _release(self, job: str | None, at: int) -> _Hold | None:
        hold = self._holds.pop(job, None)
        for flavor, resource, amount in hold.usage if hold else ():
            assert hold
            held = amount * (at - hold.since)
            self.by_class[hold.job_class, resource] += held
            account = self.accounts.get((hold.queue, flavor, resource))
            if account:
                account.add(-amount, at)
                account.lost += held if hold.is_preempted else 0
        return hold

    def finish(self) -> None:
        if self.context.step.window_milliseconds or not self.span:
            self._book_until(self.context.end)
        for event in self._unbooked:
            self._book(event)
        for job in list(self._holds):
            self._release(job, self.span)
        for account in self.accounts.values():
            account.advance(self.span)
        self._unbooked.clear()

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job in jobs if self._reclaimers else ():
            since = self._reclaimers.get(job.name)
            if since is not None and job.admitted_at:
                self.times_to_reclaim[job.cluster_queue or ""].extend([job.admitted_at - max(since, job.submitted_at)])


class ObservedQuotaUse(QuotaUse):
    """Its span is the window less the gaps, in which nobody knows what was held."""

    kinds = ("quota_reserved", "quota_reclaimed", "quota_released", "preempted")
    observed_rows = "timed"

    def __init__(self, context: StepContext, coverage: Coverage) -> None:
        super().__init__(context)
        self.span = coverage.seen
        self._start = coverage.start
        self._coverage = coverage

    def _usable_quotas(self) -> Iterator[tuple[str, Quota]]:
        queues = self.context.queues
        for name in queues.behind(self.context.step.local_queues):
            for quota in queues.cluster_queues[name].quotas:
                yield name, quota

    def take(self, event: Event, job: JobTimes | None) -> None:
        if job is None:
            return
        self._note_reclaim(event, job)
        was_full = event.event == "quota_released" and self._is_full(event)
        self._book(event._replace(observed_at=self._coverage.start + self._coverage.seen_until(event.observed_at)))
        if was_full:
            self._full_until[event.cluster_queue or ""] = event.observed_at

    def _book_until(self, at: int) -> None:
        """Each event was booked as it came."""
