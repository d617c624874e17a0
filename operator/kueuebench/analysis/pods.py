"""When a pod's container really ran.

A kubelet reports a start up to a second late and an exit seconds late, and never shows a short pod running. But it
stamps both on the container, in whole seconds of the node's clock. Those stamps, what the watch saw and the duration
that the container was given each bound the true times.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from kueuebench.api.log import SECOND

# What the apiserver and the watch may add to a report that the node made at once.
PROMPT = 250_000


class Untimed(StrEnum):
    """Why some containers have no times, the graver reason first."""

    CLOCK_IS_OFF = "the containers' times do not fit what the watch saw, so a node's clock is off or the watch was late"
    NO_STAMPS = "a node did not report when a container started and ended"


class Span(NamedTuple):
    """An instant that is only known to lie between two others."""

    earliest: int
    latest: int

    @property
    def middle(self) -> int:
        return (self.earliest + self.latest) // 2

    def within(self, earliest: int, latest: int) -> "Span":
        """Narrowed by further bounds. Where they contradict it, its own nearest end stands."""
        first = min(max(self.earliest, earliest), self.latest)
        return Span(first, max(first, min(self.latest, latest)))


class Lifetime(NamedTuple):
    """When a container started and exited."""

    start: Span
    exit: Span
    started_at: int
    exited_at: int
    """These two are the best estimates."""


@dataclass(slots=True)
class PodTimes:
    """All in microseconds. A stamp is on the node's clock, and the rest is when the watch delivered it."""

    job: str
    duration: int
    created_at: int
    node: str | None = None
    scheduled_at: int | None = None
    was_unschedulable: bool = False
    running_at: int | None = None
    evicted_at: int | None = None
    finished_at: int | None = None
    succeeded: bool = False
    start_stamp: int | None = None
    exit_stamp: int | None = None
    lifetime: Lifetime | None = None
    """None if the container is not known to have started."""
    is_timed: bool = False
    """Whether `lifetime` is good to a second. If not, only its bounds hold."""
    name: str = ""
    is_queued: bool = False
    """Whether it waits at Kueue's admission gate."""
    ungated_at: int | None = None

    @property
    def schedulable_at(self) -> int:
        """No scheduler looks at a pod while it has a gate."""
        return self.ungated_at or self.created_at

    def take(self, kind: str, at: int, stamp: int | None, reason: str | None, node: str | None) -> None:
        match kind:
            case "pod_ungated":
                self.ungated_at, self.is_queued = at, False
            case "pod_blocked":
                self.was_unschedulable = self.was_unschedulable or reason == "Unschedulable"
            case "pod_scheduled":
                self.scheduled_at, self.node = at, node
            case "pod_running":
                self.running_at, self.start_stamp = at, stamp
            case "pod_ran":
                self.start_stamp = stamp
            case "pod_finished":
                self.finished_at, self.exit_stamp, self.succeeded = at, stamp, reason == "Succeeded"

    @property
    def started_at(self) -> int | None:
        return self.lifetime.started_at if self.lifetime and self.is_timed else None

    @property
    def has_run(self) -> bool:
        return bool(self.running_at or self.start_stamp or self.succeeded)


def _is_prompt(pod: PodTimes) -> bool:
    """Whether what the watch saw agrees with the stamps and the duration.

    A simulated container exists only in its reports, which are then the finer measure. A real one's may agree so and
    still be a second late.
    """
    reports = [(pod.running_at, pod.start_stamp), (pod.finished_at, pod.exit_stamp)]
    if pod.running_at is None or any(at and stamp and at > stamp + SECOND + PROMPT for at, stamp in reports):
        return False
    if pod.succeeded and pod.finished_at and pod.duration:
        return abs(pod.finished_at - pod.running_at - pod.duration) <= PROMPT
    return True


def _clock_is_off(pod: PodTimes) -> bool:
    """Whether a stamp lies after the report that carried it, or the start well before the binding."""
    bound, reported = pod.scheduled_at or pod.created_at, pod.running_at or pod.finished_at or 0
    if pod.start_stamp and not bound - 2 * SECOND <= pod.start_stamp <= reported + PROMPT:
        return True
    return bool(pod.exit_stamp and pod.exit_stamp > (pod.finished_at or 0) + PROMPT)


def _lifetime(pod: PodTimes, end: int, *, use_stamps: bool) -> Lifetime:
    bound, finished = pod.scheduled_at or pod.created_at, pod.finished_at or end
    start, exit = Span(bound, pod.running_at or finished), Span(bound, finished)
    if use_stamps and pod.start_stamp:
        start = start.within(pod.start_stamp, pod.start_stamp + SECOND)
    if use_stamps and pod.exit_stamp:
        exit = exit.within(pod.exit_stamp, pod.exit_stamp + SECOND)
    if not pod.succeeded:
        # Until something stops it, it runs. When one that failed by itself did so, only its stamp tells.
        undisturbed_until = pod.evicted_at or (start.earliest if pod.finished_at else end)
        exit = exit.within(min(start.earliest + pod.duration, undisturbed_until), exit.latest)
        return Lifetime(start, exit, start.middle, max(start.middle, exit.middle))
    # It cannot have succeeded in less than its duration.
    start = start.within(start.earliest, exit.latest - pod.duration)
    exit = exit.within(start.earliest + pod.duration, exit.latest)
    if exit.earliest > start.latest + pod.duration:  # it overran
        return Lifetime(start, exit, start.middle, exit.middle)
    started_at = start.within(exit.earliest - pod.duration, start.latest).middle
    return Lifetime(start, exit, started_at, min(started_at + pod.duration, finished))


def skewed_nodes(pods: Iterable[PodTimes]) -> set[str | None]:
    return {pod.node for pod in pods if pod.has_run and _clock_is_off(pod)}


def settle(
    pods: Sequence[PodTimes], end: int, *, simulated: bool, skewed: Set[str | None] | None = None
) -> Untimed | None:
    """Sets each pod's `lifetime`, and says why some have no times, if so. `end` is the end of the log.

    `skewed` are the nodes whose clocks are off, where more pods than these have shown that.
    """
    ran = [pod for pod in pods if pod.has_run]
    if skewed is None:
        skewed = skewed_nodes(ran)
    why = None
    for pod in ran:
        if simulated and pod.running_at and pod.node not in skewed and _is_prompt(pod):
            start, exit = pod.running_at, pod.finished_at or end
            pod.lifetime, pod.is_timed = Lifetime(Span(start, start), Span(exit, exit), start, exit), True
            continue
        has_stamps = bool(pod.start_stamp and (pod.exit_stamp or not pod.succeeded))
        pod.is_timed = has_stamps and pod.node not in skewed
        pod.lifetime = _lifetime(pod, end, use_stamps=pod.node not in skewed)
        if pod.node in skewed:
            why = Untimed.CLOCK_IS_OFF
        elif not has_stamps:
            why = why or Untimed.NO_STAMPS
    return why
