"""The one clock behind every recorded time: monotonic, and set against the wall clock once."""

import time

_OFFSET = time.time_ns() - time.monotonic_ns()


def now() -> int:
    """Microseconds since the epoch."""
    return (time.monotonic_ns() + _OFFSET) // 1000
