"""What happened in the queue during one step, over time, as the charts take it."""

from kueuebench.analysis.queue_history import QueueHistory
from kueuebench.analysis.stats import nearest_rank
from kueuebench.api.log import SECOND
from kueuebench.report.scrapes import Line
from kueuebench.report.source import Counted, Source

_WAIT_POINTS = 40


class Queueing:
    """One step, and its queue's history."""

    def __init__(self, counted: Counted) -> None:
        history = counted.data.reduced(QueueHistory)
        self.counted = counted
        self.lives = history.lives
        self.pending = history.pending
        self.admitted = history.admitted
        self.held = history.held

    @property
    def evictions(self) -> int:
        return sum(len(life.evictions) for life in self.lives.values())

    @property
    def classes(self) -> dict[str, int]:
        """Each class's priority, lowest first."""
        priorities = {life.job_class: life.priority for life in self.lives.values()}
        return dict(sorted(priorities.items(), key=lambda item: item[1]))


def of(source: Source) -> list[Queueing]:
    """Of each step that went through Kueue and has a whole log. What its clean-up did is left out."""
    return [Queueing(counted) for counted in source.timed if not counted.step.direct]


def featured(steps: list[Queueing]) -> list[Queueing]:
    """For each scenario, its largest step; of those, the one with the most evictions, and then the first."""
    by_scenario: dict[str, list[Queueing]] = {}
    for one in steps:
        if one.lives:
            by_scenario.setdefault(one.counted.step.scenario, []).append(one)
    return [max(own, key=lambda one: (one.counted.step.count, one.evictions)) for own in by_scenario.values()]


def waits(source: Source, counted: Counted) -> dict[int, Line]:
    """By percentile: the queue wait, in seconds, of the step's Jobs that had reserved quota by then."""
    reserved = sorted(counted.data.reduced(QueueHistory).waits)
    found: dict[int, Line] = {50: [], 95: []}
    so_far: list[int] = []
    stride = 1 + len(reserved) // _WAIT_POINTS
    for first in range(0, len(reserved), stride):
        more = reserved[first : first + stride]
        so_far = sorted(so_far + [wait for _, wait in more])
        for percent, line in found.items():
            line.append((more[-1][0], nearest_rank(so_far, percent) / SECOND))
    return found
