"""All of hpc2n.swf against as many bare Workloads, against a plain loop, and against ten times itself."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.e2e.harness import result
from tests.perf.common import bare_workloads, fresh_cluster, tell, to_the_end
from tests.replaying import Row, plain_loop, queue, seconds, swf, write_setup

TRACE = Path(__file__).parents[3] / "shared/samples/traces/swf/hpc2n.swf"
PROCESSORS = 240
FIRST_SECOND = 1027839845


def rows_of_trace():
    lines = [line.split() for line in TRACE.read_text().splitlines() if line.strip() and not line.startswith(";")]
    return [Row(line[0], int(line[1]), int(line[3]), int(line[4])) for line in lines if line[3] != "-1"]


def replay(trace, strategy, rows, first_second):
    """The whole command's seconds, its report, and how many starts equal the plain loop's."""
    with tempfile.TemporaryDirectory(prefix="kueuebench-bench-") as name:
        folder = Path(name)
        setup = write_setup(folder / "setup.yaml", *queue("hpc", PROCESSORS, queueingStrategy=strategy))
        command = [
            sys.executable,
            "-m",
            "kueuebench",
            "replay",
            trace,
            "--setup",
            setup,
            "-o",
            folder / "out",
            "--json",
        ]
        began = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True)
        took = time.monotonic() - began
        assert done.returncode == 0, done.stderr
        starts = seconds(folder / "out", "admitted_at")
    expected = plain_loop(rows, PROCESSORS, strategy)
    equal = sum(starts.get(job) == first_second + start for job, start in expected.items())
    waited = sum(expected[row.job] > row.submit for row in rows)
    total = json.loads(done.stdout)["arms"][0]["total"]
    print(f"{strategy}: {len(rows)} jobs in {took:.0f} s, of which {waited} wait; {total.get('wait')}", flush=True)
    return took, equal


def without_queueing(count):
    manifest = bare_workloads(count)
    manifest["spec"]["job"] = {"duration": "1ms", "cpu": "1m", "memory": "1Mi"}
    with fresh_cluster() as cluster:
        run, _ = to_the_end(cluster, manifest)
    figures = result(run)
    assert figures["completed"] == count and "makespanMilliseconds" in figures, figures
    return figures["makespanMilliseconds"] / 1000


def tenfold(rows):
    """One copy after the other."""
    span = max(row.submit for row in rows) + 86400
    return [
        row._replace(job=str(copy * 10**6 + int(row.job)), submit=copy * span + row.submit)
        for copy in range(10)
        for row in rows
    ]


def main():
    if not TRACE.exists():
        print("skipped: ../shared is absent")
        return None
    rows = rows_of_trace()
    bare = without_queueing(len(rows))
    met = []
    for strategy in ("StrictFIFO", "BestEffortFIFO"):
        took, equal = replay(TRACE, strategy, rows, FIRST_SECOND)
        met += [
            tell(f"{strategy}: starts equal to a plain loop's", f"{equal} of {len(rows)}", equal == len(rows)),
            tell(f"{strategy}: against {bare:.0f} s for bare Workloads", f"{took / bare:.2f}", took <= 5 * bare),
        ]
    many = tenfold(rows)
    with tempfile.TemporaryDirectory(prefix="kueuebench-bench-") as folder:
        Path(folder, "ten.swf").write_text(swf(many))
        longer, equal = replay(Path(folder, "ten.swf"), "BestEffortFIFO", many, 0)
    return all(
        [
            *met,
            tell("ten times the jobs: equal starts", f"{equal} of {len(many)}", equal == len(many)),
            tell("ten times the jobs: time for each", f"{longer / took / 10:.2f}", longer <= 13 * took),
        ]
    )
