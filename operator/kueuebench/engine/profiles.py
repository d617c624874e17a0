"""Kueue's pprof profiles for one step: CPU from the step's start, then the heap."""

import asyncio
from collections.abc import Callable

import aiohttp

from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt
from kueuebench.engine.halt import TICK_SECONDS
from kueuebench.engine.services import Bench
from kueuebench.kube.client import NETWORK_ERRORS

CPU_SECONDS = 10
_TIMEOUT = aiohttp.ClientTimeout(total=CPU_SECONDS + 20)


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
            async with bench.services.client.session.get(
                f"{base}/debug/pprof/{route}", timeout=_TIMEOUT, raise_for_status=True
            ) as response:
                data = await response.read()
        except NETWORK_ERRORS as error:
            warn("ProfileMissing", f"Kueue's {kind} profile of scenario {step.scenario} could not be taken: {error}")
        else:
            await asyncio.to_thread(bench.store.attach, f"kueue-{kind}-{step.scenario}.pprof", data)
