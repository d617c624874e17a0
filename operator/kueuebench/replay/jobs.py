"""A trace's jobs as one set-up is asked to run them, and what becomes of each."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import orjson

from kueuebench.api.charging import Charging
from kueuebench.api.errors import UserError
from kueuebench.api.log import Usage
from kueuebench.api.queues import ClusterQueue
from kueuebench.replay.policy import Policy
from kueuebench.report.text import counted
from kueuebench.traces.trace import Trace, TraceJob, TracePods

Outcome = Literal["Finished", "NeverStarted", "NeverResumed", "Running", "Waiting", "NotSubmitted"]
"""The last three are of a replay that was cut short."""


@dataclass(frozen=True, eq=False)
class Request:
    """All that Kueue judges a job by, except its age. Jobs that ask for the same share one of these."""

    queue: str
    cluster_queue: str
    priority: int
    pod_sets: tuple[TracePods, ...]
    charges: list[dict[str, int]]
    """The least that each pod set takes of a quota. A LimitRange's defaults may add to it."""
    is_strict: bool
    tries: int
    """How often Kueue may refuse it before it has tried every flavor."""
    last_flavor: str | None
    """Where there is one search of flavors, a refusal that names this one has reached its end."""


@dataclass(slots=True)
class Attempt:
    started_at: int
    usage: Usage
    ended_at: int | None = None
    was_preempted: bool = False


@dataclass(slots=True, eq=False)
class Job:
    index: int
    """Its place among jobs of one priority: that of its arrival, or the one that the real Kueue gave it."""
    source: TraceJob
    request: Request
    attempts: list[Attempt] = field(default_factory=list)
    outcome: Outcome = "NotSubmitted"
    refusal: str | None = None
    """Why it is still waiting when all else has ended."""

    @property
    def order(self) -> tuple[int, int]:
        """Its place in a ClusterQueue."""
        return -self.request.priority, self.index

    @property
    def admitted_at(self) -> int | None:
        return self.attempts[0].started_at if self.attempts else None

    @property
    def finished_at(self) -> int | None:
        return self.attempts[-1].ended_at if self.outcome == "Finished" else None

    @property
    def wait(self) -> int | None:
        """Until its first start."""
        return self.attempts[0].started_at - self.source.submitted_at if self.attempts else None

    @property
    def preemptions(self) -> int:
        return sum(attempt.was_preempted for attempt in self.attempts)


def _pod_charge(policy: Policy, requests: dict[str, int]) -> dict[str, int]:
    charging = Charging.read(policy.resource_rules, requests)
    return charging.of_pod(requests) if charging else requests


def _charge(policy: Policy, pod_set: TracePods) -> dict[str, int]:
    of_pod = _pod_charge(policy, dict(pod_set.requests))
    return {resource: amount * pod_set.pods for resource, amount in of_pod.items()} | {"pods": pod_set.pods}


def _tries(policy: Policy, name: str, pod_sets: int) -> int:
    """Where a search can stop at a flavor that then fails, Kueue goes on from there in its next cycle."""
    queue = policy.queues.cluster_queues[name]
    may_stop_early = queue.topology_aware or name in policy.stopping_at_preemption or pod_sets > 1
    return max((len(group.flavors) for group in queue.groups), default=1) if may_stop_early else 1


def _last_flavor(queue: ClusterQueue, pod_sets: int) -> str | None:
    choices = [group.flavors for group in queue.groups if len(group.flavors) > 1]
    return choices[0][-1] if len(choices) == pod_sets == 1 else None


def _uncovered(policy: Policy, job: TraceJob) -> set[str]:
    queue = policy.queues.cluster_queue_of(job.queue)
    asked = {resource for pod_set in job.pod_sets for resource, _ in pod_set.requests}
    return {resource for resource in asked if not all(map(queue.covers, _pod_charge(policy, {resource: 1})))}


def _for_kubernetes(pod_set: TracePods, left_out: set[str]) -> TracePods:
    """A job from another scheduler has no tolerations, and in Kubernetes would have those of its devices."""
    requests = tuple(request for request in pod_set.requests if request[0] not in left_out)
    tolerations = [{"key": resource, "operator": "Exists"} for resource, _ in requests if "/" in resource]
    return TracePods(pod_set.pods, requests, orjson.dumps({"tolerations": tolerations}).decode() if tolerations else "")


