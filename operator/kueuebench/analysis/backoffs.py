"""Whether an evicted Workload stays out for as long as Kueue said that it would."""

from kueuebench.api import units
from kueuebench.api.log import SECOND, Event


def starts_anew(event: Event) -> bool:
    """A plain pod that is sent again does, and so does somebody's Workload that is made active again."""
    return event.event == "workload_created" or (event.event == "requeued" and event.reason == "Reactivated")


class Backoffs:
    """Of the evictions for one reason. All times are Kueue's own, in whole seconds."""

    def __init__(self, reason: str) -> None:
        self._reason = reason
        self._evicted: set[str | None] = set()
        self._until: dict[str | None, int] = {}

    def take(self, event: Event) -> str | None:
        """Gives what is wrong, if this is a reservation that came too soon."""
        if starts_anew(event):
            self._until.pop(event.job, None)
            self._evicted.discard(event.job)
        elif event.event == "evicted" and event.reason == self._reason:
            self._evicted.add(event.job)
        elif event.event == "backoff" and event.reported_at:
            self._until[event.job] = event.reported_at
        elif event.event == "quota_reserved":
            until = self._until.pop(event.job, 0)
            is_ours = event.job in self._evicted
            self._evicted.discard(event.job)
            if is_ours and event.reported_at and until - event.reported_at > SECOND:
                early = units.show_ms((until - event.reported_at) / 1000)
                return f"{event.job} reserved quota again {early} before the end of its backoff"
        return None
