"""For every cause: trees that show it, and trees where its signature is there but beside the point."""

import json

import pytest

from kueuebench.diagnose.rules import CAUSES
from tests.unit.diagnose.trees import (
    CONTAINER,
    KUEUE,
    NS,
    OTHER,
    POD,
    SUITE,
    TIMEOUT,
    WORKLOAD,
    Tree,
    causes,
    diagnose,
    klog,
    moment,
    slow_exit,
    spec,
    terminated,
    zap,
)

STRANGER, THEIRS = f"{OTHER}/pruner-x2", f"{OTHER}/job-pruner-77aa1"
PRESS = "press-system/press-operator-6c4d-x7k2p"
ERROR = "Expected success, but got an error:"
HOOK = (
    'failed calling webhook "vjob.kb.io": failed to call webhook: Post '
    '"https://kueue-webhook-service.kueue-system.svc:443/v": dial tcp 10.96.3.4:443: connect: connection refused'
)
LEASE = "failed to renew lease kueue-system/c1f6bfd2.kueue.x-k8s.io: timed out waiting for the condition"
PANIC = "panic: runtime error: index out of range [2] with length 2"
CONFLICT = 'Operation cannot be fulfilled on jobs.batch "picker": the object has been modified; please try again'
FULL = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor spot, 2 more needed"
NEVER = (
    "couldn't assign flavors to pod set main: insufficient quota for cpu in flavor spot, "
    "request (9) > maximum capacity (4)"
)
NO_TASK = "failed to create containerd task: failed to create shim task: context canceled"
GAVE_UP = "ERROR: Unable to start the kind-worker1 cluster after retries"
GATEWAY = "ERROR: failed to solve: golang:1.27: unexpected status: 502 Bad Gateway"
MISSED = "    checker_test.go:112: Average wait for admission 9100ms is more then expected 8000ms"
WATCH = klog(300, "reflector: watch ended with error: very short watch")


def condition(kind, status, message, reason="Pending"):
    return [
        "{",
        f'    Type: "{kind}",',
        f'    Status: "{status}",',
        f'    Reason: "{reason}",',
        f'    Message: "{message}",',
        "},",
    ]


def pending(message, reason="Pending"):
    return Tree().says(
        TIMEOUT, "Expected", *condition("QuotaReserved", "False", message, reason), "to have condition Admitted"
    )


def hoped_for(message):
    return Tree().says(
        TIMEOUT, "Expected", "    <string>: admitted", "to contain substring", f"    <string>: {message}"
    )


def liveness(at, pod=KUEUE):
    why = "Container manager failed liveness probe, will be restarted"
    body = f'"Message for Container of pod" pod="{pod}" containerMessage="{why}"'
    return Tree().kubelet(at, body, "kind-worker2")


def no_fit(at=601, pod=POD, why="2 node(s) didn't match Pod's node affinity/selector"):
    error = (
        f"0/3 nodes are available: 1 node(s) had untolerated taint {{node-role.kubernetes.io/control-plane: }}, {why}."
    )
    return Tree().control("scheduler", at, f'"Unable to schedule pod; no fit; waiting" pod="{pod}" err="{error}"')


def sync_error(error, at=605, pod=POD):
    return Tree().sync(at - 1, "ADD", pod).kubelet(at, f'"Error syncing pod, skipping" err="{error}" pod="{pod}"')


def event(reason, message, at=610, pod=POD):
    return Tree().control(
        "controller-manager", at, f'"Event occurred" object="{pod}" kind="Pod" reason="{reason}" message="{message}"'
    )


def gang(pod=POD):
    return Tree().control(
        "scheduler",
        603,
        f'"Unable to schedule pod; no fit; waiting" pod="{pod}" err="pre-filter pod cannot find enough sibling pods"',
    )


def etcd(at, took="7.31s"):
    return Tree().control("etcd", at, f'{{"level":"warn","msg":"apply request took too long","took":"{took}"}}')


def throttled(*times, delay="4.2s"):
    tree = Tree()
    for at in times:
        tree.kueue_raw(
            at,
            klog(
                at,
                f'"Waited before sending request" delay="{delay}" reason="client-side throttling"',
            ),
        )
    return tree


def requeued(head, queue="orchard"):
    tree = Tree().kueue(599, "Workload create event", WORKLOAD, status="pending")
    tree.kueue(599.1, "Workload update event", WORKLOAD, clusterQueue="orchard")
    for at in range(600, 645, 2):
        tree.kueue(at, "Workload re-queued", head, clusterQueue={"name": queue})
    return tree


