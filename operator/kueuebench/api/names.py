"""Names that the cluster sees."""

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
DURATION_ANNOTATION = f"{GROUP}/duration"
# On a namespace's runner, these tell the command line where the operator's server is.
URL_ANNOTATION = f"{GROUP}/url"
SERVICE_ANNOTATION = f"{GROUP}/service"

RUNNER = "benchmark-runner"
AUDIENCE = "kueuebench"
# The apiserver's service proxy drops Authorization, so the token travels in a header of its own.
TOKEN_HEADER = "X-Kueuebench-Token"
SYSTEM_NAMESPACE = "kueuebench-system"
OPERATOR = "kueuebench"

KUEUE_GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = f"{KUEUE_GROUP}/queue-name"
PRIORITY_LABEL = f"{KUEUE_GROUP}/priority-class"


def runner_user(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{RUNNER}"


def run_prefix(run_uid: str) -> str:
    """What the name of every object of a run starts with. The run's own name may be too long for that."""
    return f"kb-{run_uid.replace('-', '')[:12]}"
