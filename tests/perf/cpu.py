"""The operator's CPU per bare Workload, against Kueue's Go perf runner on one cohort of its baseline."""

import os
import subprocess

import yaml

from kueuebench.sandbox import perf_runner
from tests.e2e.harness import cli, result
from tests.kueue_perf import generator
from tests.perf.common import fresh_cluster, settle, tell, to_the_end

WORKLOADS = 3000


def theirs(cluster, config):
    runner, output = perf_runner(), cluster.sandbox.dir / "runner"
    output.mkdir()
    command = [runner.binary, "-o", output, "--generatorConfig", config, "--qps=1000", "--burst=2000", "--timeout=30m"]
    environment = os.environ | {"KUBECONFIG": str(cluster.sandbox.kubeconfig)}
    with (output / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=runner.module, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, (output / "log").read_text()[-2000:]
    assert (
        sum(c["count"] for c in yaml.safe_load((output / "summary.yaml").read_text())["workloadClasses"].values())
        == WORKLOADS
    )
    return usage.ru_utime + usage.ru_stime


def main():
    with fresh_cluster() as cluster:
        config = cluster.sandbox.dir / "generator.yaml"
        config.write_text(yaml.safe_dump(generator(cohorts=1, queues=6)))
        run, own = to_the_end(cluster, yaml.safe_load(cli("import", "kueue-perf", config).stdout))
        assert result(run)["completed"] == WORKLOADS, run["status"]["conditions"]
        print(f"verdict {run['status']['verdict']}, {own:.1f} s of CPU", flush=True)
        settle(cluster)
        other = theirs(cluster, config)
    figure = f"{own / WORKLOADS * 1000:.2f} ms against {other / WORKLOADS * 1000:.2f} ms, ratio {own / other:.2f}"
    return tell("CPU per Workload", figure, own <= 0.75 * other)
