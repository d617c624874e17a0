"""The lines that are kept from the logs. Rules add their own with `signature`."""

import re
from dataclasses import dataclass

from kueuebench.diagnose.logs.entry import Entry, Role


@dataclass(frozen=True, eq=False)
class Signature:
    pattern: re.Pattern[str]
    roles: tuple[Role, ...]
    anywhere: bool
    """Whether it is kept when it names neither the test's namespace nor Kueue's."""

    def __contains__(self, entry: Entry) -> bool:
        return self.pattern.search(entry.text) is not None


SIGNATURES: list[Signature] = []


def signature(pattern: str, *roles: Role, anywhere: bool = False) -> Signature:
    """The pattern must suit both Python and RE2, so no look-around. A failed test's own text is always searched."""
    SIGNATURES.append(Signature(re.compile(pattern), roles, anywhere))
    return SIGNATURES[-1]


def union(signatures: list[Signature]) -> str:
    return "|".join(f"(?:{each.pattern.pattern})" for each in signatures)


# The life of a pod and of a Workload, which every timeline shows.
POD_CREATED = signature(r"SuccessfulCreate|Controller created pod", "controller-manager")
BOUND = signature(r"Successfully bound pod to node", "scheduler")
ABANDONED = signature(r"Delete event for unscheduled pod", "scheduler")
ADDED = signature(r"SyncLoop ADD", "kubelet")
STARTED = signature(r"Observed pod startup duration", "kubelet")
CONTAINER_STARTED = signature(r"ContainerStarted", "kubelet")
CONTAINER_DIED = signature(r"ContainerDied", "kubelet")
PUBLISHED = signature(r"Status for pod updated successfully", "kubelet")
DELETED = signature(r"SyncLoop DELETE", "kubelet", anywhere=True)
TERMINAL = signature(r"podIsTerminal=true", "kubelet", anywhere=True)
REMOVED = signature(r"SyncLoop REMOVE|Pod fully terminated and removed", "kubelet", anywhere=True)
RUNTIME = signature(r"RunPodSandbox for|StartContainer for|StopContainer for|exit event|TaskExit event", "containerd")
WORKLOAD_CREATED = signature(r"Workload create event", "kueue")
WORKLOAD_DELETED = signature(r"Workload delete event", "kueue")
TRIED = signature(r"Attempting to schedule workload", "kueue")
ADMITTED = signature(r"Workload successfully admitted|Workload assumed in the cache", "kueue")
UNSUSPENDED = signature(r"Job admitted, unsuspending", "kueue")
