"""The Workloads that are in Kueue's queues, and what each refusal means for them."""

import re
from dataclasses import dataclass

from kueuebench.api.names import Json
from kueuebench.replay.jobs import Job, Request
from kueuebench.replay.manifests import Manifests

# Kueue's words for a Workload that it is making room for, or that lost to another head of the same cycle.
_TRIED_AGAIN = re.compile(r"Pending the preemption of|overlapping preemption targets|failed, will retry|no longer fits")
_FLAVOR = re.compile(r'[Ff]lavor "?([-a-z0-9.]*[a-z0-9])')


@dataclass(slots=True, eq=False)
class Offer:
    """One stored Workload."""

    workload: Json
    request: Request
    job: Job | None
    """None for a filler."""
    refusals: int = 0
    doubt: str | None = None
    """The message of a refusal after which Kueue may have put it back at the head, or may have parked it."""

    @property
    def name(self) -> str:
        return str(self.workload["metadata"]["name"])


class Pending:
    """A Workload that Kueue parks comes back by a timer of 1 s, so it is withdrawn as soon as that is known."""

    def __init__(self, manifests: Manifests) -> None:
        self._manifests = manifests
        self._of_job: dict[Job, Offer] = {}
        self._fillers: dict[str, Offer] = {}
        self.by_name: dict[str, Offer] = {}
        self.withdrawn: list[Offer] = []

    @property
    def cluster_queues(self) -> set[str]:
        """Those that have a head in the next cycle."""
        return {offer.request.cluster_queue for offer in self.by_name.values()}

    @property
    def is_exposed_to_timer(self) -> bool:
        """Whether one may be parked while other queues compete, so that its return could change who wins."""
        may_be_parked = any(offer.refusals and not offer.request.is_strict for offer in self._of_job.values())
        return may_be_parked and len(self.cluster_queues) > 1

    def become(self, jobs: list[Job]) -> list[Offer]:
        """Returns the Workloads that are new."""
        for job, offer in list(self._of_job.items()):
            if job not in jobs:
                self._withdraw(offer)
        new = [Offer(self._manifests.of_job(job), job.request, job) for job in jobs if job not in self._of_job]
        doubtful = {
            offer.request.cluster_queue: offer.request
            for offer in self._of_job.values()
            if offer.doubt is not None and not offer.request.is_strict
        }
        for name, filler in list(self._fillers.items()):
            if doubtful.pop(name, None) is None:
                self._withdraw(filler)
        new += [Offer(self._manifests.filler(request), request, None) for request in doubtful.values()]
        for offer in new:
            self.by_name[offer.name] = offer
            if offer.job:
                self._of_job[offer.job] = offer
            else:
                self._fillers[offer.request.cluster_queue] = offer
        return new

    def remove(self, offer: Offer) -> None:
        del self.by_name[offer.name]
        if offer.job:
            del self._of_job[offer.job]
        else:
            del self._fillers[offer.request.cluster_queue]

    def _withdraw(self, offer: Offer) -> None:
        self.remove(offer)
        self.withdrawn.append(offer)

    def passed_over(self, head: Offer) -> dict[Job, str]:
        """Kueue took this head, so it has parked the doubtful ones that go before it."""
        parked = {}
        for job, offer in list(self._of_job.items()):
            is_before = head.job is None or job.order < head.job.order
            if offer.doubt is not None and is_before and offer.request.cluster_queue == head.request.cluster_queue:
                parked[job] = offer.doubt
                self._withdraw(offer)
        return parked

    def refused(self, offer: Offer, message: str) -> dict[Job, str]:
        """Gives its job if the refusal is final."""
        if offer.job is None:
            self._withdraw(offer)
            return {}
        is_tried_again = bool(_TRIED_AGAIN.search(message))
        offer.refusals = 0 if is_tried_again else offer.refusals + 1
        has_flavors_left = offer.refusals < offer.request.tries
        if is_tried_again or (has_flavors_left and offer.request.last_flavor not in _FLAVOR.findall(message)):
            offer.doubt = message
            return {}
        offer.refusals = 0
        offer.doubt = None
        if not offer.request.is_strict:
            self._withdraw(offer)
        return {offer.job: message}