def draining():
    tree = Tree()
    for index in range(60):
        tree.kueue(599, "Workload create event", f"{WORKLOAD}{index}")
        tree.kueue(600 + index, "Workload successfully admitted", f"{WORKLOAD}{index}")
    return tree


def described(at):
    tree = Tree()
    lines = [
        f"Name:  {KUEUE.split('/')[1]}",
        "Node:  kind-worker2/172.18.0.9",
        "    Last State:  Terminated",
        "      Reason:  OOMKilled",
    ]
    tree.files[f"{SUITE}/kind-kueue-system-pods.log"] = "\n".join(
        [*lines, f"      Finished:  {moment(at):%a, %d %b %Y %H:%M:%S} +0000\n"]
    )
    return tree


def with_passing_spec(*output):
    tree = Tree()
    tree.specs = [spec(output=output, namespace=OTHER, state=None), spec()]
    return tree


def ending(tree, *lines):
    tree.after = list(lines)
    return tree


def suspended(state="True"):
    dump = [
        "spec:",
        "  suspend: true",
        "status:",
        f'  - status: "{state}"',
        f"    type: {'Admitted' if state == 'True' else 'QuotaReserved'}",
    ]
    return Tree().says(TIMEOUT, *dump)


def erring(error, **more):
    return Tree().says(ERROR, "    <*errors.StatusError | 0xc000123456>: ", f"    {error}", **more)


def undeleted(*metadata):
    dump = ["    <*v1beta2.ClusterQueue | 0xc000123456>: metadata:", *(f"          {line}" for line in metadata)]
    return Tree().says(TIMEOUT, "Object still exists", *dump, "          name: orchard")


def press(at, text):
    """Another controller, whose log ends with this text."""
    tree = Tree().kueue_raw(at, text, pod=PRESS).kueue_raw(at + 5, "press is up", restart=1, pod=PRESS)
    return tree.says("Told to stop trying after 0.020s.", f'"manager" in "{PRESS.split("/")[1]}" has restarted 1 times')


def after_passing(*lines):
    return Tree(noise=False).no_suite("Running Suite: Orchard", "Test Suite Passed", *lines)


