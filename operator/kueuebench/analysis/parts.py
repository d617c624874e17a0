"""A step's figures for each class and each ClusterQueue, by which a comparison tells who gained and who lost."""

from collections import defaultdict

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.latencies import LATENCIES
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.timeline import JobTimes

MAX_QUEUES = 64
"""A step with more gets no figures by queue. They would swell run.json, and nobody reads so many rows."""


def figures(admission: Distribution, turnaround: Distribution) -> dict[str, int]:
    found = {}
    if admission:
        found["meanAdmission"] = to_ms(admission.mean())
        found["admissionLatency.p95"] = to_ms(admission.percentile(95))
    if turnaround:
        found["turnaround.p95"] = to_ms(turnaround.percentile(95))
    return found


class QueueLatencies(Reducer):
    """Keeps nothing for a step with one queue, whose figures are the step's own."""

    observed_rows = "timed"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        queues = context.queues.behind(context.step.local_queues)
        wanted = sorted(queues) if 1 < len(queues) <= MAX_QUEUES else []
        self._by_queue = {queue: (Distribution(), Distribution()) for queue in wanted}

    def take_rows(self, jobs: list[JobTimes]) -> None:
        if not self._by_queue:
            return
        members: dict[str | None, list[JobTimes]] = defaultdict(list)
        unmeasured = self.context.step.unmeasured
        for job in jobs:
            if job.job_class not in unmeasured:
                members[job.cluster_queue].append(job)
        for queue, (admission, turnaround) in self._by_queue.items():
            admission.extend(LATENCIES["admissionLatency"](members[queue]))
            turnaround.extend(LATENCIES["turnaround"](members[queue]))

    def figures(self) -> dict[str, dict[str, int]]:
        return {queue: figures(*latencies) for queue, latencies in self._by_queue.items() if any(latencies)}
