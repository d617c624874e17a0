"""Many-pod Jobs, alone or with a PodGroup for a gang scheduler."""

from kueuebench.api.job import JobSpec
from kueuebench.api.plan import Step
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.podgroups import api_for

DEFAULT_PODS = 4


def steps(context: Context) -> list[Step]:
    shape = context.shape(context.local_queue(), JobSpec(pods=context.stated.pods or DEFAULT_PODS))
    if shape.pods < 2:
        raise context.refuse("InvalidSpec", "a gang needs at least two pods; raise job.pods")
    api = None
    if shape.scheduler_name not in (None, "default-scheduler"):
        api = api_for(shape.scheduler_name or "", context.site.pod_group_apis)
        if api is None:
            context.note(
                f"the cluster serves no PodGroup for {shape.scheduler_name}, so the pods are scheduled one by one"
            )
    arms = context.arms()
    counts = context.scenario.counts or [min(context.profile.counts)]
    return [context.uniform_step(count, shape, arm, pod_group_api=api) for count in counts for arm in arms]