SHOWN = {
    "LeftoverObject": [
        lambda: erring('topologies.kueue.x-k8s.io "rows" already exists'),
        lambda: erring('object is being deleted: clusterqueues.kueue.x-k8s.io "orchard" already exists'),
    ],
    "DeletionHeldByFinalizer": [
        lambda: undeleted('deletionTimestamp: "2027-02-09T03:10:00Z"', "finalizers:", "- example.com/hold"),
        lambda: Tree().says(
            TIMEOUT,
            "Error matcher expects an error.  Got:",
            "    <nil>: nil",
            "NotFound",
            output=[zap(610, "resourceFlavor is still in use", name="spot", ClusterQueues=["orchard"])],
        ),
    ],
    "EnvtestDidNotStart": [
        lambda: erring("unable to start control plane itself: timeout waiting for process kube-apiserver to start")
    ],
    "ControllerLoggedAnError": [
        lambda: Tree().says(
            "Expected",
            "    <[]observer.LoggedEntry | len:1, cap:1>: [",
            f'        {{Entry: {{LoggerName: "job"}}, Context: [{{Key: "error", s: {json.dumps(CONFLICT)}}}]}},',
            "    ]",
            "to be empty",
        )
    ],
    "ControllerRestarted": [lambda: press(100, "exit status 3")],
    "SetUpFailed": [
        lambda: Tree(noise=False).no_suite('error: deployment "press" exceeded its progress deadline'),
        lambda: Tree(noise=False).no_suite('Error from server (NotFound): namespaces "press" not found'),
    ],
    "TeardownFailed": [
        lambda: after_passing('ERROR: failed to delete cluster "kind": Error response from daemon: busy'),
        lambda: after_passing("error: could not export the logs"),
    ],
    "LintFailed": [
        lambda: ending(
            Tree(noise=False).no_suite("pkg/orchard/pick.go:7:2: ineffectual assignment (ineffassign)"),
            "make[1]: *** [Makefile:4: ci-lint] Error 1",
        )
    ],
    "DownloadOrBuild": [
        lambda: Tree(noise=False).no_suite(GATEWAY),
        lambda: Tree(noise=False).no_suite(
            "toomanyrequests: Rate exceeded",
            "retry [1/2] failed",
            "retry [2/2]: docker pull",
            "net/http: TLS handshake timeout",
        ),
    ],
    "ClusterBringUp": [
        lambda: Tree(noise=False).no_suite(
            "toomanyrequests",
            "retry [2/3]: kind create cluster",
            "Bind for 0.0.0.0:80 failed: port is already allocated",
            GAVE_UP,
        ),
    ],
    "ProwStoppedTheJob": [
        lambda: ending(
            Tree().says("Interrupted by User", state="INTERRUPTED"),
            '{"level":"error","msg":"Process did not finish before 2h0m0s timeout"}',
        ),
        lambda: ending(
            Tree(noise=False).no_suite(), '{"level":"error","msg":"Entrypoint received interrupt: terminated"}'
        ),
    ],
    "LivenessKill": [
        lambda: liveness(612),
        lambda: liveness(100, PRESS).says(
            "Told to stop trying after 1s.", 'in "press-operator-6c4d-x7k2p" has restarted'
        ),
        lambda: liveness(630).kueue_dies(631, zap(631, "Stopping and waiting for caches")).says(ERROR, HOOK),
        lambda: liveness(100).says("Expected", "    RestartCount: 1,", "to be zero", namespace=None),
    ],
    "LeaseLost": [
        lambda: Tree().kueue_dies(611, klog(611, LEASE)),
        lambda: press(100, klog(100, LEASE)),
        lambda: (
            Tree().kueue_dies(628, zap(628, "Could not run manager", error="leader election lost")).says(ERROR, HOOK)
        ),
    ],
    "Crash": [
        lambda: Tree().kueue_dies(604, PANIC),
        lambda: press(100, PANIC).kueue_dies(200, klog(200, LEASE)),
        lambda: Tree().kueue(604, "Observed a panic", WORKLOAD, panic="nil map"),
        lambda: Tree().status(620, "Running", terminated(618, "OOMKilled"), pod=KUEUE),
        lambda: described(620),
        lambda: Tree().says("Test Panicked", state="PANICKED"),
    ],
    "WebhookUnreachable": [
        lambda: Tree().says(ERROR, HOOK),
        lambda: Tree().says(
            ERROR, 'conversion webhook for kueue.x-k8s.io/v1beta1, Kind=Workload failed: Post "https://k": EOF'
        ),
        lambda: Tree().control("controller-manager", 640, f'"Unhandled Error" err="syncing job {NS}/picker: {HOOK}"'),
        lambda: Tree(noise=False).no_suite("retry [10/10]: kubectl create --dry-run=server", HOOK),
    ],
    "ApiServerStall": [
        lambda: etcd(620),
        lambda: Tree().says(ERROR, 'Get "https://127.0.0.1:4/api": http2: client connection lost'),
    ],
    "ClientRateLimit": [
        lambda: throttled(605, 615, 625, 635),
        lambda: Tree().says(
            output=[klog(at, "Waited for 3.1s due to client-side throttling, not priority") for at in (610, 620)]
        ),
    ],
    "QueueMissingOrStopped": [
        lambda: pending("LocalQueue baskets doesn't exist"),
        lambda: pending("the queue is on hold", "Suspended"),
        lambda: Tree().kueue(601, "Workload is inadmissible because ClusterQueue is inactive", WORKLOAD),
    ],
    "CanNeverFit": [
        lambda: pending(NEVER),
        lambda: Tree().kueue(601, "Event", WORKLOAD, note="flavor spot doesn't match node affinity"),
    ],
    "WaitingForQuotaOrTopology": [
        lambda: pending(FULL),
        lambda: pending(f"untolerated taint gpu in flavor a100, {FULL}"),
        lambda: Tree().kueue(601, "Event", WORKLOAD, note='topology "racks" allows to fit only 2 out of 4 pod(s)'),
    ],
    "EvictedOrBlocked": [
        lambda: pending(f"Exceeded the PodsReady timeout {WORKLOAD}"),
        lambda: Tree().kueue(
            610, "Event", WORKLOAD, note="Preempted to accommodate a workload (UID: 4) due to priority"
        ),
    ],
    "HeadOfLine": [lambda: requeued(f"{NS}/job-giant-1"), lambda: requeued(THEIRS), draining],
    "AdmittedNotStarted": [
        suspended,
        lambda: Tree().kueue(601, "Workload successfully admitted", WORKLOAD).says(TIMEOUT, "spec:", "  suspend: true"),
    ],
    "PodDoesNotFitANode": [no_fit, lambda: no_fit().bound(650), lambda: no_fit(why="2 Insufficient cpu")],
    "LeftoverPods": [
        lambda: no_fit(why="2 Insufficient cpu").sync(578, "DELETE", STRANGER).sync(655, "REMOVE", STRANGER)
    ],
    "GangIncomplete": [gang, lambda: pending("3/4 tasks in gang unschedulable: pod group is not ready")],
    "SlowExit": [
        slow_exit,
        lambda: Tree().runs(585).sync(600, "DELETE").pleg(652, "ContainerDied"),
        lambda: (
            Tree()
            .runs(585)
            .sync(600, "DELETE")
            .kubelet(601, f'"Delaying pod deletion as the phase is non-terminal" pod="{POD}"')
        ),
        # What the pod's status was is not what was published.
        lambda: slow_exit().status(602, "Succeeded", terminated(601), message="Ignoring same status for pod"),
        lambda: slow_exit().kubelet(605, f'"Error syncing pod" err="ErrImagePull" pod="{NS}/never-ready"'),
    ],
    "StartFailure": [
        lambda: sync_error(NO_TASK),
        lambda: (
            Tree().pleg(604, "ContainerDied").containerd(603, f'StartContainer for "{CONTAINER}" failed: {NO_TASK}')
        ),
    ],
    "Image": [
        lambda: sync_error("failed to StartContainer with ImagePullBackOff"),
        lambda: sync_error("ErrImagePull", pod=KUEUE).says(namespace=None),
    ],
    "TaintEviction": [lambda: event("TaintManagerEviction", f"Marking for deletion Pod {POD}")],
    "TestRace": [
        lambda: Tree().says(ERROR, CONFLICT),
        lambda: erring('workloads.kueue.x-k8s.io "job-picker-91c0e" not found'),
        lambda: sync_error("ErrImagePull").says(
            ERROR, 'admission webhook "mjob.kb.io" denied the request: class "top" not found'
        ),
    ],
    "DataRaceOrLostProcess": [
        lambda: Tree(noise=False).no_suite(
            "==================", "WARNING: DATA RACE", "Write at 0x00c000 by goroutine 91:"
        ),
        lambda: ending(Tree(), "Ginkgo timed out waiting for all parallel procs to report back"),
    ],
    "HarnessLostEvents": [
        lambda: Tree(noise=False).no_suite(
            WATCH, zap(900, "Error recording", error="context deadline exceeded"), MISSED
        )
    ],
    "ThresholdMissed": [
        lambda: Tree(noise=False).no_suite(MISSED, "--- FAIL: TestScalability (0.00s)"),
        lambda: Tree(noise=False).no_suite(
            WATCH, "    checker_test.go:81: Wall time 500100ms is greater than maximum expected 425000ms"
        ),
    ],
    "OOMKilled": [lambda: Tree().runs(600).status(604, "Failed", terminated(603, "OOMKilled"))],
}

