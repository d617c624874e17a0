"""Kueue's own baseline, imported unchanged and run to its end. Its thresholds come from other machines."""

import yaml

from tests.e2e.harness import cli, result
from tests.kueue_perf import configs
from tests.perf.common import PeakMemory, fresh_cluster, tell, to_the_end

# What Kueue 0.17 ships with, and what its thresholds were measured at.
QPS = 50


def main():
    imported = cli("import", "kueue-perf", configs() / "baseline/generator.yaml", configs() / "baseline/rangespec.yaml")
    with fresh_cluster() as cluster:
        cluster.sandbox.restart("kueue", kueue_qps=QPS)
        with PeakMemory(cluster.pid("operator")) as memory:
            run, cpu = to_the_end(cluster, yaml.safe_load(imported.stdout))
        print(f"{run['status']['verdict']}; the operator took {cpu:.0f} s of CPU and {memory.megabytes:.0f} MB")
    for check in run["status"]["checks"]:
        print(f"  {check['outcome']:13}{check['name']}: {check['message']}")
    print(run["status"]["findings"][0]["message"])
    completed = result(run)["completed"]
    sound = all(check["outcome"] != "Failed" for check in run["status"]["checks"] if check["kind"] != "Policy")
    return tell("baseline", f"{completed} Workloads completed", completed == 15_000 and sound)
