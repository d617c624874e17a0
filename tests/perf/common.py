import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from kueuebench.sandbox import Options, Sandbox
from tests.e2e.harness import TERMINAL, Cluster, eventually


@contextmanager
def fresh_cluster():
    with tempfile.TemporaryDirectory(prefix="kueuebench-bench-") as folder:
        sandbox = Sandbox(Path(folder))
        sandbox.up(Options(), lambda message: None)
        try:
            yield Cluster(sandbox)
        finally:
            sandbox.down()


def cpu_seconds(cluster, component="operator"):
    return sum(psutil.Process(cluster.pid(component)).cpu_times()[:2])


def peak_bytes(cluster, component):
    status = Path(f"/proc/{cluster.pid(component)}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def peak_megabytes(cluster):
    return peak_bytes(cluster, "operator") / 1e6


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
