"""Which files might have told more. Only those that the kind of job produces are asked for."""

import re

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.entry import Role
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.suite import buildlog

FILES: dict[Role, str] = {
    "kubelet": "NODE/kubelet.log",
    "containerd": "NODE/containerd.log",
    "scheduler": "NODE/pods/kube-system_kube-scheduler-*/kube-scheduler/0.log",
    "controller-manager": "NODE/pods/kube-system_kube-controller-manager-*/kube-controller-manager/0.log",
    "apiserver": "NODE/pods/kube-system_kube-apiserver-*/kube-apiserver/0.log",
    "etcd": "NODE/pods/kube-system_etcd-*/etcd/0.log",
    "kueue": "NODE/pods/kueue-system_kueue-controller-manager-*/manager/0.log",
}
INTEGRATION_REPORT = "artifacts/integration.json"
_WITHOUT_NODES = re.compile(r"\*\*\* \[.*(?:integration|verify|lint|performance|: test\])")


def has_nodes(case: Case) -> bool:
    """A job of an unknown kind is taken to have them."""
    if case.is_whole_cluster:
        return not any(_WITHOUT_NODES.search(entry.text) for entry in case.job.having(buildlog.FAILED))
    return case.failure.kind in ("e2e", None)


def of_case(case: Case, tree: Tree) -> list[str]:
    missing = [] if tree.having("build", "report", "junit") else ["build-log.txt"]
    if not has_nodes(case):
        # The controllers of an integration test log into its own output.
        lacks_output = case.failure.kind == "integration" and case.failure.is_excerpt and not case.failure.output
        return missing + [INTEGRATION_REPORT] * lacks_output
    missing += [name for role, name in FILES.items() if not case.has(role)]
    if case.has("kubelet"):
        nodes = case.job.nodes | {file.node for file in case.files if file.node}
        logged = {file.node for file in case.files if file.role == "kubelet"}
        missing += [f"{node}/kubelet.log" for node in sorted(nodes - logged)]
    return missing
