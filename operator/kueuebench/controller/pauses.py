"""Keeps the event loop, which takes every timestamp, from waiting on other threads or on the collector."""

import ctypes
import gc
import sys

import pyarrow as pa


def make_rare() -> None:
    sys.setswitchinterval(0.001)
    pa.set_memory_pool(pa.system_memory_pool())
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)


def release_memory() -> None:
    """Frees what ended runs have left. It holds up the event loop, so no run may be measuring."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)
