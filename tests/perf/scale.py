"""50,000 bare Workloads beside 5,000: nothing lost, memory, and CPU per Workload."""

import pyarrow.parquet as pq

from tests.e2e.harness import condition, result
from tests.e2e.witness import Witness
from tests.perf.common import fresh_cluster, peak_megabytes, settle, tell, to_the_end


def measure(cluster, count):
    scenario = {
        "name": "scale",
        "type": "control",
        "counts": [count],
        "workloadKind": "Workload",
        "job": {"duration": "1s"},
    }
    spec = {"queueName": "bench", "timeout": "2h", "scenarios": [scenario]}
    with Witness(cluster.platform) as witness:
        run, cpu = to_the_end(
            cluster,
            {
                "apiVersion": "kueuebench.io/v1alpha1",
                "kind": "BenchmarkRun",
                "metadata": {"name": f"n{count}"},
                "spec": spec,
            },
        )
    figures = result(run)
    print(
        f"{count}: {run['status']['verdict']} ({condition(run, 'Ready')['message']}), "
        f"{figures.get('makespanMilliseconds', 0) / 1000:.0f} s, "
        f"{cpu / count * 1000:.2f} ms per Workload, recorder lag {figures['recorderLagMilliseconds']} ms",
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
    return cpu / count, whole and figures["completed"] == count


def main():
    with fresh_cluster() as cluster:
        small, small_whole = measure(cluster, 5000)
        settle(cluster)
        large, whole = measure(cluster, 50_000)
        memory = peak_megabytes(cluster)
    return all(
        [
            tell("admissions and completions equal to the witness's", whole and small_whole, whole and small_whole),
            tell("peak memory", f"{memory:.0f} MB", memory < 400),
            tell("CPU per Workload, 50,000 against 5,000", f"{large / small:.2f}", large / small <= 1.3),
        ]
    )
