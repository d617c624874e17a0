"""Tells a refusal that stands from that of an apiserver which is starting.

Until it has read its roles an apiserver answers 403 to everyone, and until it has read its CRDs it may answer 404 for
their paths. Neither answer is marked as passing.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable

from kueuebench.kube.errors import ApiError

# Refusals are doubted for this long after a sign of a restart. Behind a balancer, /readyz may be another apiserver's.
DOUBT_SECONDS = 4
# A /readyz that looks like a start for longer than this is closed to us or broken, and no longer counts.
LONGEST_START_SECONDS = 60
_OUTAGES = (0, 502, 503)
# What /readyz answers before the roles are read, and then until all else is.
_STARTING = ("cannot get path", "[-]informer-sync", "[-]poststarthook/")


def _now() -> float:
    return asyncio.get_running_loop().time()


class Restarts:
    """One is shared by all the clients of a connection, so that what one request meets informs the others."""

    def __init__(self, readiness: Callable[[], Awaitable[str]]) -> None:
        """`readiness` gives the text of /readyz."""
        self._readiness = readiness
        self._asking = asyncio.Lock()
        self._last_sign = -math.inf
        self._asked_at = -math.inf
        self._starting_since: float | None = None

    async def explain(self, error: ApiError) -> ApiError:
        """The same error, or a transient one in place of a refusal that may come from a start."""
        if error.status in _OUTAGES:
            self._last_sign = _now()
            self._starting_since = None
        is_doubtful = error.status == 403 or (error.status == 404 and not error.names_an_object)
        if is_doubtful and await self._is_starting():
            return ApiError(503, f"the apiserver seems to be starting, and answers: {error}")
        return error

    def recovered(self) -> None:
        """A request has succeeded after failing, so the next start is a new one."""
        self._starting_since = None

    def _is_recent(self) -> bool:
        return _now() - self._last_sign < DOUBT_SECONDS

    async def _is_starting(self) -> bool:
        refused_at = _now()
        if self._is_recent():
            return True
        async with self._asking:
            # Requests that were refused together share one question.
            if not self._is_recent() and self._asked_at <= refused_at:
                await self._ask()
        return self._is_recent()

    async def _ask(self) -> None:
        answer = await self._readiness()
        now = self._asked_at = _now()
        if not any(sign in answer for sign in _STARTING):
            self._starting_since = None
            return
        if self._starting_since is None:
            self._starting_since = now
        if now - self._starting_since < LONGEST_START_SECONDS:
            self._last_sign = now
