"""The cluster's time, which is the running loop's."""

import asyncio
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import looptime

EPOCH = 1_767_225_600
"""2026-01-01T00:00:00Z, when the loop's time is 0."""
END_OF_TIME = 8 * 24 * 3600


def seconds():
    return asyncio.get_running_loop().time()


def now():
    """Microseconds since the epoch."""
    return EPOCH * 1_000_000 + round(seconds() * 1_000_000)


def timestamp():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now() // 1_000_000))


def later(delay, callback, *arguments):
    return asyncio.get_running_loop().call_later(delay, callback, *arguments)


class _InlineExecutor(ThreadPoolExecutor):
    """Does a thread's work at once. While a real thread works, virtual time passes by however long that takes."""

    def submit(self, function, /, *arguments, **options):
        future = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def virtual_time():
    """Makes the running loop start at 0 and jump from timer to timer. A test that would wait for ever fails."""
    loop = looptime.patch_event_loop(asyncio.get_running_loop(), _enabled=False)
    loop.setup_looptime(start=0, end=END_OF_TIME, noop_cycles=0)
    loop.set_default_executor(_InlineExecutor())
    with loop.looptime_enabled():
        # With no timer to jump to, looptime would really wait.
        last = loop.call_at(END_OF_TIME + 1, lambda: None)
        yield
        last.cancel()