BESIDE_THE_POINT = {
    "LeftoverObject": [lambda: erring('jobs.batch "picker" already exists')],
    "DeletionHeldByFinalizer": [lambda: undeleted("finalizers:", "- example.com/hold")],
    "EnvtestDidNotStart": [lambda: with_passing_spec("unable to start control plane itself")],
    "ControllerLoggedAnError": [lambda: Tree().says("Expected", "    <[]string | len:1>: [a]", "to be empty")],
    "ControllerRestarted": [lambda: Tree().kueue_dies(611, "exit status 3")],
    "SetUpFailed": [
        lambda: Tree(noise=False).no_suite("error: timed out waiting for the condition on pods/a", "b condition met")
    ],
    "TeardownFailed": [lambda: ending(Tree(), 'ERROR: failed to delete cluster "kind"')],
    "LintFailed": [lambda: Tree(noise=False).no_suite("pkg/orchard/pick.go:7:2: a warning")],
    "DownloadOrBuild": [
        lambda: Tree(noise=False).no_suite(
            GATEWAY, "retry [1/3] failed", "retry [2/3]: docker build", "done", "unbound variable"
        ),
        lambda: with_passing_spec(GATEWAY),
    ],
    "ClusterBringUp": [
        lambda: Tree(noise=False).no_suite(
            "port is already allocated", "retry [2/3]: kind create", "x serverside-applied"
        )
    ],
    "ProwStoppedTheJob": [lambda: Tree().kueue(610, "Process did not finish before 5s timeout")],
    "LivenessKill": [lambda: liveness(100), lambda: liveness(700), lambda: liveness(612, STRANGER)],
    "LeaseLost": [
        lambda: Tree().kueue_dies(200, klog(200, LEASE)),
        lambda: Tree().kueue_dies(660, klog(660, LEASE)),
        lambda: Tree().kueue_dies(
            611, zap(611, "error received after stop sequence was engaged", error="leader election lost")
        ),
        lambda: Tree().kueue_raw(611, klog(611, LEASE)),
    ],
    "Crash": [
        lambda: Tree().kueue_dies(200, PANIC),
        lambda: Tree().kueue(604, "Observed a panic", THEIRS, panic="nil map"),
        lambda: Tree().kueue_raw(604, PANIC, pod=STRANGER),
        lambda: Tree().status(620, "Running", terminated(90, "OOMKilled"), pod=KUEUE),
        lambda: described(90),
    ],
    "WebhookUnreachable": [
        lambda: Tree().control("apiserver", 300, HOOK),
        lambda: Tree().control("apiserver", 600.5, HOOK),
        lambda: Tree().control("controller-manager", 640, f'"Unhandled Error" object="{STRANGER}" err="{HOOK}"'),
        lambda: with_passing_spec(HOOK),
    ],
    "ApiServerStall": [lambda: etcd(200), lambda: etcd(620, "1.1s"), lambda: etcd(620, "900.5ms")],
    "ClientRateLimit": [lambda: throttled(100, 110, 120), lambda: throttled(610, delay="1.01s")],
    "QueueMissingOrStopped": [
        lambda: Tree().kueue(601, "ClusterQueue is inactive", THEIRS),
        lambda: (
            Tree()
            .kueue(601, "ClusterQueue is inactive", WORKLOAD)
            .kueue(602, "Workload successfully admitted", WORKLOAD)
        ),
        lambda: Tree().kueue(646, "ClusterQueue is inactive", WORKLOAD),
        lambda: Tree().says(TIMEOUT, *condition("Suspended", "True", "Job suspended", "Suspended")),
    ],
    "CanNeverFit": [lambda: Tree().kueue(601, "Event", THEIRS, note=NEVER), lambda: hoped_for(NEVER)],
    "WaitingForQuotaOrTopology": [
        lambda: hoped_for(FULL),
        lambda: Tree().kueue(601, "Event", WORKLOAD, note=FULL).kueue(603, "Workload successfully admitted", WORKLOAD),
    ],
    "EvictedOrBlocked": [
        lambda: with_passing_spec("Preempted to accommodate a workload"),
        lambda: pending("Previously: Preempted to accommodate"),
    ],
    "HeadOfLine": [lambda: requeued(THEIRS, "vineyard"), lambda: requeued(WORKLOAD)],
    "AdmittedNotStarted": [
        lambda: suspended("False"),
        lambda: Tree().kueue(601, "Workload successfully admitted", WORKLOAD),
    ],
    "PodDoesNotFitANode": [lambda: no_fit().bound(603), lambda: no_fit(pod=STRANGER), lambda: no_fit(650)],
    "LeftoverPods": [
        lambda: no_fit(why="2 Insufficient cpu").bound(604).sync(578, "DELETE", STRANGER).sync(603, "REMOVE", STRANGER)
    ],
    "GangIncomplete": [lambda: gang().bound(605), lambda: gang(STRANGER)],
    "SlowExit": [
        lambda: Tree().runs(590).pleg(602, "ContainerDied").status(603, "Succeeded", terminated(601)),
        lambda: Tree().runs(590).sync(646, "DELETE").pleg(690, "ContainerDied"),
        lambda: Tree().runs(590, STRANGER).sync(600, "DELETE", STRANGER).pleg(652, "ContainerDied", STRANGER),
        lambda: (
            Tree()
            .runs(590)
            .status(602, "Running", terminated(601), {"running": {}})
            .sync(646, "DELETE")
            .pleg(650, "ContainerDied")
        ),
    ],
    "StartFailure": [lambda: sync_error(NO_TASK, pod=STRANGER), lambda: sync_error(NO_TASK).runs(607)],
    "Image": [
        lambda: sync_error("ErrImagePull", pod=STRANGER),
        lambda: sync_error("ErrImagePull").runs(610),
        lambda: sync_error("ErrImagePull").says("Expected", "    <int>: 2", "to equal"),
    ],
    "TaintEviction": [
        lambda: event("TaintManagerEviction", "Cancelling deletion of Pod"),
        lambda: event("TaintManagerEviction", "Marking for deletion Pod", pod=STRANGER),
        lambda: event("TaintManagerEviction", "Marking for deletion Pod", at=660),
    ],
    "TestRace": [
        lambda: Tree().kueue(610, "Reconciler error", WORKLOAD, error=CONFLICT),
        lambda: Tree().says(output=[CONFLICT]),
        lambda: Tree().says(TIMEOUT, ERROR, '    workloads.kueue.x-k8s.io "job-picker-91c0e" not found'),
    ],
    "DataRaceOrLostProcess": [lambda: Tree().kueue_raw(610, "WARNING: DATA RACE", pod=STRANGER)],
    "HarnessLostEvents": [lambda: Tree().says(output=[WATCH]), lambda: Tree(noise=False).no_suite(WATCH)],
    "ThresholdMissed": [lambda: with_passing_spec(MISSED)],
    "OOMKilled": [lambda: Tree().status(604, "Failed", terminated(603, "OOMKilled"), pod=STRANGER)],
}


