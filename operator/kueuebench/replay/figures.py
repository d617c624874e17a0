"""From the jobs of each arm to its figures, and to who wins and who loses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from kueuebench.analysis.stats import nearest_rank, rank
from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.queues import Queues
from kueuebench.replay.jobs import Job
from kueuebench.replay.results import Change, Comparison, Group, QuotaUse, Slowdown, Spread, Verdict, Waits

SHORTEST_RUN = 10 * SECOND
"""Bounds the slowdown, which very short jobs would otherwise rule."""
NOTICEABLE = 0.05
"""A group wins or loses if its mean delay changes by this part, and by a second or more."""
BURST = 0.1
"""Jobs that arrive within this part of the time that they take came in a burst."""
_HOUR = 3600 * SECOND
_GroupKey = tuple[str, str]


@dataclass(frozen=True)
class Window:
    """Utilisation is over the same time in every arm: while jobs arrive, and not while the last ones drain."""

    start: int
    end: int

    @classmethod
    def of(cls, begins_at: int, base: list[Job]) -> "Window":
        """Of jobs that came in a burst, it is the time that the base arm takes to finish them."""
        last_arrival = max(job.source.submitted_at for job in base)
        last_end = max((attempt.ended_at or begins_at for job in base for attempt in job.attempts), default=begins_at)
        is_burst = last_arrival - begins_at < BURST * (last_end - begins_at)
        return cls(begins_at, last_end if is_burst else max(begins_at, last_arrival))

    def held(self, jobs: Iterable[Job], *, is_net: bool = False) -> dict[str, float]:
        """The mean amount of each resource."""
        total: Counter[str] = Counter()
        for attempt in (attempt for job in jobs for attempt in job.attempts):
            if not (is_net and attempt.was_preempted):
                end = self.end if attempt.ended_at is None else min(self.end, attempt.ended_at)
                for _, resource, amount in attempt.usage:
                    total[resource] += amount * max(0, end - attempt.started_at)
        length = self.end - self.start
        return {resource: amount / length for resource, amount in sorted(total.items())} if length else {}


def unit_of(resource: str) -> tuple[int, str]:
    """How many of Kueue's integers make one, and its name."""
    if resource in ("memory", "ephemeral-storage"):
        return 2**30, "GiB"
    return (1000, "core") if resource == "cpu" else (1, resource.rpartition("/")[2])


def grouped(jobs: list[Job]) -> dict[_GroupKey, list[Job]]:
    """By the trace's name for a priority, which is the same in every arm. The highest comes first."""
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.request.queue, job.order)):
        groups[job.request.queue, job.source.priority_class or str(job.source.priority)].append(job)
    return dict(groups)


def _waits(microseconds: Iterable[int | None]) -> Waits | None:
    ordered = sorted(wait for wait in microseconds if wait is not None)
    if not ordered:
        return None
    p50, p95, p99, most = (nearest_rank(ordered, percent) / SECOND for percent in (50, 95, 99, 100))
    mean = round(fmean(ordered) / SECOND, 6)
    return Waits(
        jobs=len(ordered), mean_seconds=mean, p50_seconds=p50, p95_seconds=p95, p99_seconds=p99, max_seconds=most
    )


def _slowdown(jobs: list[Job]) -> Slowdown | None:
    ordered = sorted(
        max(1, (job.finished_at - job.source.submitted_at) / max(job.source.run_time, SHORTEST_RUN))
        for job in jobs
        if job.finished_at is not None
    )
    if not ordered:
        return None
    return Slowdown(mean=round(fmean(ordered), 4), p95=round(ordered[rank(len(ordered), 95) - 1], 4))


def _lost_hours(jobs: list[Job]) -> dict[str, float]:
    lost: Counter[str] = Counter()
    for attempt in (attempt for job in jobs for attempt in job.attempts):
        if attempt.was_preempted and attempt.ended_at is not None:
            for _, resource, amount in attempt.usage:
                lost[resource] += amount * (attempt.ended_at - attempt.started_at)
    return {resource: round(total / unit_of(resource)[0] / _HOUR, 6) for resource, total in sorted(lost.items())}


def reachable_quota(queues: Queues, jobs: list[Job]) -> Counter[str]:
    """Of the jobs' ClusterQueues, and of all that shares a cohort with them."""
    names = queues.sharing_with({job.request.cluster_queue for job in jobs})
    cohorts = [queues.cohorts[line[0]] for line in queues.lineages(names) if line[0] in queues.cohorts]
    total: Counter[str] = Counter()
    for quotas in [*(queues.cluster_queues[name].quotas for name in names), *(each.quotas for each in cohorts)]:
        for quota in quotas:
            total[quota.resource] += quota.nominal
    return total


