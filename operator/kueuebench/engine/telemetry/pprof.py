"""Kueue's pprof profiles for one step: CPU from the step's start, then the heap."""

import asyncio
from collections.abc import Awaitable, Callable

from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.engine.telemetry.pages import Dial
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.tls import trusting

CPU_SECONDS = 10
_TIMEOUT = CPU_SECONDS + 20
_ROUTES = {"cpu": f"profile?seconds={CPU_SECONDS}", "heap": "heap"}


def is_wanted(record: RunRecord, step: Step) -> bool:
    """For the first of a scenario's largest steps through Kueue."""
    if not record.spec.pprof:
        return False
    candidates = [other for other in record.steps if other.scenario == step.scenario and not other.direct]
    return max(candidates, key=lambda other: other.count).index == step.index


class Profiler:
    """A profile that cannot be had is a warning, and costs the run nothing else."""

    def __init__(
        self, dial: Dial, url: str, attach: Callable[[str, bytes], Awaitable[None]], warn: Callable[[str, str], None]
    ) -> None:
        self._dial = dial
        self._url = url.rstrip("/")
        self._attach = attach
        self._warn = warn

    async def _fetch(self, route: str) -> bytes:
        connection = self._dial(f"{self._url}/debug/pprof/{route}", trusting(None), None)
        async with asyncio.timeout(_TIMEOUT), connection as transport:
            response = await transport.send("GET", "", None, (), None, idle_timeout=_TIMEOUT)
            body = await response.read()
        if response.status != 200:
            raise ApiError.from_reply(response.status, body)
        return body

    async def take(self, scenario: str) -> None:
        for kind, route in _ROUTES.items():
            try:
                data = await self._fetch(route)
            except (ApiError, OSError) as error:
                message = f"Kueue's {kind} profile of scenario {scenario} could not be taken: {reason(error)}"
                self._warn("ProfileMissing", message)
            else:
                await self._attach(f"kueue-{kind}-{scenario}.pprof", data)
