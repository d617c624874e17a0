"""The virtual clock. It jumps to the next arrival or finish, and stands still while Kueue decides."""

import heapq
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from kueuebench.api.log import Usage
from kueuebench.replay.backlog import Backlog
from kueuebench.replay.chances import Chances
from kueuebench.replay.jobs import Attempt, Job
from kueuebench.replay.policy import Policy

AUDIT_EVERY = 50
"""At every so many instants, Kueue is shown jobs that the arithmetic has ruled out."""
LOOP = 4
"""A job that is preempted so often at one instant waits for the next. Kueue would go round for ever."""
EXPLAINED = 50
"""Of how many distinct requests of a ClusterQueue Kueue is asked why they never start."""


@dataclass
class Cycle:
    """What Kueue decided in one scheduling cycle."""

    admitted: dict[Job, Usage] = field(default_factory=dict)
    preempted: list[Job] = field(default_factory=list)
    refused: dict[Job, str] = field(default_factory=dict)
    """With its message. One that it means to try again at once is not among them."""
    may_vary: bool = False
    """Whether the wall clock could have had a say in it."""


class Scheduler(Protocol):
    async def cycle(self, offers: list[Job], now: int) -> Cycle:
        """Runs one cycle with just these jobs pending."""

    def release(self, job: Job) -> None:
        """The job holds no quota from the next cycle on."""


@dataclass
class Tally:
    cycles: int = 0
    finished: int = 0
    audited: int = 0
    surprises: int = 0
    """Audits in which Kueue admitted or preempted."""
    loops: int = 0
    may_vary: bool = False
    """Whether another pass could give other starts."""