def group(key: _GroupKey | None, jobs: list[Job], window: Window, quota: Counter[str]) -> Group:
    submitted = [job for job in jobs if job.outcome != "NotSubmitted"]
    measured = [job for job in submitted if job.source.at_start is None]
    in_both = [job for job in measured if job.wait is not None and job.source.real_wait is not None]
    outcomes = Counter(job.outcome for job in submitted)
    return Group(
        queue=key[0] if key else None,
        priority=key[1] if key else None,
        jobs=len(submitted),
        carried_over=len(submitted) - len(measured),
        never_started=outcomes["NeverStarted"],
        never_resumed=outcomes["NeverResumed"],
        still_waiting=sum(job.outcome == "Waiting" and not job.attempts for job in submitted),
        wait=_waits(job.wait for job in measured),
        slowdown=_slowdown(measured),
        preemptions=sum(job.preemptions for job in submitted),
        lost_work_hours=_lost_hours(submitted),
        utilisation={name: round(held / quota[name], 6) for name, held in window.held(jobs).items() if quota[name]},
        real_wait=_waits(job.source.real_wait for job in in_both),
        replayed_wait=_waits(job.wait for job in in_both),
    )


def quota_use(queues: Queues, jobs: list[Job], window: Window) -> list[QuotaUse]:
    by_queue = defaultdict(list)
    for job in jobs:
        by_queue[job.request.cluster_queue].append(job)
    found = []
    for name, own in sorted(by_queue.items()):
        net = window.held(own, is_net=True)
        for resource, held in window.held(own).items():
            nominal = queues.cluster_queues[name].nominal(resource)
            use = QuotaUse(cluster_queue=name, resource=resource, nominal=units.format_quantity(resource, nominal))
            if nominal:
                use.utilisation = round(held / nominal, 6)
                use.net_utilisation = round(net.get(resource, 0) / nominal, 6)
            found.append(use)
    return found


def spread(passes: Sequence[list[Job]]) -> Spread:
    starts = [[tuple(attempt.started_at for attempt in job.attempts) for job in jobs] for jobs in passes]
    waits = [_waits(job.wait for job in jobs if job.source.at_start is None) for jobs in passes]
    means = [each.mean_seconds for each in waits if each]
    return Spread(
        passes=len(passes),
        differing_jobs=sum(len(set(of_job)) > 1 for of_job in zip(*starts, strict=True)),
        least_mean_wait_seconds=min(means, default=None),
        most_mean_wait_seconds=max(means, default=None),
    )


def _delay(job: Job) -> int | None:
    return None if job.finished_at is None else job.finished_at - job.source.submitted_at - job.source.run_time


def _verdict(unfinished: int, before: float, after: float) -> Verdict:
    changes = [unfinished, after - before if abs(after - before) >= max(1, NOTICEABLE * before) else 0]
    if max(changes) > 0:
        return "Mixed" if min(changes) < 0 else "Loses"
    return "Wins" if min(changes) < 0 else "Same"


def _change(key: _GroupKey | None, jobs: list[Job], base: list[Job]) -> Change:
    pairs = [(_delay(base[job.index]), _delay(job)) for job in jobs if job.source.at_start is None]
    both = [(before, after) for before, after in pairs if before is not None and after is not None]
    unfinished = sum((job.finished_at is None) - (base[job.index].finished_at is None) for job in jobs)
    base_delay = round(fmean(before for before, _ in both) / SECOND, 6) if both else None
    delay = round(fmean(after for _, after in both) / SECOND, 6) if both else None
    return Change(
        queue=key[0] if key else None,
        priority=key[1] if key else None,
        verdict=_verdict(unfinished, base_delay or 0, delay or 0),
        sooner=sum(after < before for before, after in both),
        later=sum(after > before for before, after in both),
        unfinished=unfinished,
        base_delay_seconds=base_delay,
        delay_seconds=delay,
    )


def compare(name: str, jobs: list[Job], base_name: str, base: list[Job]) -> Comparison:
    groups = [_change(key, own, base) for key, own in grouped(jobs).items()]
    return Comparison(arm=name, base=base_name, total=_change(None, jobs, base), groups=groups)
