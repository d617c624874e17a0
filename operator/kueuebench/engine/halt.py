"""How a run is stopped. The engine asks at each wait, so it is never cut off between two writes."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from kueuebench.api.record import Ending
from kueuebench.api.run import Phase
from kueuebench.kube.errors import ApiError
from kueuebench.scenarios.site import Problem

T = TypeVar("T")
TICK_SECONDS = 0.05
MAX_PROBLEMS_TOLD = 6
logger = logging.getLogger(__name__)


class RunEndedError(Exception):
    """The run ends here, with what it has measured."""

    def __init__(self, reason: str, message: str, phase: Phase = "Failed") -> None:
        super().__init__(message)
        self.ending = Ending(phase=phase, reason=reason, message=message)


class RefusalError(RunEndedError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems[0].reason, ".\n".join(problem.message for problem in problems[:MAX_PROBLEMS_TOLD]))


class PausedError(Exception):
    """The platform paused all runs. The step is removed, and repeated later."""


class ShutdownError(Exception):
    """The operator is exiting. The next one goes on from the checkpoint."""


def ending_for(error: Exception) -> Ending:
    if isinstance(error, RunEndedError):
        return error.ending
    if isinstance(error, ApiError) and error.status == 403:
        return Ending(
            phase="Failed", reason="Forbidden", message=f"{error}; restore that right and apply the run again"
        )
    if isinstance(error, ApiError):
        return Ending(
            phase="Failed",
            reason="KueueNotReady" if "kueue" in str(error) and "webhook" in str(error) else "ApiError",
            message=str(error),
        )
    logger.error("A run hit a bug", exc_info=error)
    return Ending(
        phase="Failed",
        reason="InternalError",
        message=f"{error!r}; this is a bug in kueuebench, and the operator's log has the traceback",
    )


@dataclass(frozen=True)
class Halt:
    check: Callable[[], None]
    """Raises one of the errors above if the work must stop."""

    def also(self, check: Callable[[], None]) -> "Halt":
        def both() -> None:
            self.check()
            check()

        return Halt(both)

    async def until(self, done: Callable[[], bool]) -> None:
        self.check()
        while not done():
            await asyncio.sleep(TICK_SECONDS)
            self.check()

    async def during(self, work: Coroutine[Any, Any, T]) -> T:
        """The work's result. The work is cancelled if the run must stop first."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                self.check()
                await asyncio.wait([task], timeout=TICK_SECONDS)
            return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
