"""Which part of an observed window was seen as it happened."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.analysis.spans import covered, merged
from kueuebench.api.log import SECOND, UNWATCHED, Event

SETTLING = 2 * SECOND
"""What Kueue writes this soon after the start or a gap, it may have decided before."""


@dataclass(frozen=True)
class Coverage:
    """An event at the start, or in a gap, is late: it tells what was found then, and not when that came about."""

    start: int
    end: int
    gaps: list[tuple[int, int]] = field(default_factory=list)
    """Merged. Each is from the last instant that was seen, up to and with the last late event."""
    causes: list[Event] = field(default_factory=list)
    """The first `watch_gap` of each reason."""

    @classmethod
    def read(cls, events: Iterable[Event], start: int, end: int) -> "Coverage":
        """A gap can be noticed long after it began, so this is a pass of its own before the fold."""
        spans = []
        causes: dict[str | None, Event] = {}
        since = None
        for event in events:
            if event.event == "watch_gap":
                since = min(event.observed_at, since or event.observed_at)
                causes.setdefault(event.reason, event)
            elif event.event == "watch_resumed" and since is not None:
                spans.append((since, event.observed_at))
                since = None
        if since is not None:
            spans.append((since, end))
        return cls(start, end, merged(span for span in spans if span[0] < span[1]), list(causes.values()))

    @property
    def missed(self) -> int:
        return covered(self.gaps, self.start, self.end)

    @property
    def seen(self) -> int:
        return self.end - self.start - self.missed

    @property
    def last_seen(self) -> int:
        return self.gap_start(self.end)

    @property
    def lost_a_namespace(self) -> bool:
        return any(event.reason == UNWATCHED for event in self.causes)

    def has_gap(self, since: int, until: int) -> bool:
        place = bisect_left(self.gaps, since, key=lambda gap: gap[1])
        return place < len(self.gaps) and self.gaps[place][0] < until

    def gap_start(self, at: int) -> int:
        """The last instant up to `at` that was seen."""
        return self.gaps[bisect_left(self.gaps, at, key=lambda gap: gap[1])][0] if self.has_gap(at, at) else at

    def is_late(self, at: int) -> bool:
        return at <= self.start or self.has_gap(at, at)

    def is_clear(self, since: int, until: int) -> bool:
        """Whether all of that time was seen as it happened."""
        return since > self.start and not self.has_gap(since, until)

    def is_settled(self, at: int) -> bool:
        """Whether the order of Kueue's decisions around that time is in the log."""
        return self.is_clear(at - SETTLING, at + SETTLING)

    def seen_until(self, at: int) -> int:
        """The time since the start, less the gaps."""
        return at - self.start - covered(self.gaps, self.start, at)
