"""Reading the parts that Kubernetes objects have in common."""

import re
from datetime import datetime
from functools import lru_cache

from kueuebench.api.log import SECOND
from kueuebench.api.names import RUN_LABEL, Json

ABSENT: Json = {}
# The run's prefix, then the step, the attempt and the job's number. A plain pod has its own number too.
_SENT_BY_A_RUN = re.compile(r"(kb-[0-9a-f]{12})(?:-\d+){3,4}")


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


def is_labelled_for(obj: Json, run_uid: str) -> bool:
    """In another namespace than the run's, this and the object's name stand for the owner reference."""
    return bool(obj["metadata"].get("labels", ABSENT).get(RUN_LABEL) == run_uid)


def workload_run(workload: Json) -> str | None:
    """The prefix of the run that sent a Workload's owner. Labels do not tell: they come along when a Job is copied."""
    for reference in workload["metadata"].get("ownerReferences") or ():
        if named := _SENT_BY_A_RUN.fullmatch(reference["name"]):
            return named[1]
    return None


def last_write(obj: Json) -> int | None:
    """When the apiserver last changed the object, on its clock, in whole seconds."""
    times = [entry.get("time", "") for entry in obj["metadata"].get("managedFields") or ()]
    return reported(max(times)) if times else None
