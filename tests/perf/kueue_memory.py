"""Kueue's memory for each Workload, Job and pod, beside what preflight reckons with."""

from kueuebench.api.plan import Step
from kueuebench.scenarios import kueue_memory
from tests.e2e.harness import result
from tests.perf.common import fresh_cluster, peak_bytes, settle, tell

# Large enough for Go's collector to reach its steady margin.
LOADS = {
    "bare Workloads": {"counts": [10_000], "workloadKind": "Workload"},
    "Jobs of 1 pod": {"counts": [3000]},
    "Jobs of 10 pods": {"counts": [500], "job": {"pods": 10}},
}


def measure(name, load):
    with fresh_cluster() as cluster:
        settle(cluster)
        idle = peak_bytes(cluster, "kueue")
        scenario = {"type": "control", "arrivals": {"perSecond": 50, "pattern": "ClosedLoop"}} | load
        run = cluster.platform.run(scenario, job={"cpu": 10, "duration": "1s"}, timeout="1h", timeout_seconds=3600)
        grown = peak_bytes(cluster, "kueue") - idle
        step = Step.model_validate(cluster.platform.record(run)["steps"][0])
    assert result(run)["completed"] == step.jobs, run["status"]["conditions"]
    reckoned = kueue_memory.growth(step)
    figure = (
        f"{grown / step.jobs / 1024:.0f} KiB each, from {idle / 2**20:.0f} MiB when idle; "
        f"preflight reckons with {reckoned / grown:.2f} times that"
    )
    return tell(f"{step.jobs:,} {name}", figure, grown <= reckoned and idle <= kueue_memory.IDLE_BYTES)


def main():
    return all([measure(name, load) for name, load in LOADS.items()])  # noqa: C419 (each is to be told)
