"""What a replay found, as report.json and comparison.json hold it."""

from typing import Literal

from pydantic import Field

from kueuebench.api.base import Model

Verdict = Literal["Wins", "Loses", "Mixed", "Same"]


class Waits(Model):
    """Percentiles are nearest ranks."""

    jobs: int
    mean_seconds: float
    p50_seconds: float
    p95_seconds: float
    p99_seconds: float
    max_seconds: float


class Slowdown(Model):
    """From submission to finish, over the run time or 10 s if that is more, and at least 1."""

    mean: float
    p95: float


class Group(Model):
    """The jobs of one LocalQueue and priority. Without those two, all jobs."""

    queue: str | None = None
    priority: str | None = None
    jobs: int
    carried_over: int
    """Running or waiting when the record began. They take quota, and are in no wait or slowdown."""
    never_started: int
    never_resumed: int
    """Preempted, and not admitted again."""
    still_waiting: int
    """Not yet started when the replay was cut short."""
    wait: Waits | None = None
    """Until the first start."""
    slowdown: Slowdown | None = None
    preemptions: int
    lost_work_hours: dict[str, float]
    """What preempted attempts held, by resource: in core-hours, GiB-hours or device-hours."""
    utilisation: dict[str, float]
    """By resource, as a part of all the quota that the trace's queues could reach."""
    real_wait: Waits | None = None
    replayed_wait: Waits | None = None
    """These two are of the same jobs: those that started both in the trace and in the replay."""


class QuotaUse(Model):
    """One resource of one ClusterQueue, over all flavors."""

    cluster_queue: str
    resource: str
    nominal: str
    utilisation: float | None = None
    """Above 1 where it borrows, and absent where it has no quota of its own."""
    net_utilisation: float | None = None
    """Without the attempts that were preempted."""


class Spread(Model):
    """Over several passes of the same input. All other figures are of the first."""

    passes: int
    differing_jobs: int
    """Those whose starts were not the same in every pass."""
    least_mean_wait_seconds: float | None = None
    most_mean_wait_seconds: float | None = None


class ArmResult(Model):
    name: str
    kueue_version: str | None = None
    is_complete: bool
    reached: str
    """The last instant, in the trace's time."""
    cycles: int
    total: Group
    groups: list[Group]
    quota: list[QuotaUse]
    spread: Spread | None = None
    doubts: list[str] = Field(default_factory=list)
    """Reasons not to rely on it, which make the exit code 3."""
    notes: list[str] = Field(default_factory=list)


class Change(Model):
    """One group in an arm against the same jobs in the base arm."""

    queue: str | None = None
    priority: str | None = None
    verdict: Verdict
    sooner: int
    later: int
    """Jobs that finish sooner and later."""
    unfinished: int
    """How many more never finish. Negative for fewer."""
    base_delay_seconds: float | None = None
    delay_seconds: float | None = None
    """The mean of all the time that a job loses, waiting or preempted, over the jobs that finish in both arms."""


class Comparison(Model):
    arm: str
    base: str
    total: Change
    groups: list[Change]


class Report(Model):
    trace: str
    format: str
    rows: int
    jobs: int
    left_out: list[str]
    """The features of --without."""
    requeue_delay_seconds: float = 0
    reading: list[str]
    """What was dropped, guessed or assumed."""
    dropped_rows: int
    guessed_run_times: int
    utilisation_seconds: float
    """How long a time, from the first arrival, utilisation is over."""
    main_resource: str | None = None
    """The one that the base arm used most of."""
    arms: list[ArmResult]
    arms_not_run: list[str] = Field(default_factory=list)
    comparisons: list[Comparison]
