"""Each count on the queue as it stands, and with `compareDirect` also without Kueue."""

from kueuebench.api.plan import Step
from kueuebench.scenarios.context import Context


def steps(context: Context) -> list[Step]:
    shape = context.shape(context.local_queue())
    counts = context.scenario.counts or context.profile.counts
    arms = context.arms()
    return [context.uniform_step(count, shape, arm) for count in counts for arm in arms]
