"""What, beside quota and Kueue's own pace, can keep a Workload from being admitted."""

from enum import StrEnum


class Wait(StrEnum):
    """The values are the keys of the column `waits`."""

    HEAD = "headOfLine"
    SIBLING_HEAD = "siblingHead"
    VICTIMS = "behindPreemptor"
    TOPOLOGY = "topology"
    GATE = "podsReadyGate"
    TIMEOUT = "podsReadyTimeout"
    CHECK = "admissionCheck"
    STALL = "kueueStalled"
