"""When each Job of a wave is due."""

import heapq
import random
from collections.abc import Iterator

from kueuebench.api.plan import Batch, Step


def _offsets(batch: Batch, stream: str) -> Iterator[float]:
    if batch.arrivals is None:
        yield from (0.0 for _ in range(batch.count))
    elif batch.arrivals.pattern == "Poisson":
        dice, at = random.Random(f"{batch.arrivals.seed or 0}/{stream}"), 0.0
        for _ in range(batch.count):
            yield at
            at += dice.expovariate(batch.arrivals.per_second)
    else:
        yield from (number / batch.arrivals.per_second for number in range(batch.count))


def schedule(step: Step, batches: list[Batch]) -> Iterator[tuple[float, Batch]]:
    """Seconds from the start of these batches, in order. Bursts of several classes are interleaved in proportion.

    Both arms of a repeat get the same Poisson times, and each repeat gets others.
    """

    def stream(position: int, batch: Batch) -> Iterator[tuple[float, float, int]]:
        for number, at in enumerate(_offsets(batch, f"{step.repeat}/{position}")):
            yield at, number / batch.count, position

    wanted = set(map(id, batches))
    streams = [stream(position, batch) for position, batch in enumerate(step.batches) if id(batch) in wanted]
    return ((at, step.batches[position]) for at, _, position in heapq.merge(*streams))