def cases(table):
    return [
        pytest.param(cause, make, id=f"{cause}-{index}") for cause in table for index, make in enumerate(table[cause])
    ]


def test_every_cause_has_both_kinds_of_case():
    assert SHOWN.keys() == BESIDE_THE_POINT.keys() == CAUSES.keys()


@pytest.mark.parametrize(("cause", "make"), cases(SHOWN))
def test_the_cause_comes_first(tmp_path, cause, make):
    best = diagnose(make().write(tmp_path))["findings"][0]
    assert best["cause"] == cause, best
    assert best["recommendation"]


@pytest.mark.parametrize(("cause", "make"), cases(BESIDE_THE_POINT))
def test_a_signature_alone_is_no_cause(tmp_path, cause, make):
    assert causes(diagnose(make().write(tmp_path))) == ["Undetermined"]


def test_a_lone_build_log_says_what_it_cannot_rule_out(tmp_path):
    root = Tree().says(ERROR, HOOK).write(tmp_path)
    (alone,) = diagnose(root / "build-log.txt")["findings"]
    assert alone["notRuledOut"] == ["LivenessKill", "LeaseLost", "Crash"]
    assert "NODE/kubelet.log" in alone["missing"]
    assert diagnose(root)["findings"][0]["notRuledOut"] == []


