"""Keeps the garbage collector's pauses short, and hands free memory back."""

import asyncio
import ctypes
import gc
import os
from collections.abc import Callable

IDLE_LOOK_SECONDS = 5
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def tune_gc() -> None:
    """What is loaded by now stays, so the collector need never look at it."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)


def share_one_heap() -> None:
    """glibc and Arrow's own allocator give each thread a heap, and keep each at its peak. Threads take turns anyway.

    Call it before pyarrow is imported. `pyarrow.set_memory_pool` would not reach what Arrow's C++ code allocates.
    """
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


async def release_when_idle(is_busy: Callable[[], bool]) -> None:
    """Frees what ended runs have left. That holds up the event loop, so it waits until no run is measuring."""
    was_busy = False
    while True:
        await asyncio.sleep(IDLE_LOOK_SECONDS)
        if was_busy and not is_busy():
            gc.collect()
            if hasattr(_LIBC, "malloc_trim"):
                _LIBC.malloc_trim(0)
        was_busy = is_busy()
