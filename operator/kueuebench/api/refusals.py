"""Why Kueue says that a Workload waits. Before 0.19 nearly every reason is Pending, and only the message tells."""

import re
from enum import StrEnum

_TOPOLOGY = re.compile(r'topology "|topology domains|requires Topology')
_RULED_OUT = re.compile(r"flavor (\S+) doesn't match|untolerated taint .*? in flavor ([\w.-]+)")


class Refusal(StrEnum):
    """The kinds that lead to different advice."""

    QUOTA = "quota"
    TOPOLOGY = "topology"
    PREEMPTING = "preempting"
    """It has victims, and waits for them to leave."""
    PASSED_OVER = "passed over"
    """It fitted, but another queue's head came first in the same cycle."""
    PODS_READY = "pods ready"
    OTHER = "other"

    @classmethod
    def of(cls, reason: str | None, message: str | None) -> "Refusal":
        said = message or ""
        if reason == "WaitingForPodsReady" or "to be in PodsReady condition" in said:
            return cls.PODS_READY
        if "no longer fits" in said or "overlapping preemption targets" in said:
            return cls.PASSED_OVER
        if reason == "WaitingForPreemptedWorkloads" or "Pending the preemption of" in said:
            return cls.PREEMPTING
        if reason == "TopologyPlacementFailed" or ("opology" in said and _TOPOLOGY.search(said)):
            return cls.TOPOLOGY
        if reason == "WaitingForQuota" or "insufficient unused quota" in said:
            return cls.QUOTA
        return cls.OTHER


def flavors_ruled_out(message: str) -> set[str]:
    """Those of which Kueue says that their labels or taints do not suit the Workload."""
    return {by_labels or by_taints for by_labels, by_taints in _RULED_OUT.findall(message)}