def test_undetermined_lists_the_missing_files(tmp_path):
    tree = Tree()
    del tree.logs["kind-worker2/kubelet.log"], tree.logs["kind-worker/containerd.log"]
    (found,) = diagnose(tree.write(tmp_path))["findings"]
    assert found["missing"] == ["NODE/containerd.log", "kind-control-plane/kubelet.log", "kind-worker2/kubelet.log"]


@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("LeaseLost", SHOWN["LeaseLost"][0]),
        ("Crash", SHOWN["Crash"][0]),
        ("PodDoesNotFitANode", no_fit),
        ("Image", SHOWN["Image"][0]),
        ("SlowExit", slow_exit),
        ("Undetermined", Tree),
        ("Undetermined", lambda: Tree().control("apiserver", 45, HOOK)),
    ],
)
def test_a_kind_export_needs_no_test(tmp_path, cause, make):
    best = diagnose(make().write(tmp_path, build_log=False) / SUITE)["findings"][0]
    assert best["cause"] == cause
    assert best.get("confidence") != "High"


def test_a_job_that_passed_has_no_findings(tmp_path):
    tree = ending(liveness(612), "SUCCESS! -- 1 Passed | 0 Failed", "+ EXIT_VALUE=0")
    tree.specs = [spec(output=[HOOK], state=None)]
    assert diagnose(tree.write(tmp_path))["findings"] == []


def test_a_suite_that_passed_does_not_hide_a_timeout(tmp_path):
    tree = ending(Tree(noise=False).no_suite(), "SUCCESS! -- 9 Passed", "Process did not finish before 1h0m0s timeout")
    assert causes(diagnose(tree.write(tmp_path))) == ["ProwStoppedTheJob"]


def test_each_failure_gets_its_own_cause(tmp_path):
    tree = slow_exit()
    tree.specs = [
        spec(namespace=OTHER, name="prunes"),
        spec(),
        spec(ERROR, HOOK, namespace="e2e-late", name="waters", fails=800),
    ]
    found = [(each["cause"], each["subject"].split("] ")[1]) for each in diagnose(tree.write(tmp_path))["findings"]]
    assert found == [("WebhookUnreachable", "waters"), ("SlowExit", "picks every apple"), ("Undetermined", "prunes")]