class Requests:
    """Makes each distinct request once, and counts what it had to assume."""

    def __init__(self, policy: Policy, base: Policy, *, is_from_kueue: bool) -> None:
        self._policy = policy
        self._base = base
        self._is_from_kueue = is_from_kueue
        self._by_source: dict[object, tuple[Request, list[str]]] = {}
        self._distinct: dict[object, Request] = {}
        self._assumed: Counter[str] = Counter()

    @property
    def notes(self) -> list[str]:
        return [f"{what} ({counted(jobs, 'job')})." for what, jobs in self._assumed.items()]

    def of(self, job: TraceJob) -> Request:
        key = job.queue, job.priority, job.priority_class, job.pod_sets
        if key not in self._by_source:
            assumed: list[str] = []
            self._by_source[key] = self._make(job, assumed), assumed
        request, assumed = self._by_source[key]
        self._assumed.update(assumed)
        return request

    def _make(self, job: TraceJob, assumed: list[str]) -> Request:
        policy = self._policy
        name = policy.queues.local_queues.get(job.queue)
        if name is None:
            raise UserError(
                f"job {job.id} goes to LocalQueue {job.queue}, which only other arms have; "
                "add it here too, pointing at the ClusterQueue that such jobs use"
            )
        queue = policy.queues.cluster_queues.get(name)
        if queue is None:
            raise UserError(f"LocalQueue {job.queue} points at ClusterQueue {name}, which is missing; add it")
        pod_sets = job.pod_sets if self._is_from_kueue else self._covered(job, name, assumed)
        priority = self._priority(job, assumed)
        key = job.queue, priority, pod_sets
        if key not in self._distinct:
            self._distinct[key] = Request(
                queue=job.queue,
                cluster_queue=name,
                priority=priority,
                pod_sets=pod_sets,
                charges=[_charge(policy, pod_set) for pod_set in pod_sets],
                is_strict=queue.strategy == "StrictFIFO",
                tries=_tries(policy, name, len(pod_sets)),
                last_flavor=_last_flavor(queue, len(pod_sets)),
            )
        return self._distinct[key]

    def _covered(self, job: TraceJob, name: str, assumed: list[str]) -> tuple[TracePods, ...]:
        """Kueue never admits a request that the queue has no quota for, and a trace lists all that a job used.

        What the base arm has quota for stays, or an arm would win by taking that quota away.
        """
        queue = self._policy.queues.cluster_queues[name]
        left_out = _uncovered(self._policy, job) & _uncovered(self._base, job)
        pod_sets = tuple(_for_kubernetes(pod_set, left_out) for pod_set in job.pod_sets)
        assumed += [f"ClusterQueue {name} has no quota for {each}, so that is left out" for each in sorted(left_out)]
        if not queue.covers("pods") and not any(pod_set.requests for pod_set in pod_sets):
            assumed.append(f"Some jobs ask for nothing that ClusterQueue {name} has quota for, and so never wait")
        return pod_sets

    def _priority(self, job: TraceJob, assumed: list[str]) -> int:
        name = job.priority_class
        if name is None or name in self._policy.priorities:
            return self._policy.priorities.get(name or "", job.priority)
        if not self._is_from_kueue:
            known = ", ".join(sorted(self._policy.priorities)) or "none"
            raise UserError(
                f"the set-up has no priority class {name[:80]} (it has {known}); "
                "add it, or give those jobs another with --map-priority VALUE=CLASS_OR_NUMBER"
            )
        assumed.append(f"The set-up has no priority class {name}, so the recorded priority is used")
        return job.priority


def prepare(trace: Trace, policy: Policy, base: Policy | None = None) -> tuple[list[Job], list[str]]:
    """The jobs, and notes on what was assumed. `base` is the arm that this one is compared with."""
    requests = Requests(policy, base or policy, is_from_kueue=trace.is_from_kueue)
    ordered = sorted(trace.jobs, key=lambda job: job.kueue_order or (job.submitted_at, ""))
    jobs = [Job(index, source, requests.of(source)) for index, source in enumerate(ordered)]
    return jobs, requests.notes
