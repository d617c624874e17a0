"""The BenchmarkRun kind."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from kueuebench.api import composing
from kueuebench.api.base import Input, LabelName, Model, PositiveDuration, Rule, distinct
from kueuebench.api.conditions import Condition
from kueuebench.api.job import JobSpec
from kueuebench.api.names import REPLACED_ANNOTATION
from kueuebench.api.policy import Baseline, Policy, Threshold
from kueuebench.api.results import Capacity, Check, Finding, Result, Verdict
from kueuebench.api.scenario import Scenario
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.scenario_type import scenario_types

Phase = Literal["Pending", "Running", "Completed", "Failed", "Cancelled"]
TERMINAL_PHASES = ("Completed", "Failed", "Cancelled")
Profile = Literal["local-safe", "cluster-scale"]
PROFILE_SCENARIOS = ["control", "backlog", "preemption"]
_OBSERVING = [name for name, scenario_type in scenario_types().items() if scenario_type.observes]


def is_cancelled(run: Mapping[str, Any]) -> bool:
    return bool(run["spec"].get("cancel")) or REPLACED_ANNOTATION in run["metadata"].get("annotations", {})


def _scenario_names(spec: "RunSpec") -> list[str]:
    return [scenario.name for scenario in spec.scenarios] if spec.scenarios else PROFILE_SCENARIOS


def _names_its_queues(scenario: Scenario) -> bool:
    if scenario.queues or scenario.scenario_type.observes:
        return True
    classes = Classes.of(scenario).classes
    return classes is not None and all(entry.queue or entry.queues for entry in classes)


class RunSpec(Input):
    """What to run. Only cancel may change after creation."""

    rules = (
        Rule(
            "has(self.queueName) || (has(self.scenarios) && self.scenarios.all(s, has(s.queues) || "
            f"s.type in {_OBSERVING} || "
            "(has(s.classes) && s.classes.all(c, has(c.queue) || has(c.queues)))))",
            lambda r: (
                r.queue_name is not None or (r.scenarios is not None and all(map(_names_its_queues, r.scenarios)))
            ),
            "queueName is missing; name a LocalQueue of this namespace",
        ),
        Rule(
            "!has(self.scenarios) || self.scenarios.all(a, self.scenarios.exists_one(b, a.name == b.name))",
            lambda r: distinct(_scenario_names(r)),
            "scenarios has a duplicate name; give each scenario its own",
        ),
        Rule(
            "!has(self.thresholds) || self.thresholds.all(t, !has(t.scenario) || (has(self.scenarios) ? "
            f"self.scenarios.exists(s, s.name == t.scenario) : t.scenario in {PROFILE_SCENARIOS}))",
            lambda r: all(t.scenario in (None, *_scenario_names(r)) for t in r.thresholds or []),
            "thresholds names a scenario that this run does not have; use one of the names under scenarios",
        ),
        *composing.run_rules(),
    )

    queue_name: LabelName | None = None
    """A LocalQueue of this namespace. If it is the only field set, the local-safe profile runs."""
    profile: Profile | None = None
    """local-safe (the default) or cluster-scale. It sets the defaults of job, and the scenarios if none are listed."""
    job: JobSpec | None = None
    """The size and load of each Job."""
    scenarios: Annotated[list[Scenario], Field(min_length=1, max_length=16)] | None = None
    """The scenarios, which run in order."""
    thresholds: Annotated[list[Threshold], Field(max_length=64)] | None = None
    """Bounds on result figures."""
    policy: Policy | None = None
    """Changes to the default policy."""
    baseline: Baseline | None = None
    """Earlier results to compare with."""
    pprof: bool | None = None
    """Keep a CPU and a heap profile of Kueue for each scenario, where the platform allows it."""
    timeout: PositiveDuration | None = None
    """How long the run may measure, not counting the wait for its turn; 30m by default, 1h for cluster-scale."""
    cancel: bool | None = None
    """Set true to stop the run, clean up and keep what was measured."""

    @property
    def observes(self) -> bool:
        """Whether it only watches. No run both watches and sends."""
        return any(scenario.scenario_type.observes for scenario in self.scenarios or [])

    def abroad(self, own: str) -> list[str]:
        """The namespaces that its classes name, except for the run's own."""
        named = {entry.namespace for each in self.scenarios or [] for entry in Classes.of(each).classes or []}
        return sorted(name for name in named if name and name != own)

    def scenario(self, name: str) -> Scenario:
        return next(scenario for scenario in self.scenarios or [] if scenario.name == name)


class Progress(Model):
    """Jobs so far, over all steps."""

    total: int = 0
    """Jobs planned. It grows during a capacity search, and with each Workload that is observed."""
    submitted: int = 0
    """Jobs sent."""
    admitted: int = 0
    """Jobs admitted by Kueue."""
    finished: int = 0
    """Jobs that completed or failed."""
    summary: str | None = None
    """finished/total, for kubectl get."""
    step: str | None = None
    """The step that is running."""
    estimated_finish_at: str | None = None
    """When the run should end, from its plan and its pace so far. A capacity search adds steps, and so ends later."""


class Environment(Model):
    """The cluster that was measured."""

    kubernetes_version: str | None = None
    """The apiserver's version."""
    kueue_version: str | None = None
    """Kueue's version, where it reports one."""
    kueue_api_version: str | None = None
    """The version of Kueue's API that the run used."""
    kueue_client_qps: int | None = None
    """Kueue's client QPS, where the platform states it."""
    kueue_memory_limit_bytes: int | None = None
    """The memory limit of Kueue's pod, where it has one."""
    kueuebench_version: str | None = None
    """The operator's version."""
    nodes: int | None = None
    """Nodes in the cluster."""
    simulated_nodes: bool | None = None
    """True if the nodes are simulated: no container ran, so pod start times say nothing about real nodes."""
    admission_check_stand_in_milliseconds: int | None = None
    """Set if a simulated controller answered the queues' admission checks. It is the longest delay of any answer."""


class Artifact(Model):
    """One stored file."""

    name: str
    """Its name."""
    bytes: int
    """Its size."""
    rows: int | None = None
    """Its rows, for a table."""
    sha256: str
    """Its checksum."""


class RunStatus(Model):
    """Where the run stands, and what it found."""

    observed_generation: int = -1
    """The generation that this status describes."""
    phase: Phase | None = None
    """Pending, Running, Completed, Failed (could not measure) or Cancelled."""
    verdict: Verdict | None = None
    """Passed, Failed or Inconclusive, once the run has ended."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready (only when Passed), Reconciling, Stalled, PreflightPassed, CleanedUp and ArtifactsStored."""
    started_at: str | None = None
    """When it began to measure."""
    finished_at: str | None = None
    """When it ended."""
    progress: Progress | None = None
    """Jobs so far."""
    environment: Environment | None = None
    """The cluster that was measured."""
    admission_p95_milliseconds: int | None = None
    """The highest admission latency p95 of any result, or of its observed.atLeast."""
    results: list[Result] | None = None
    """One for each scenario, variant and count."""
    capacity: list[Capacity] | None = None
    """For each capacity scenario, the highest rate that passed and the lowest that failed."""
    checks: list[Check] | None = None
    """What the verdict rests on."""
    findings: list[Finding] | None = None
    """Why it failed, or what limited it."""
    artifacts: list[Artifact] | None = None
    """The stored files."""
    truncated: str | None = None
    """What was left out to keep status under 64 KiB. run.json holds everything."""
