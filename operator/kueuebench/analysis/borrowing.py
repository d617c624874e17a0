"""Which queues and cohorts may have been borrowing, as Kueue saw it.

The log has Kueue's writes, not the snapshots that it decided on. In a snapshot, an admission can count before it is
written, and a finished Workload after its end. So here every holder stays for SLACK after its release, and whoever
asks waits SLACK for the admissions that are still being written. What then never borrowed, did not.
"""

from collections import deque

from kueuebench.api.log import SECOND, Event, Usage
from kueuebench.api.queues import Queues
from kueuebench.api.quota import Ledger

SLACK = 2 * SECOND

_Loan = tuple[str, str, str]
"""The borrower as the ledger names it, the flavor and the resource."""


class Borrowing:
    """Takes the events of quota in the log's order."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._ledger = Ledger(queues)
        self._held: dict[str | None, tuple[str, Usage]] = {}
        self._leaving: deque[tuple[int, str, Usage]] = deque()
        self._open: set[_Loan] = set()
        self._ended_at: dict[_Loan, int] = {}

    def take(self, event: Event) -> None:
        while self._leaving and self._leaving[0][0] <= event.observed_at:
            self._give_back(*self._leaving.popleft())
        if event.job in self._held:
            self._leaving.append((event.observed_at + SLACK, *self._held.pop(event.job)))
        queue = event.cluster_queue or ""
        if event.event != "quota_released" and event.usage and queue in self._queues.cluster_queues:
            self._held[event.job] = (queue, event.usage)
            self._ledger.add(queue, event.usage)
            self._open.update(self._ledger.borrowers(queue, event.usage))

    def _give_back(self, at: int, queue: str, usage: Usage) -> None:
        before = set(self._ledger.borrowers(queue, usage))
        self._ledger.add(queue, usage, -1)
        for loan in before.difference(self._ledger.borrowers(queue, usage)):
            self._open.discard(loan)
            self._ended_at[loan] = at

    def _borrowed(self, borrower: str, since: int) -> set[tuple[str, str]]:
        loans = self._open | {loan for loan, at in self._ended_at.items() if at >= since}
        return {(flavor, resource) for owner, flavor, resource in loans if owner == borrower}

    def within_quota(self, victim: str, preemptor: str, since: int, resources: set[str] | None) -> str | None:
        """What shields the `victim` queue from the `preemptor` queue, by having borrowed nothing since then.

        That is the queue itself, or a cohort above it that the preemptor is not in.
        """
        quotas = self._queues.cluster_queues[preemptor].quotas
        contested = {
            (quota.flavor, quota.resource) for quota in quotas if resources is None or quota.resource in resources
        }
        if not self._borrowed(f"ClusterQueue {victim}", since) & contested:
            return f"ClusterQueue {victim}"
        shared = self._queues.ancestors(preemptor)
        for cohort in self._queues.ancestors(victim):
            if cohort not in shared and not self._borrowed(f"cohort {cohort}", since):
                return f"cohort {cohort}"
        return None
