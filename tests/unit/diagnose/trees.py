"""Builds made-up Prow trees in the real line formats. Times are seconds after 03:00:00 on the day of the run."""

import gzip
import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kueuebench.diagnose import command

DAY = datetime(2027, 2, 9, 3, tzinfo=UTC)
NS, OTHER = "e2e-orchard-4hq2n", "e2e-orchard-4hq2n-b"
POD, WORKLOAD = f"{NS}/picker-7tgzw", f"{NS}/job-picker-91c0e"
KUEUE = "kueue-system/kueue-controller-manager-5d9c7b8f44-q8rmx"
SUITE = "artifacts/run-test-e2e-baseline-1.37.0"
SOURCE = "/home/prow/go/src/sigs.k8s.io/kueue/test/e2e/orchard/picker_test.go"
CONTAINER = "5e" * 32
BEGINS, WAITS, FAILS = 580, 600, 645
TIMEOUT = "Timed out after 45.000s."
RULE = "\x1b[38;5;243m" + "-" * 30 + "\x1b[0m"
_PODS = {
    "scheduler": ("kube-system_kube-scheduler-kind-control-plane_a1", "kube-scheduler"),
    "apiserver": ("kube-system_kube-apiserver-kind-control-plane_a2", "kube-apiserver"),
    "controller-manager": ("kube-system_kube-controller-manager-kind-control-plane_a3", "kube-controller-manager"),
    "etcd": ("kube-system_etcd-kind-control-plane_a4", "etcd"),
}


def moment(at):
    return DAY + timedelta(seconds=at)


def iso(at):
    return f"{moment(at):%Y-%m-%dT%H:%M:%S.%f}Z"


def ginkgo(at):
    return f"\x1b[38;5;243m@ {moment(at):%m/%d/%y %H:%M:%S.%f}"[:-3].rstrip("0").rstrip(".") + "\x1b[0m"


def klog(at, body, caller="some_file.go:71"):
    return f"I{moment(at):%m%d %H:%M:%S.%f}     311 {caller}] {body}"


def zap(at, message, **fields):
    return f"{iso(at)}\tLEVEL(-2)\tscheduler\tscheduler/scheduler.go:55\t{message}\t{json.dumps(fields)}"


def ref(name):
    return dict(zip(("name", "namespace"), reversed(name.split("/")), strict=True))


def spec(*message, output=(), namespace=NS, state="FAILED", name="picks every apple", fails=FAILS):
    """A block of the build log, as Ginkgo prints it when it runs in parallel."""
    timeline = [
        *([f'  "level"=0 "msg"="Created namespace" "namespace"="{namespace}"'] if namespace else []),
        f"  \x1b[1mSTEP:\x1b[0m Planting the trees {ginkgo(BEGINS + 1)}",
        f"  \x1b[1mSTEP:\x1b[0m Waiting for the harvest {ginkgo(WAITS)}",
        *(f"  {line}" for line in output),
    ]
    if state is None:
        return ["• [65.000 seconds]", f"Orchard {name}", f"{SOURCE}:22", "", *timeline, RULE]
    first, *rest = message or (TIMEOUT, "Expected", "    <int>: 0", "to equal", "    <int>: 3")
    return [
        f"\x1b[38;5;9m• [{state}] [{fails - BEGINS}.000 seconds]\x1b[0m",
        f"\x1b[0mOrchard \x1b[38;5;9m\x1b[1m[It] {name}\x1b[0m",
        f"\x1b[38;5;243m{SOURCE}:22\x1b[0m",
        "",
        "  Timeline >>",
        *timeline,
        f"  \x1b[38;5;9m[{state}]\x1b[0m in [It] - {SOURCE}:26 {ginkgo(fails)}",
        "  << Timeline",
        "",
        f"  \x1b[38;5;9m[{state}] {first}",
        *(f"  {line}" for line in rest),
        f"  In \x1b[1m[It]\x1b[0m at: \x1b[1m{SOURCE}:26\x1b[0m {ginkgo(fails)}",
        RULE,
    ]


