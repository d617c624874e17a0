"""50,000 bare Workloads beside 5,000: nothing lost, memory, and CPU per Workload."""

from typing import NamedTuple

import pyarrow.parquet as pq

from tests.e2e.harness import condition, result
from tests.e2e.witness import Witness
from tests.perf.common import PeakMemory, bare_workloads, fresh_cluster, settle, tell, to_the_end


class Measured(NamedTuple):
    cpu: float
    megabytes: float
    is_whole: bool


def measure(cluster, count):
    with Witness(cluster.platform) as witness, PeakMemory(cluster.pid("operator")) as memory:
        run, cpu = to_the_end(cluster, bare_workloads(count))
    figures = result(run)
    makespan = figures.get("makespanMilliseconds")
    took = "no valid makespan" if makespan is None else f"{makespan / 1000:.0f} s"
    print(
        f"{count}: {run['status']['verdict']} ({condition(run, 'Ready')['message']}), "
        f"{took}, {cpu / count * 1000:.2f} ms per Workload, {memory.megabytes:.0f} MB, "
        f"recorder lag {figures['recorderLagMilliseconds']} ms",
        flush=True,
    )

    def recorded(event):
        return pq.read_table(
            cluster.platform.folder(run) / "events.parquet", columns=["job"], filters=[("event", "=", event)]
        )["job"].to_pylist()

    whole = (
        recorded("admitted") == [job for job, _, _ in witness.admissions()]
        and recorded("completed") == witness.finished_workloads()
    )
    return Measured(cpu / count, memory.megabytes, whole and figures["completed"] == count)


def main():
    with fresh_cluster() as cluster:
        small = measure(cluster, 5000)
        settle(cluster)
        large = measure(cluster, 50_000)
    is_whole = small.is_whole and large.is_whole
    growth = large.megabytes / small.megabytes
    return all(
        [
            tell("admissions and completions equal to the witness's", is_whole, is_whole),
            tell("peak memory", f"{large.megabytes:.0f} MB", large.megabytes <= 300),
            tell("peak memory, 50,000 against 5,000", f"{growth:.2f}", growth <= 1.2),
            tell(
                "CPU per Workload, 50,000 against 5,000", f"{large.cpu / small.cpu:.2f}", large.cpu / small.cpu <= 1.3
            ),
        ]
    )
