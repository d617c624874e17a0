"""30 runs that measure at the same time, in 10 namespaces, within the chart's memory limit."""

from collections import Counter

from tests.e2e.harness import result
from tests.perf.common import PeakMemory, fresh_cluster, tell

JOBS = 100
# Paced, so that the last run begins well before the first one ends.
PACED = {"type": "control", "counts": [JOBS], "arrivals": {"perSecond": 0.5}}
LIMIT_BYTES = 2**30


def main():
    with fresh_cluster() as cluster:
        lanes = cluster.lanes(10)
        with PeakMemory(cluster.pid("operator")) as memory:
            started = [(tenant, tenant.start(PACED, queueName=queue)) for tenant, queue in lanes]
            runs = [(tenant, tenant.wait(name, timeout=1800)) for tenant, name in started]
        attempts = [tenant.record(run)["attempts"][0] for tenant, run in runs]
    assert max(attempt["startedAt"] for attempt in attempts) < min(attempt["endedAt"] for attempt in attempts)
    verdicts = Counter(run["status"]["verdict"] for _, run in runs)
    completed = sum(result(run)["completed"] for _, run in runs)
    return all(
        [
            tell("Jobs completed", f"{completed}, with the verdicts {dict(verdicts)}", completed == JOBS * len(lanes)),
            tell("peak memory", f"{memory.megabytes:.0f} MB", memory.megabytes * 1e6 <= LIMIT_BYTES),
        ]
    )
