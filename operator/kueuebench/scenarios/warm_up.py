"""The unmeasured Jobs that pull a scenario's images, so that the first arm to run does not pay for that alone."""

import math

from kueuebench.api.plan import Batch, Spread, Step
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.nodes import HOST, room_by_node

DURATION_MILLISECONDS = 1000


def plan(context: Context, steps: list[Step], warmed: set[str]) -> Step | None:
    """A cut-down copy of the scenario's largest step, so all that preflight allowed of that step holds for it too.

    It has a pod for each node that the step could use, or as many as the step has. `warmed` holds the images and
    placements that earlier scenarios have covered, and gains this one's.
    """
    queued = [step for step in steps if not step.direct and not step.bare]
    if context.site.simulated_nodes or not queued:
        return None
    largest = max(queued, key=lambda step: step.pods)
    batches = []
    for batch in largest.batches:
        shape = largest.shapes[batch.job_class]
        nodes = [name for name, room in room_by_node(context, batch.queue or "", shape).items() if room]
        count = min(batch.count, max(1, math.ceil(len(nodes) / shape.pods)))
        if (covers := repr((shape.image, nodes, min(len(nodes), count * shape.pods)))) not in warmed:
            warmed.add(covers)
            batches.append(Batch(job_class=batch.job_class, count=count, queue=batch.queue))
    shapes = {
        name: shape.model_copy(
            update={"duration_milliseconds": min(shape.duration_milliseconds, DURATION_MILLISECONDS)}
        )
        for name, shape in largest.shapes.items()
    }
    apart = Spread(rule="preferredPodAntiAffinity", topology_key=HOST, domains={})
    # Its rows are stored as an attempt at the first step, so it takes that step's name.
    first = {"variant": steps[0].variant, "count": steps[0].count, "repeat": steps[0].repeat}
    return (
        largest.model_copy(update=first | {"batches": batches, "shapes": shapes, "spread": apart}) if batches else None
    )
