"""One tenant's run, timed against a witness while another applies 25 runs that are far too big and 600 that wait."""

import json
import subprocess
import time
from collections import Counter

from tests.e2e.harness import condition, eventually
from tests.e2e.witness import Witness
from tests.perf.common import PeakMemory, benchmark_run, fresh_cluster, tell
from tests.perf.timing import PACED, against_witnesses

TOO_BIG = 25
WAITING = 600


def flood():
    """Each of the big ones is 2 kB, and would plan into 38,400 steps."""
    huge = [{"name": f"s{n}", "type": "affinity", "repeats": 50, "counts": list(range(1, 17))} for n in range(16)]
    small = {"name": "small", "type": "control", "counts": [1]}
    runs = [benchmark_run(f"too-big-{n}", *huge) for n in range(TOO_BIG)]
    runs += [benchmark_run(f"waiting-{n}", small) for n in range(WAITING)]
    return {"apiVersion": "v1", "kind": "List", "items": runs}


def reasons(tenant):
    return Counter(condition(run, "Ready").get("reason") for run in tenant.api.items(tenant.runs))


def seconds_to_first_status(tenant):
    began = time.monotonic()
    name = tenant.start({"type": "control", "counts": [1]})
    tenant.wait(name, lambda run: "phase" in run["status"])
    return time.monotonic() - began


def main():
    with fresh_cluster() as cluster:
        quiet, noisy = cluster.tenant(), cluster.tenant()
        file = cluster.sandbox.dir / "flood.json"
        file.write_text(json.dumps(flood()))
        create = [cluster.sandbox.kubectl, "--kubeconfig", noisy.kubeconfig, "create", "-f", file]
        with (
            # By default, all but 100 would be refused.
            cluster.limits(noisy, unfinishedRuns=1000),
            PeakMemory(cluster.pid("operator")) as memory,
            Witness(quiet) as first,
            Witness(quiet) as second,
        ):
            noisy.start({"type": "control", "counts": [1], "job": {"duration": "30m"}})
            noisy.wait_for_running_pods()
            name = quiet.start(PACED, policy={})
            quiet.wait_for_running_pods()
            subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
            file.write_text(json.dumps(flood()["items"][0]))
            assert "over the limit" in noisy.cli("preflight", "-f", file).stdout
            assert "verdict" not in quiet.get(name)["status"], "the run ended before the flood did"
            run = quiet.wait(name, timeout=600)
            expected = {"LimitExceeded": TOO_BIG, "WaitingForTurn": WAITING, "Measuring": 1}
            eventually(lambda: reasons(noisy) == expected, timeout=600, every=2)
            is_on_time = against_witnesses(quiet, run, first, second)
            print(f"a new run beside them had its first status after {seconds_to_first_status(quiet):.1f} s")
    verdict = run["status"]["verdict"]
    return all(
        [
            is_on_time,
            tell("verdict", f"{verdict} ({condition(run, 'Ready')['message']})", verdict == "Passed"),
            tell("peak memory", f"{memory.megabytes:.0f} MB", memory.megabytes * 1e6 <= 2**30),
        ]
    )
