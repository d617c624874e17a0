"""run.json: what a run was, what it did, and what was concluded from its tables."""

from typing import Literal

from pydantic import Field

from kueuebench.api import units
from kueuebench.api.base import Model
from kueuebench.api.inventory import Inventory
from kueuebench.api.plan import Step
from kueuebench.api.policy import Policy
from kueuebench.api.queues import Queues
from kueuebench.api.results import Capacity, Check, Finding, Result, Verdict
from kueuebench.api.run import Artifact, Environment, Phase, RunSpec
from kueuebench.api.specs import Specs
from kueuebench.api.stored_steps import StoredSteps

FORMAT_VERSION = 1
WARM_UP = 0
SAFE_SHARE = 0.8
"""Of Kueue's memory limit."""

State = Literal["Running", "Finished", "CutShort", "Interrupted", "Crashed"]


class Attempt(Model):
    """One try at a step. Times are microseconds since the epoch, on the clock of the tables."""

    step: int
    """The step's index."""
    attempt: int = 1
    """WARM_UP for the step's warm-up, which never counts."""
    state: State = "Running"
    """Only Finished and CutShort attempts count. Interrupted is by a pause or shutdown, Crashed by a kill."""
    started_at: int | None = None
    ended_at: int | None = None
    drain_milliseconds: int | None = None
    """How long its objects then took to go away."""
    overlapped: bool = False
    queues_changed: bool = False
    retries: int = 0
    throttled: int = 0
    """429 answers to the run's own requests."""
    patches: int = 0
    """Those that the run sent to its own objects, in the place of a controller."""
    # The rest is of a step that observes. Its one attempt goes on after a restart.
    is_view_partial: bool | None = None
    """Whether a LocalQueue that it did not watch led to the same quota."""
    queues_digest: str | None = None
    """Of its queues' UIDs and generations at the start, so that even a change which was taken back shows."""
    crashes: int | None = None
    """Kills of the operator in quick succession."""

    @property
    def counts(self) -> bool:
        return self.state in ("Finished", "CutShort") and self.attempt != WARM_UP


class Ending(Model):
    phase: Phase
    reason: str
    message: str = ""


class Repeat(Model):
    """One step's own figures, by their short names. Comparisons take their noise from these."""

    scenario: str
    variant: str
    count: int
    repeat: int
    figures: dict[str, int]
    classes: dict[str, dict[str, int]] | None = None
    """A few figures of each class, where the step has several. Likewise `queues`, by ClusterQueue."""
    queues: dict[str, dict[str, int]] | None = None


class Conclusion(Model):
    verdict: Verdict | None = None
    reasons: list[str] = Field(default_factory=list)
    """Why the verdict is not Passed."""
    results: list[Result] = Field(default_factory=list)
    repeats: list[Repeat] = Field(default_factory=list)
    """Only of steps that ran to their end, in a valid scenario."""
    capacity: list[Capacity] = Field(default_factory=list)
    checks: list[Check] = Field(default_factory=list)
    findings: list[Finding] = Field(default_factory=list)


class Reference(Model):
    """The baseline's figures, copied in so that the verdict can be recomputed without it."""

    description: str
    repeats: list[Repeat] = Field(default_factory=list)


class RunRecord(Conclusion):
    format_version: int = FORMAT_VERSION
    log_revision: int = 1
    """Which events the operator that began the run records: see `log.REVISION`."""
    name: str
    namespace: str
    uid: str
    schedule: str | None = None
    """The BenchmarkSchedule that made the run."""
    spec: RunSpec
    """With the profile's job, scenarios, policy and timeout filled in."""
    environment: Environment = Field(default_factory=Environment)
    queues: Queues = Field(default_factory=Queues)
    specs: Specs | None = None
    """None in a record of release 0.1.0."""
    inventory: Inventory | None = None
    jobs_per_second: float | None = None
    """The platform's limit on sending."""
    jobs_per_second_abroad: dict[str, float] | None = None
    """The same of each other namespace that the run sends to. 0 is no limit."""
    steps: StoredSteps = Field(default_factory=list)
    attempts: list[Attempt] = Field(default_factory=list)
    searches_short_of_memory: list[str] = Field(default_factory=list)
    """The capacity scenarios whose next rate would not have fitted in Kueue's memory."""
    baseline: Reference | None = None
    started_at: str | None = None
    finished_at: str | None = None
    measured_milliseconds: int = 0
    """What counts against spec.timeout."""
    ending: Ending | None = None
    left_behind: str | None = None
    """What clean-up could not remove."""
    artifacts: list[Artifact] = Field(default_factory=list)
    """Every other file of the run, with its checksum."""

    def step(self, attempt: Attempt) -> Step:
        """The planner numbers steps by their position, so only a record that was edited needs the search."""
        if 0 <= attempt.step < len(self.steps) and self.steps[attempt.step].index == attempt.step:
            return self.steps[attempt.step]
        return next(step for step in self.steps if step.index == attempt.step)

    def kueue_memory_bound(self) -> tuple[float, str]:
        """The policy's, in bytes and in words. Kueue is killed before it can be seen over its limit, so less fails."""
        stated = (self.spec.policy or Policy()).max_kueue_memory
        limit = self.environment.kueue_memory_limit_bytes
        if limit is None or units.quantity(stated) < limit * SAFE_SHARE:
            return float(units.quantity(stated)), str(stated)
        return limit * SAFE_SHARE, f"{SAFE_SHARE:.0%} of its limit of {units.format_quantity('memory', limit)}"

    def counted(self) -> list[tuple[Step, Attempt]]:
        return [(self.step(attempt), attempt) for attempt in self.attempts if attempt.counts]
