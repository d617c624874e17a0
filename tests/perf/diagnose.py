"""Diagnoses a made-up tree of 1 GB, and compares that with a plain read of it: python -m tests.perf.diagnose [MB]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.unit.diagnose.trees import SUITE, Tree, slow_exit, terminated

MB = 10**6
TARGET_MB_PER_SECOND, TARGET_PEAK_MB = 50, 300
# Shares of the tree.
SHARES = {"kubelet.log": 0.55, "manager/0.log": 0.3, "kube-scheduler/0.log": 0.1, "containerd.log": 0.05}


def chatter():
    """Other tests' pods, during the failing test. One line in 20 of the kubelet's has to be parsed."""
    tree = Tree(noise=False)
    for index in range(300):
        at, pod = 400 + index, f"e2e-load-ROUND/worker-{index}"
        tree.runs(at, pod).pleg(at + 2, "ContainerStarted", pod).status(
            at + 3, "Succeeded", *[terminated(at)] * 12, pod=pod
        )
        tree.sync(at + 4, "DELETE", pod).sync(at + 5, "REMOVE", pod)
        for step in range(34):
            tree.kubelet(
                at + step / 10, f'"Waiting for volumes to attach and mount for pod" pod="{pod}" volume="{"v" * 120}"'
            )
        for message in ("Workload create event", "Reconciling Job", "Workload update event", "Observed UID"):
            tree.kueue(at, message, pod, queue="main", status="pending")
        tree.containerd(at, f'StartContainer for "{index:064}" returns successfully')
    return {name: "".join(f"{line}\n" for _, line in lines).encode() for name, lines in tree.logs.items()}


def build(root, size):
    slow_exit().write(root)
    for name, text in chatter().items():
        share = next(share for ending, share in SHARES.items() if name.endswith(ending))
        path = root / SUITE / name
        real = path.read_bytes()
        with path.open("wb") as file:
            while file.tell() < size * share:
                file.write(text.replace(b"ROUND", b"%x" % file.tell()))
            file.write(real)
    return [path for path in root.rglob("*") if path.is_file()]


def plain_read(paths):
    """Gives the wall and CPU seconds that Python takes to step through the lines."""
    began, cpu = time.perf_counter(), time.process_time()
    for path in paths:
        with path.open("rb") as file:
            for _ in file:
                pass
    return time.perf_counter() - began, time.process_time() - cpu


def main(megabytes=1000):
    with tempfile.TemporaryDirectory() as folder:
        paths = build(Path(folder), megabytes * MB)
        size = sum(path.stat().st_size for path in paths) / MB
        read_wall, read_cpu = plain_read(paths)
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "kueuebench", "diagnose", folder, "--json"], stdout=subprocess.PIPE
        ) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    assert status == 0 and json.loads(output)["findings"][0]["cause"] == "SlowExit"
    print(f"tree        {size:.0f} MB")
    print(f"plain read  {read_wall:.1f} s, {read_cpu:.1f} s of CPU")
    print(f"diagnose    {wall:.1f} s ({size / wall:.0f} MB/s), {cpu:.1f} s of CPU ({size / cpu:.0f} MB/s)")
    print(f"ratio       {wall / read_wall:.1f} by the clock, {cpu / read_cpu:.1f} by CPU time")
    print(f"peak memory {usage.ru_maxrss * 1024 / MB:.0f} MB")
    # By CPU time, which a busy machine changes least.
    return size / cpu >= TARGET_MB_PER_SECOND and usage.ru_maxrss * 1024 < TARGET_PEAK_MB * MB


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
