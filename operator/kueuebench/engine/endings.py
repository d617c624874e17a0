"""How a run ends early. Every ending is a RunEndedError. The operator's own exit is a cancellation, and ends no run."""

import asyncio
import logging
from typing import NoReturn

from kueuebench.api.record import Ending
from kueuebench.api.run import Phase
from kueuebench.kube.errors import ApiError
from kueuebench.scenarios.site import Problem

MAX_PROBLEMS_TOLD = 6
logger = logging.getLogger(__name__)


class RunEndedError(Exception):
    """The run ends here, with what it has measured."""

    def __init__(self, reason: str, message: str, phase: Phase = "Failed") -> None:
        super().__init__(message)
        self.ending = Ending(phase=phase, reason=reason, message=message)

    @classmethod
    def of(cls, ending: Ending) -> "RunEndedError":
        return cls(ending.reason, ending.message, ending.phase)


def refusal(problems: list[Problem]) -> RunEndedError:
    """The ending of a run that may not start."""
    message = ".\n".join(problem.message for problem in problems[:MAX_PROBLEMS_TOLD])
    return RunEndedError(problems[0].reason, message)


def ending_for(error: Exception) -> Ending:
    if isinstance(error, RunEndedError):
        return error.ending
    if not isinstance(error, ApiError):
        logger.error("A run hit a bug", exc_info=error)
        message = f"{error!r}; this is a bug in kueuebench, and the operator's log has the traceback"
        return Ending(phase="Failed", reason="InternalError", message=message)
    if error.status == 403:
        message = f"{error}; restore that right and apply the run again"
        return Ending(phase="Failed", reason="Forbidden", message=message)
    # The apiserver names a failed webhook only in its message.
    is_kueues = "kueue" in str(error) and "webhook" in str(error)
    return Ending(phase="Failed", reason="KueueNotReady" if is_kueues else "ApiError", message=str(error))


class StopSignal:
    """The user's wish to end a run. Waiting and measuring give way to it; clean-up does not listen."""

    def __init__(self) -> None:
        self.is_deleted = False
        self._raised = asyncio.Event()

    def cancel(self) -> None:
        self._raised.set()

    def delete(self) -> None:
        self.is_deleted = True
        self._raised.set()

    def _error(self) -> RunEndedError:
        if self.is_deleted:
            return RunEndedError("Deleted", "The run was deleted", "Cancelled")
        return RunEndedError("Cancelled", "The run was cancelled", "Cancelled")

    def check(self) -> None:
        if self._raised.is_set():
            raise self._error()

    async def alarm(self) -> NoReturn:
        await self._raised.wait()
        raise self._error()
