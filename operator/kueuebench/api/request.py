"""One job to be sent."""

from dataclasses import dataclass

from kueuebench.api.log import PodSet
from kueuebench.api.plan import Shape

MAIN = "main"
"""What Kueue calls the only pod set of a job."""


@dataclass(frozen=True, slots=True)
class JobRequest:
    """All that is known of one job, so that neither its sender nor a reader of its events need ask the plan."""

    name: str
    namespace: str
    job_class: str
    shape: Shape
    """Its size, duration and priority."""
    local_queue: str | None = None
    """None for a job that bypasses Kueue."""
    cluster_queue: str | None = None
    due_at: int = 0
    wave: int = 0
    stream: int = 0
    """The position of its batch in the step."""
    is_background: bool = False
    is_abroad: bool = False
    """Whether it goes to another namespace than the run's, where the run cannot be its owner."""
    part: int = 0
    """Which of its objects is meant, for a kind that sends several."""

    @property
    def priority(self) -> int | None:
        return self.shape.priority if self.local_queue else None

    @property
    def pod_sets(self) -> tuple[PodSet, ...]:
        return (PodSet(MAIN, self.shape.pods, tuple(self.shape.requests.items())),)
