"""Several streams at once, each with its own size, priority, queue, count and arrivals."""

from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.scenarios.context import Context


def steps(context: Context) -> list[Step]:
    scenario = context.scenario
    shapes: dict[str, Shape] = {}
    batches: list[Batch] = []
    for entry in scenario.classes or []:
        queues = [context.local_queue(name) for name in entry.queues or [entry.queue or ""]]
        shape = context.shape(queues[0], entry.job)
        if entry.priority is not None:
            if not scenario.bare:
                raise context.refuse(
                    "InvalidSpec",
                    f"class {entry.name} has a numeric priority, which a Job cannot carry; use job.priorityClassName",
                )
            shape.priority_class_name, shape.priority = None, entry.priority
        shapes[entry.name] = shape
        arrivals = entry.arrivals or scenario.arrivals
        batches += [Batch(job_class=entry.name, count=entry.count, queue=queue, arrivals=arrivals) for queue in queues]
    return [context.step(sum(batch.count for batch in batches), shapes, batches)]
