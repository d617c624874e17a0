"""More demand than quota."""

import math
from fractions import Fraction

from kueuebench.api.plan import Step
from kueuebench.scenarios.context import Context


def steps(context: Context) -> list[Step]:
    queue = context.local_queue()
    shape = context.shape(queue)
    slots = context.bounded_slots(queue, shape)
    counts = context.scenario.counts or [math.ceil(slots * Fraction(str(context.scenario.pressure or 2)))]
    if min(counts) <= slots:
        context.note(
            f"the quota holds {slots} such Jobs, so {min(counts)} will not queue and the run will be Inconclusive"
        )
    return [context.uniform_step(count, shape) for count in counts]
