"""Whether a step fits in Kueue's memory limit. Kueue caches every Job, Workload and pod until the step removes them."""

from collections.abc import Iterator
from dataclasses import dataclass

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.settings import Brake
from kueuebench.scenarios.site import Problem

# From the benchmark kueue_memory, with the margin that docs/performance.md gives.
IDLE_BYTES = 120 * 2**20
BYTES_PER_POD = 30 * 2**10
STOCK_LIMIT = 512 * 2**20
REASON = "KueueMemoryShort"


@dataclass(frozen=True)
class KueueMemory:
    limit: int | None = None
    in_use: int | None = None
    """What it could not reuse. None, as is `resident`, if Kueue's metrics cannot be read."""
    resident: int | None = None
    """What the kernel counts, and so the brake."""


def growth(step: Step) -> int:
    return step.jobs * step.kind.kueue_bytes + step.pods * BYTES_PER_POD


def most_growth(steps: list[Step]) -> int:
    return max(map(growth, steps), default=0)


def ceiling(limit: int, brake: Brake) -> int:
    """The use at which the brake stops a run."""
    return int(limit * units.share(brake.kueue_memory))


def room(memory: KueueMemory, brake: Brake) -> int | None:
    """By how much Kueue may grow. None if it has no limit that we know of."""
    if memory.limit is None:
        return None
    return ceiling(memory.limit, brake) - (memory.in_use or IDLE_BYTES)


def guarded_room(memory: KueueMemory, brake: Brake) -> int | None:
    """`room`, or None where the brake is off."""
    return room(memory, brake) if brake.enabled else None


def check(steps: list[Step], memory: KueueMemory, brake: Brake) -> Iterator[Problem]:
    """About the step that needs the most."""
    free = room(memory, brake)
    step = max(steps, key=growth, default=None)
    if step is None or memory.limit is None or free is None:
        return
    line = f"{brake.kueue_memory} of its memory limit of {units.format_quantity('memory', memory.limit)}"
    if growth(step) <= free:
        if memory.resident and memory.resident >= ceiling(memory.limit, brake):
            message = (
                f"Kueue still holds {units.show_bytes(memory.resident)} from earlier load, over {line}; "
                "try again in a few minutes, when it has given that back"
            )
            yield Problem(REASON, message, transient=True)
        return
    fitting = step.jobs * max(0, free) // growth(step)
    fewer = f"send at most {fitting:,} in a step, or " if fitting else ""
    uses = f"uses {units.show_bytes(memory.in_use)}" if memory.in_use else f"uses about {units.show_bytes(IDLE_BYTES)}"
    yield Problem(
        REASON,
        f"scenario {step.scenario}: a step of {step.jobs:,} {step.kind.name}s would add about "
        f"{units.show_bytes(growth(step))} to Kueue's memory. Kueue {uses} now, and must stay under {line}; "
        f"{fewer}have the platform team raise that limit",
        transient=growth(step) <= ceiling(memory.limit, brake) - IDLE_BYTES,
    )


def unguarded(steps: list[Step], memory: KueueMemory) -> list[str]:
    """A note, if no limit is known and the run would not fit the one that Kueue is released with."""
    needed = IDLE_BYTES + most_growth(steps)
    if memory.limit is not None or needed <= STOCK_LIMIT:
        return []
    return [
        f"Kueue will need about {units.show_bytes(needed)} of memory, and no limit of its pod was found; "
        "if it has one, the platform team should state it in the setting kueue.memoryLimit"
    ]
