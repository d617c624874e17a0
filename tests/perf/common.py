import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from kueuebench.sandbox import Options, Sandbox
from tests.e2e.harness import TERMINAL, Cluster, eventually


@contextmanager
def fresh_cluster(**options):
    with tempfile.TemporaryDirectory(prefix="kueuebench-bench-") as folder:
        sandbox = Sandbox(Path(folder))
        sandbox.up(Options(**options), lambda message: None)
        try:
            yield Cluster(sandbox)
        finally:
            sandbox.down()


def cpu_seconds(cluster, component="operator"):
    return sum(sum(process.cpu_times()[:2]) for process in cluster.processes(component))


def peak_bytes(cluster, component):
    """Of a component that is one process."""
    status = Path(f"/proc/{cluster.pid(component)}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


class PeakMemory:
    """The most that a process and its children held at once, as their summed PSS, sampled ten times a second."""

    def __init__(self, pid):
        parent = psutil.Process(pid)
        self._processes = [parent, *parent.children(recursive=True)]
        self._peak = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample)

    def _sample(self):
        while True:
            self._peak = max(self._peak, sum(process.memory_full_info().pss for process in self._processes))
            if self._done.wait(0.1):
                return

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        assert self._thread.is_alive(), "a process ended while its memory was measured"
        self._done.set()
        self._thread.join()

    @property
    def megabytes(self):
        return self._peak / 1e6


def benchmark_run(name, *scenarios, **spec):
    spec = {"queueName": "bench", "scenarios": list(scenarios)} | spec
    return {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": name}, "spec": spec}


def bare_workloads(count):
    scenario = {"name": "scale", "type": "control", "counts": [count], "workloadKind": "Workload"}
    return benchmark_run(f"n{count}", scenario, job={"duration": "1s"}, timeout="2h")


def settle(cluster):
    """Until the apiserver has worked off what the last round left."""

    def is_idle():
        before = cpu_seconds(cluster, "apiserver")
        time.sleep(1)
        return cpu_seconds(cluster, "apiserver") - before < 0.15

    eventually(is_idle, timeout=600)


def to_the_end(cluster, manifest):
    """The finished run, and the operator's CPU seconds from its creation to its final status."""
    platform, before = cluster.platform, cpu_seconds(cluster)
    name = cluster.admin.call("POST", platform.runs, manifest)["metadata"]["name"]
    run = eventually(lambda: (found := platform.get(name))["status"].get("phase") in TERMINAL and found, 7200, every=2)
    return run, cpu_seconds(cluster) - before


def tell(what, figure, met):
    print(f"{what}: {figure} [{'met' if met else 'MISSED'}]", flush=True)
    return met