class Tree:
    def __init__(self, *, noise=True):
        self.logs = defaultdict(list)
        self.files = {}
        self.before = ["retry [1/3]: make kind-image-build", "--build-arg GIT_COMMIT=" + "ab" * 20]
        self.specs = [spec()]
        self.after = ["make: *** [Makefile:88: run-test-e2e] Error 1", "+ EXIT_VALUE=2"]
        if noise:
            self._noise()

    def says(self, *message, **more):
        self.specs = [spec(*message, **more)]
        return self

    def no_suite(self, *lines):
        self.specs, self.before = [], [*self.before, *lines]
        return self

    def kubelet(self, at, body, node="kind-worker"):
        line = f"{moment(at):%b %d %H:%M:%S} {node} kubelet[311]: {klog(at, body)}"
        self.logs[f"{node}/kubelet.log"].append((at, line))
        return self

    def containerd(self, at, message):
        body = f'time="{iso(at)}" level=info msg={json.dumps(message)}'
        line = f"{moment(at):%b %d %H:%M:%S} kind-worker containerd[97]: {body}"
        self.logs["kind-worker/containerd.log"].append((at, line))
        return self

    def cri(self, name, at, text):
        self.logs[name].append((at, f"{iso(at)} stderr F {text}"))
        return self

    def control(self, component, at, body):
        pod, container = _PODS[component]
        return self.cri(
            f"kind-control-plane/pods/{pod}/{container}/0.log", at, body if body[0] == "{" else klog(at, body)
        )

    def kueue_raw(self, at, text, restart=0, pod=KUEUE):
        return self.cri(f"kind-worker2/pods/{pod.replace('/', '_')}_b7/manager/{restart}.log", at, text)

    def kueue(self, at, message, workload=None, **fields):
        return self.kueue_raw(at, zap(at, message, **({"workload": ref(workload)} if workload else {}), **fields))

    def kueue_dies(self, at, text):
        """Its log ends with this text, and another begins."""
        name = next(name for name in self.logs if name.endswith("manager/0.log"))
        self.logs[name] = [(when, line) for when, line in self.logs[name] if when < at]
        for when in (at + 3, 900):
            self.kueue_raw(when, zap(when, "Starting workers"), restart=1)
        return self.kueue_raw(at, text)

    def pleg(self, at, kind, pod=POD):
        event = json.dumps({"ID": "u-1", "Type": kind, "Data": CONTAINER}, separators=(",", ":"))
        return self.kubelet(at, f'"SyncLoop (PLEG): event for pod" pod="{pod}" event={event}')

    def sync(self, at, verb, pod=POD):
        return self.kubelet(at, f'"SyncLoop {verb}" source="api" pods=["{pod}"]')

    def status(self, at, phase, *states, pod=POD, message="Status for pod updated successfully"):
        status = {"phase": phase, "containerStatuses": [{"name": "c", "state": state} for state in states]}
        return self.kubelet(at, f'"{message}" pod="{pod}" status={json.dumps(status, separators=(",", ":"))}')

    def bound(self, at, pod=POD, node="kind-worker"):
        return self.control(
            "scheduler", at, f'"Successfully bound pod to node" pod="{pod}" node="{node}" evaluatedNodes=3'
        )

    def runs(self, at, pod=POD):
        self.bound(at, pod).sync(at + 0.1, "ADD", pod)
        return self.kubelet(at + 2, f'"Observed pod startup duration" pod="{pod}" podStartSLOduration=1.9')

    def _noise(self):
        chance = random.Random(8)
        self.bound(20, KUEUE, "kind-worker2")
        self.kueue(30, "Skipping admission check controller setup", error="no such CRD")
        self.kueue(31, "Wait completed, proceeding to shutdown the manager")
        for at in range(40, 900, 11):
            pod = f"e2e-filler-{chance.randrange(10**5):05}/idler-{at}"
            self.runs(at, pod).kubelet(at, f'"No sandbox for pod can be found. Need to start a new one" pod="{pod}"')
            self.sync(at + 3, "DELETE", pod).pleg(at + 3.5, "ContainerDied", pod).sync(at + 4, "REMOVE", pod)
            self.kubelet(at + 4, '"ContainerStatus from runtime service failed" err="rpc error: code = NotFound"')
            self.kubelet(at + 4, '"Clean up orphaned pod statuses"', "kind-worker2")
            self.containerd(at, "Container to stop must be in running or unknown state")
            self.kueue(at, "Workload create event", pod).kueue(at + 0.2, "Workload successfully admitted", pod)
            self.control("etcd", at, '{"level":"warn","msg":"apply request took too long","took":"142.7ms"}')
            self.control("apiserver", at, '"no relationship found between node and this object"')
            self.control("controller-manager", at, f'"enqueueing job" key="{pod}"')

    def build_log(self):
        suite = ["Running Suite: Orchard Suite", RULE, *(line for block in self.specs for line in block)]
        return "\n".join([*self.before, *(suite if self.specs else []), *self.after]) + "\n"

    def write(self, root, *, build_log=True):
        files = {
            f"{SUITE}/{name}": "".join(f"{line}\n" for _, line in sorted(lines, key=lambda pair: pair[0]))
            for name, lines in self.logs.items()
        }
        for name, text in (files | self.files | ({"build-log.txt": self.build_log()} if build_log else {})).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root


def terminated(at, reason="Completed"):
    return {"terminated": {"exitCode": 0, "reason": reason, "finishedAt": f"{moment(at):%Y-%m-%dT%H:%M:%S}Z"}}


def slow_exit():
    tree = Tree().runs(590).pleg(633, "ContainerDied").status(633.1, "Running", terminated(601))
    return tree.status(649, "Succeeded", terminated(601))


def citations(node):
    if isinstance(node, dict) and node.keys() >= {"file", "line", "text"} and "title" not in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from citations(child)


def assert_cited(document):
    """Every quotation is in the bytes of the line that it cites."""
    read = {}
    for cited in citations(document):
        path = Path(document["root"], cited["file"])
        assert not Path(cited["file"]).is_absolute()
        if path not in read:
            data = path.read_bytes()
            read[path] = (gzip.decompress(data) if path.suffix == ".gz" else data).split(b"\n")
        assert cited["text"] and cited["text"].encode() in read[path][cited["line"] - 1], cited
    assert all(found["evidence"] or found["cause"] == "Undetermined" for found in document["findings"])


def diagnose(target, **options):
    document = command.diagnose(str(target), command.Options(**options)).wire()
    assert_cited(document)
    return document


def causes(document):
    return [finding["cause"] for finding in document["findings"]]
