"""A million bare Workloads through the real operator to its final files, with the Workloads' API generated."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pyarrow.compute as pc
import pyarrow.parquet as pq
import requests

from tests.e2e.harness import TERMINAL, condition, eventually, result
from tests.perf.common import PeakMemory, bare_workloads, fresh_cluster, tell
from tests.perf.generated_workloads import IN_FLIGHT

WORKLOADS = 1_000_000


@contextmanager
def generating_operator(cluster, count):
    sandbox = cluster.sandbox
    arguments = ["operator", "--kubeconfig", sandbox.operator_kubeconfig, "--config", sandbox.settings_file]
    command = [sys.executable, "-m", "tests.perf.generated_workloads", str(count), *arguments]

    def is_ready():
        try:
            return requests.get(f"{sandbox.artifacts_url}/readyz", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command) as process:
        try:
            eventually(is_ready)
            yield process.pid
        finally:
            process.terminate()


def most_in_flight(events):
    """By the stored log: sent, and not yet completed."""
    steps = pc.subtract(pc.equal(events, "submitted").cast("int64"), pc.equal(events, "completed").cast("int64"))
    return pc.max(pc.cumulative_sum(steps)).as_py()


def main(count=WORKLOADS):
    with fresh_cluster(operator=False) as cluster:
        platform = cluster.platform
        with (
            cluster.limits(platform, jobsPerRun=count),
            generating_operator(cluster, count) as pid,
            PeakMemory(pid) as memory,
        ):
            began = time.monotonic()
            name = cluster.admin.call("POST", platform.runs, bare_workloads(count))["metadata"]["name"]
            run = eventually(lambda: (got := platform.get(name))["status"].get("phase") in TERMINAL and got, 7200, 2)
            seconds = time.monotonic() - began
        print(f"{run['status']['verdict']} ({condition(run, 'Ready')['message']}) in {seconds:.0f} s")
        folder = platform.folder(run)
        events = pq.read_table(folder / "events.parquet", columns=["event"])["event"]
        outcomes = pq.read_table(folder / "jobs.parquet", columns=["outcome"])["outcome"]
        megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    completed = pc.sum(pc.equal(outcomes, "completed")).as_py()
    in_flight = most_in_flight(events)
    print(f"{len(events)} events, and {megabytes:.0f} MB of files")
    return all(
        [
            tell("completed, in jobs.parquet and in status", completed, completed == result(run)["completed"] == count),
            tell("most in flight", in_flight, in_flight >= IN_FLIGHT),
            tell("peak memory", f"{memory.megabytes:.0f} MB", memory.megabytes <= 400),
        ]
    )
