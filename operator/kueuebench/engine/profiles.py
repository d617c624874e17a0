"""Kueue's pprof profiles for one step: CPU from the step's start, then the heap."""

import asyncio
from collections.abc import Callable

from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt
from kueuebench.engine.halt import TICK_SECONDS
from kueuebench.engine.services import Bench
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.http import transport_to
from kueuebench.kube.tls import trusting

CPU_SECONDS = 10
_TIMEOUT = CPU_SECONDS + 20


async def _fetch(url: str) -> bytes:
    async with asyncio.timeout(_TIMEOUT), transport_to(url, trusting(None)) as transport:
        response = await transport.send("GET", "", None, (), None, idle_timeout=_TIMEOUT)
        body = await response.read()
    if response.status != 200:
        raise ApiError.from_reply(response.status, body)
    return body


def is_wanted(bench: Bench, step: Step) -> bool:
    """For the first of a scenario's largest steps through Kueue."""
    candidates = [other for other in bench.record.steps if other.scenario == step.scenario and not other.direct]
    return bool(bench.record.spec.pprof) and max(candidates, key=lambda other: other.count).index == step.index


async def take(bench: Bench, step: Step, attempt: Attempt, warn: Callable[[str, str], None]) -> None:
    base = (bench.services.settings().kueue.pprof_url or "").rstrip("/")
    while attempt.started_at is None:
        await asyncio.sleep(TICK_SECONDS)
    for kind, route in (("cpu", f"profile?seconds={CPU_SECONDS}"), ("heap", "heap")):
        try:
            data = await _fetch(f"{base}/debug/pprof/{route}")
        except (ApiError, OSError) as error:
            trouble = reason(error)
            warn("ProfileMissing", f"Kueue's {kind} profile of scenario {step.scenario} could not be taken: {trouble}")
        else:
            await asyncio.to_thread(bench.store.attach, f"kueue-{kind}-{step.scenario}.pprof", data)
