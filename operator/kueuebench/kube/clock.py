"""The one clock behind every recorded time: monotonic, and set against the wall clock only between runs."""

import time

_offset = time.time_ns() - time.monotonic_ns()


def now() -> int:
    """Microseconds since the epoch."""
    return (time.monotonic_ns() + _offset) // 1000


def catch_up() -> None:
    """Follows a wall clock that has jumped ahead, as after a machine's sleep. No run may be measuring."""
    global _offset
    _offset = max(_offset, time.time_ns() - time.monotonic_ns())
