"""A scheduler for tests of the clock and the figures: CPUs in one flavor, and preemption within a queue."""

import asyncio

from kueuebench.replay import conclusion, jobs
from kueuebench.replay.policy import Policy
from kueuebench.replay.stepping import Cycle, Stepper
from kueuebench.setups import reading
from tests import replaying


def cpus(job):
    return job.request.charges[0]["cpu"]


class StandIn:
    def __init__(self, policy):
        self.queues = policy.queues.cluster_queues
        self.running = []
        self.offered = 0

    def release(self, job):
        self.running.remove(job)

    def quota(self, name):
        return self.queues[name].nominal("cpu")

    def victims(self, head, own):
        if self.queues[head.request.cluster_queue].within_cluster_queue == "Never":
            return []
        return [job for job in reversed(own) if job.request.priority < head.request.priority]

    async def cycle(self, offers, now):
        self.offered += len(offers)
        cycle = Cycle()
        for name in {job.request.cluster_queue for job in offers}:
            head = min((job for job in offers if job.request.cluster_queue == name), key=lambda job: job.order)
            own = [job for job in self.running if job.request.cluster_queue == name]
            lacking = cpus(head) + sum(map(cpus, own)) - self.quota(name)
            victims = self.victims(head, own)
            if lacking <= 0:
                self.running.append(head)
                cycle.admitted[head] = (("default", "cpu", cpus(head)),)
            elif lacking > sum(map(cpus, victims)):
                cycle.refused[head] = "insufficient quota"
            else:
                while lacking > 0:
                    cycle.preempted.append(victims.pop(0))
                    lacking -= cpus(cycle.preempted[-1])
        return cycle


def policy_of(folder, *objects):
    return Policy.of(reading.read([replaying.write_setup(folder / "setup.yaml", *objects)]))


def replayed(trace, policy, name="one", scheduler=None, on_instant=lambda stepper: None, requeue_delay=0, base=None):
    """A KeyboardInterrupt from `on_instant` cuts it short."""
    made, notes = jobs.prepare(trace, policy, base)
    stepper = Stepper(made, policy, trace.begins_at, requeue_delay)

    async def run():
        try:
            await stepper.run(scheduler or StandIn(policy), lambda: on_instant(stepper))
        except KeyboardInterrupt:
            return

    asyncio.run(run())
    return conclusion.Replayed(name, policy, stepper, notes)


def starts(arm):
    """Of each job's attempts, in seconds."""
    return {job.source.id: [attempt.started_at / 1e6 for attempt in job.attempts] for job in arm.jobs}
