"""What the record may say of other people's Workloads. Free text is left out unless it is known to be harmless."""

import hashlib
import re

from kueuebench.api.log import Event
from kueuebench.api.names import Json

# How the scheduler's own refusals begin. They name flavors, resources and the Workload's own queues. Other messages
# come from job controllers and admission checks, or tell of a preemptor, and may hold any name or a command's output.
_OF_THE_SCHEDULER = (
    "couldn't assign flavors",
    "Workload no longer fits",
    "Workload has overlapping preemption targets",
    "Workload namespace doesn't match",
    "waiting for all admitted workloads to be in PodsReady condition",
    "LocalQueue ",
    "ClusterQueue ",
)
_NEVER_ADMITTED = re.compile(r"validation failed|LimitRange")
_POD_SET = re.compile(r"pod set [^\s:]+")


def job_name(metadata: Json, *, hashed: bool, is_changed: bool) -> str:
    """Unique even where a name is used again. A digest is of the UID, so guessing names does not undo it."""
    version = f".{metadata.get('generation', 0)}" if is_changed else ""
    if hashed:
        return f"w-{hashlib.sha256(metadata['uid'].encode()).hexdigest()[:16]}{version}"
    return f"{metadata['namespace']}/{metadata['name']}@{metadata['uid'][:8]}{version}"


def message(event: Event, *, hashed: bool) -> str | None:
    """As much of the event's message as may be stored."""
    if event.event == "check_changed":  # the name of an AdmissionCheck
        return event.message
    if event.event != "pending" or event.message is None:
        return None
    if event.message.startswith(_OF_THE_SCHEDULER):
        return _POD_SET.sub("a pod set", event.message) if hashed else event.message
    gist = _NEVER_ADMITTED.search(event.message)
    return gist[0] if gist else None
