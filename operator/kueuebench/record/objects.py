"""Reading the parts that Kubernetes objects have in common."""

from datetime import datetime
from functools import lru_cache

from kueuebench.api.log import SECOND
from kueuebench.api.names import RUN_LABEL, Json

ABSENT: Json = {}


@lru_cache(maxsize=4096)
def reported(text: str | None) -> int | None:
    return round(datetime.fromisoformat(text).timestamp() * SECOND) if text else None


def conditions(obj: Json) -> dict[str, Json]:
    return {condition["type"]: condition for condition in obj.get("status", ABSENT).get("conditions") or ()}


def is_true(found: dict[str, Json], kind: str) -> bool:
    return bool(found.get(kind, ABSENT).get("status") == "True")


def owner(obj: Json, kind: str) -> Json | None:
    return next((ref for ref in obj["metadata"].get("ownerReferences") or () if ref["kind"] == kind), None)


def owned_by_run(obj: Json, run_uid: str) -> bool:
    for reference in obj["metadata"].get("ownerReferences") or ():  # noqa: SIM110 - a generator costs, on every delivery
        if reference["uid"] == run_uid:
            return True
    return False


def workload_run(workload: Json) -> str | None:
    """The run that a Workload is labelled with. A Job's labels reach its Workload only through the pod template."""
    template = (workload.get("spec", ABSENT).get("podSets") or [ABSENT])[0].get("template", ABSENT)
    labels = (template.get("metadata", ABSENT).get("labels") or ABSENT, workload["metadata"].get("labels") or ABSENT)
    return next((str(found[RUN_LABEL]) for found in labels if RUN_LABEL in found), None)


def last_write(obj: Json) -> int | None:
    """When the apiserver last changed the object, on its clock, in whole seconds."""
    times = [entry.get("time", "") for entry in obj["metadata"].get("managedFields") or ()]
    return reported(max(times)) if times else None
