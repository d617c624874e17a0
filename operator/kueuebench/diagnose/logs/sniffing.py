"""Tells what a file is by how it begins, where its name does not say: a download gets whatever name it is given."""

import re
from pathlib import Path

from kueuebench.diagnose.logs import reading
from kueuebench.diagnose.logs.entry import Role

HEAD_BYTES = 1 << 16
_BY_CONTENT: list[tuple[bytes, Role]] = [
    (rb'\A\s*\[\s*\{[^{]*"(?:SuitePath|SuiteSucceeded|SpecReports)"', "report"),
    (rb"\A\s*(?:<\?xml[^>]*>\s*)?<testsuites?\b", "junit"),
    (rb"\A.{0,200}? kubelet\[\d+\]: ", "kubelet"),
    (rb"\A.{0,200}? containerd\[\d+\]: ", "containerd"),
    (
        rb"\[(?:FAILED|PANICKED)\]|Running Suite: |(?:---|===) FAIL: |Timed out after \d|make(?:\[\d+\])?: \*\*\*",
        "build",
    ),
    (rb"\A=+\s+WARNING: DATA RACE", "race"),
    (rb"kueue/main\.go|workload-reconciler|core/workload_controller\.go", "kueue"),
    (rb" (?:schedule_one|eventhandlers)\.go:\d+\] ", "scheduler"),
    (rb" (?:controllermanager|job_controller)\.go:\d+\] ", "controller-manager"),
    (rb" (?:httplog|storage_rbac|apf_controller)\.go:\d+\] ", "apiserver"),
    (rb'"caller":"(?:etcdmain|etcdserver|embed)/', "etcd"),
]
_NODE = re.compile(rb"\d\d:\d\d:\d\d (\S+) (?:kubelet|containerd)\[")


def sniff(path: Path) -> tuple[Role, str | None] | None:
    """Its role, and its node if it names that."""
    head = next(reading.pieces(path, []), b"")[:HEAD_BYTES]
    for pattern, role in _BY_CONTENT:
        if re.search(pattern, head, re.DOTALL):
            node = _NODE.search(head) if role in ("kubelet", "containerd") else None
            return role, node[1].decode(errors="replace") if node else None
    return None
