"""The unmeasured Jobs that pull a scenario's images, so that the first arm to run does not pay for that alone."""

import math
from collections.abc import Hashable

from kueuebench.api.plan import Batch, Spread, Step
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.nodes import HOST

DURATION_MILLISECONDS = 1000


def plan(context: Context, steps: list[Step], warmed: set[Hashable]) -> Step | None:
    """A cut-down copy of the scenario's largest step, so all that preflight allowed of that step holds for it too.

    It has a pod for each node that the step could use, or as many as the step has. `warmed` holds the images and
    placements that earlier scenarios have covered, and gains this one's.
    """
    queued = [step for step in steps if not step.direct and step.has_pods]
    if context.site.simulated_nodes or not queued:
        return None
    largest = max(queued, key=lambda step: step.pods)
    batches = []
    for batch in context.distinct_batches(largest):
        shape = largest.shapes[batch.job_class]
        if shape.template:  # it would run to its own end
            continue
        nodes = frozenset(context.fitting_nodes(batch.queue, shape))
        if batch.job_class in largest.background and not (nodes and context.room(batch.queue or "", shape)):
            continue
        count = min(batch.count, max(1, math.ceil(len(nodes) / shape.pods)))
        covers = (shape.image, hash(nodes), min(len(nodes), count * shape.pods))
        if covers not in warmed:
            warmed.add(covers)
            batches.append(Batch(job_class=batch.job_class, count=count, queue=batch.queue))
    if not batches:
        return None
    shapes = {
        name: shape.model_copy(
            update={"duration_milliseconds": min(shape.duration_milliseconds, DURATION_MILLISECONDS), "vary": None}
        )
        for name, shape in largest.shapes.items()
    }
    apart = Spread(rule="preferredPodAntiAffinity", topology_key=HOST, domains={})
    # Its rows are stored as an attempt at the first step, so it takes that step's name.
    first = {"variant": steps[0].variant, "count": steps[0].count, "repeat": steps[0].repeat}
    unstaged = {"stages": None, "window_milliseconds": None, "shares": None}
    return largest.model_copy(update=first | unstaged | {"batches": batches, "shapes": shapes, "spread": apart})
