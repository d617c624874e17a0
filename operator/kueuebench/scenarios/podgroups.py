"""The PodGroup of each gang scheduler, and how a pod joins one."""

from kueuebench.api.names import Json

VOLCANO = "scheduling.volcano.sh/v1beta1"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
KUBE_BATCH = ["scheduling.incubator.k8s.io/v1alpha1", "scheduling.sigs.dev/v1alpha2"]
APIS = [COSCHEDULING, VOLCANO, *KUBE_BATCH]


def is_needed_by(scheduler: str) -> bool:
    return "volcano" in scheduler or "kube-batch" in scheduler


def api_for(scheduler: str, served: list[str]) -> str | None:
    """A name that tells which scheduler it is decides. Otherwise the first API that the cluster serves does."""
    candidates = [VOLCANO] if "volcano" in scheduler else KUBE_BATCH if "kube-batch" in scheduler else APIS
    return next((api for api in candidates if api in served), None)


def membership(api: str, group: str) -> tuple[Json, Json]:
    """The labels and the annotations that put a pod in the group."""
    if api == COSCHEDULING:
        return {"scheduling.x-k8s.io/pod-group": group}, {}
    return {}, {"scheduling.k8s.io/group-name": group}
