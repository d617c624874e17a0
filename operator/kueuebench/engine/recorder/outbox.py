"""The rows of one attempt on their way to the controller."""

from collections.abc import Callable

from kueuebench.api.log import Event, Sample
from kueuebench.engine.recorder.link import Channel
from kueuebench.engine.recorder.messages import Counts, Rows

# Few enough to be pickled in about a millisecond.
MAX_EVENTS = 250


class Outbox:
    """Batches them, since a message for each would cost more than the event did."""

    def __init__(self, channel: Channel, counts: Callable[[], Counts]) -> None:
        self._channel = channel
        self._counts = counts
        self._events: list[Event] = []
        self._gauges: list[Sample] = []

    def event(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) >= MAX_EVENTS:
            self.flush()

    def gauge(self, at: int, name: str, value: float) -> None:
        self._gauges.append(Sample(at, "recorder", "recorder", name, (), value))

    def flush(self) -> None:
        gaps = [event.reason or "" for event in self._events if event.event == "watch_gap"]
        self._channel.send(Rows(list(map(tuple, self._events)), gaps, self._gauges, self._counts()))
        self._events = []
        self._gauges = []