class Stepper:
    """Writes what happens into the jobs, so they are whole whenever it is interrupted."""

    def __init__(self, jobs: list[Job], policy: Policy, begins_at: int | None, requeue_delay: int = 0) -> None:
        """`requeue_delay` is how long parked jobs stay parked after quota is freed, in microseconds."""
        self.jobs = jobs
        self._queues = policy.queues
        self._requeue_delay = requeue_delay
        self._timers: dict[str, int] = {}
        """When each pool's parked jobs come back."""
        self.tally = Tally()
        arriving = sorted(jobs, key=lambda job: job.source.submitted_at)
        self.begins_at = arriving[0].source.submitted_at if begins_at is None else begins_at
        self.now = self.begins_at
        self.is_complete = False
        self._chances = Chances(policy)
        self.backlog = Backlog(policy.queues, self._chances)
        self._arrivals = deque(job for job in arriving if job.source.at_start != "Running")
        self._ends: list[tuple[int, int, int]] = []
        """A heap of the time, the job's index and the attempt's."""
        self._preempted_now: Counter[Job] = Counter()
        self._looping: list[Job] = []
        self._on_progress: Callable[[], None] = lambda: None
        is_nested = any(cohort.parent for cohort in policy.queues.cohorts.values())
        self._breaks_ties_at_random = policy.has_fair_sharing and is_nested
        """Of cohorts with equal shares, Kueue preempts in whichever it comes upon."""
        self._patience = 1 + max(job.request.tries for job in jobs)
        """So many cycles in a row can change nothing, while Kueue goes through the flavors."""

    async def run(self, scheduler: Scheduler, on_progress: Callable[[], None] = lambda: None) -> None:
        self._on_progress = on_progress
        # What was running when the record began gets its quota back before anything else asks.
        for job in self.jobs:
            if job.source.at_start == "Running":
                self._enqueue(job)
        await self._settle(scheduler)
        instants = 0
        while True:
            self._apply_instant(scheduler)
            await self._settle(scheduler)
            instants += 1
            if instants % AUDIT_EVERY == 0:
                await self._audit(scheduler, instants // AUDIT_EVERY)
            on_progress()
            if self._next_instant() is None:
                await self._explain_leftovers(scheduler)
            following = self._next_instant()
            if following is None:
                break
            self.now = following
        self._conclude()

    def _next_instant(self) -> int | None:
        while self._ends and self.jobs[self._ends[0][1]].attempts[self._ends[0][2]].was_preempted:
            heapq.heappop(self._ends)
        times = [self._ends[0][0]] if self._ends else []
        if self._arrivals:
            times.append(self._arrivals[0].source.submitted_at)
        return min([*times, *self._timers.values()], default=None)

    def _apply_instant(self, scheduler: Scheduler) -> None:
        """Kueue sees all of an instant's finishes and arrivals before it decides anything."""
        for pool in [pool for pool, at in self._timers.items() if at <= self.now]:
            del self._timers[pool]
            self.backlog.unpark(pool)
        before = self.tally.finished, len(self._arrivals)
        while self._ends and self._ends[0][0] <= self.now:
            _, index, attempt = heapq.heappop(self._ends)
            job = self.jobs[index]
            if not job.attempts[attempt].was_preempted:
                self._release(scheduler, job)
                job.outcome = "Finished"
                self.tally.finished += 1
        while self._arrivals and self._arrivals[0].source.submitted_at <= self.now:
            self._enqueue(self._arrivals.popleft())
        # A timer alone changes nothing, and a loop would begin again with each.
        if before != (self.tally.finished, len(self._arrivals)):
            while self._looping:
                self._enqueue(self._looping.pop())
            self._preempted_now.clear()

    def _enqueue(self, job: Job) -> None:
        job.outcome = "Waiting"
        self.backlog.add(job)

    def _release(self, scheduler: Scheduler, job: Job) -> None:
        attempt = job.attempts[-1]
        attempt.ended_at = self.now
        self._chances.add(job.request, attempt.usage, -1)
        scheduler.release(job)
        pool = self._queues.pool(job.request.cluster_queue)
        self.backlog.released(pool)
        if self._requeue_delay:
            self._timers.setdefault(pool, self.now + self._requeue_delay)
        elif attempt.was_preempted:
            self.backlog.unpark_when_settled(pool)
        else:
            self.backlog.unpark(pool)

    async def _settle(self, scheduler: Scheduler) -> None:
        idle = 0
        while idle < self._patience and (offers := self.backlog.offers()):
            cycle = await self._ask(scheduler, offers)
            news = [self.backlog.refused(job) for job in cycle.refused]
            self._apply(scheduler, cycle)
            idle = 0 if cycle.admitted or cycle.preempted or any(news) else idle + 1

    async def _ask(self, scheduler: Scheduler, offers: list[Job]) -> Cycle:
        self._on_progress()
        self.tally.cycles += 1
        cycle = await scheduler.cycle(offers, self.now)
        self.tally.may_vary |= cycle.may_vary or (bool(cycle.preempted) and self._breaks_ties_at_random)
        return cycle

    def _apply(self, scheduler: Scheduler, cycle: Cycle) -> None:
        for job, usage in cycle.admitted.items():
            self.backlog.admitted(job)
            self._chances.add(job.request, usage)
            heapq.heappush(self._ends, (self.now + job.source.run_time, job.index, len(job.attempts)))
            job.attempts.append(Attempt(self.now, usage))
            job.outcome = "Running"
        for job in cycle.preempted:
            job.attempts[-1].was_preempted = True
            self._release(scheduler, job)
            self._preempted_now[job] += 1
            if self._preempted_now[job] < LOOP:
                self._enqueue(job)
            else:
                job.outcome = "Waiting"
                self._looping.append(job)
                self.tally.loops += 1

    async def _confirm_refusal(self, scheduler: Scheduler, offers: list[Job]) -> Cycle:
        """For jobs that should not start. If one does, Kueue's decision stands."""
        cycle = await self._ask(scheduler, offers)
        self.tally.audited += len(offers)
        if cycle.admitted or cycle.preempted:
            self.tally.surprises += 1
            self._apply(scheduler, cycle)
            await self._settle(scheduler)
        return cycle

    async def _audit(self, scheduler: Scheduler, number: int) -> None:
        candidates = [heads[number % len(heads)] for heads in self.backlog.next_in_line().values()]
        ruled_out = [job for job in candidates if not self._chances.might_start(job.request)]
        if ruled_out:
            await self._confirm_refusal(scheduler, ruled_out)

    async def _explain_leftovers(self, scheduler: Scheduler) -> None:
        """Nothing runs and nothing is to come, so these never start. Kueue says why."""
        for heads in self.backlog.next_in_line().values():
            for job in heads[:EXPLAINED]:
                for _ in range(self._patience):
                    cycle = await self._confirm_refusal(scheduler, [job])
                    if cycle.admitted:
                        return
                    if job in cycle.refused:
                        job.refusal = cycle.refused[job]
                        break

    def _conclude(self) -> None:
        next_in_line = self.backlog.next_in_line()
        said = {job.request: job.refusal for heads in next_in_line.values() for job in heads}
        for job in self.jobs:
            if job.outcome != "Waiting":
                continue
            job.outcome = "NeverResumed" if job.attempts else "NeverStarted"
            job.refusal = said.get(job.request)
            if job.refusal is None and job.request.is_strict:
                head = next_in_line[job.request.cluster_queue][0]
                job.refusal = f"behind job {head.source.id}, which blocks this StrictFIFO queue for good"
        self.is_complete = True
