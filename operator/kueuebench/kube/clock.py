"""The one clock behind every recorded time: monotonic, and set against the wall clock only between runs."""

import time
from collections.abc import Callable

from kueuebench.api.conditions import timestamp
from kueuebench.api.log import moment


class Clock:
    """Whatever needs the time is given one, so that a test can run it in virtual time."""

    def __init__(
        self, monotonic_ns: Callable[[], int] = time.monotonic_ns, wall_ns: Callable[[], int] = time.time_ns
    ) -> None:
        self._monotonic_ns = monotonic_ns
        self._wall_ns = wall_ns
        self._offset = wall_ns() - monotonic_ns()

    def now(self) -> int:
        """Microseconds since the epoch."""
        return (self._monotonic_ns() + self._offset) // 1000

    def timestamp(self) -> str:
        return timestamp(moment(self.now()))

    @property
    def offset(self) -> int:
        """With this, another process on the machine can have the same clock."""
        return self._offset

    def with_offset(self, offset: int) -> "Clock":
        other = Clock(self._monotonic_ns, self._wall_ns)
        other._offset = offset
        return other

    def catch_up(self) -> None:
        """Follows a wall clock that has jumped ahead, as after a machine's sleep. No run may be measuring."""
        self._offset = max(self._offset, self._wall_ns() - self._monotonic_ns())
