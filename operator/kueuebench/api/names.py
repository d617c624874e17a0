"""Names that the cluster sees."""

import re
from typing import Any

Json = dict[str, Any]

GROUP = "kueuebench.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
RUNS = "benchmarkruns"
SCHEDULES = "benchmarkschedules"
FINALIZER = f"{GROUP}/clean-up"

RUN_LABEL = f"{GROUP}/run-uid"
SCENARIO_LABEL = f"{GROUP}/scenario"
STEP_LABEL = f"{GROUP}/step"
SCHEDULE_LABEL = f"{GROUP}/schedule"
RUN_NOW_ANNOTATION = f"{GROUP}/run-now"
# A schedule ends its own run with this, since the operator never writes to a spec.
REPLACED_ANNOTATION = f"{GROUP}/replaced"
# On the operator's Lease. No webhook of Kueue's covers a Lease, so it works while Kueue is down.
SUMMARY_ANNOTATION = f"{GROUP}/summary"
PAUSED_ANNOTATION = f"{GROUP}/paused"
DURATION_ANNOTATION = f"{GROUP}/duration"
STOP_DELAY_ANNOTATION = f"{GROUP}/stop-delay"
# On a namespace's runner, these tell the command line where the operator's server is. The first may also be on
# SYSTEM_NAMESPACE itself, for when the service proxy fails.
URL_ANNOTATION = f"{GROUP}/url"
SERVICE_ANNOTATION = f"{GROUP}/service"
# On a runner: the namespaces whose runs may send as it.
ALLOW_FROM_ANNOTATION = f"{GROUP}/allow-from"
# What the sandbox adds to a set-up's objects. The first is the delay of the stand-in that answers an AdmissionCheck.
STAND_IN_ANNOTATION = f"{GROUP}/stand-in-delay"
CONTROLLER_ANNOTATION = f"{GROUP}/controller-name"
SANDBOX_NODE_LABEL = f"{GROUP}/sandbox-node"
KWOK_ANNOTATION = "kwok.x-k8s.io/node"

RUNNER = "benchmark-runner"
RUNNER_ROLE = "kueuebench-runner"
PLATFORM_RUNNER_ROLE = "kueuebench-platform-runner"
AUDIENCE = "kueuebench"
# The apiserver's service proxy drops Authorization, so the token travels in a header of its own.
TOKEN_HEADER = "X-Kueuebench-Token"
SYSTEM_NAMESPACE = "kueuebench-system"
OPERATOR = "kueuebench"
# An account beside the operator's own. Its token is the one that goes to metrics ports.
SCRAPER = "kueuebench-scraper"
# In a Job's pod. Others may be injected beside it.
LOAD_CONTAINER = "load"

KUEUE_GROUP = "kueue.x-k8s.io"
HOSTNAME_LABEL = "kubernetes.io/hostname"
QUEUE_LABEL = f"{KUEUE_GROUP}/queue-name"
PRIORITY_LABEL = f"{KUEUE_GROUP}/priority-class"
POD_GROUP_LABEL = f"{KUEUE_GROUP}/pod-group-name"
# A label and a finalizer of the plain pods that Kueue manages.
MANAGED = f"{KUEUE_GROUP}/managed"
ADMISSION_GATE = f"{KUEUE_GROUP}/admission"
# Kueue's reasons for a Workload that is Finished without its work being done.
WORKLOAD_FAILURES = ("Failed", "FailedToStart", "OutOfSync", "OwnerNotFound")
MULTIKUEUE = f"{KUEUE_GROUP}/multikueue"
KUEUE_NAMESPACE = "kueue-system"


def runner_user(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{RUNNER}"


def queue_key(namespace: str | None, name: str) -> str:
    """What a plan calls a LocalQueue: NAME in the run's own namespace, which is None here, and else NAMESPACE/NAME."""
    return f"{namespace}/{name}" if namespace else name


def queue_namespace(key: str) -> str | None:
    return key.rpartition("/")[0] or None


def queue_name(key: str) -> str:
    return key.rpartition("/")[2]


def run_prefix(run_uid: str) -> str:
    """What the name of every object of a run starts with. The run's own name may be too long for that."""
    return f"kb-{run_uid.replace('-', '')[:12]}"


def without_run(name: str) -> str:
    """A temporary queue's name as its scenario has it, which is the same in every run. Other names stay."""
    return re.sub(r"^kb-[0-9a-f]{12}-[0-9a-f]{6}-", "", name)
