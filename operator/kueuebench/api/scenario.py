"""One scenario of a run."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from kueuebench.api.base import Input, LabelName, PositiveDuration, Quantity, Rule, ShortName, distinct, keyed_by
from kueuebench.api.job import JobSpec

MAX_COUNT = 1_000_000
MAX_QUEUES = 1000

ScenarioType = Literal["control", "backlog", "preemption", "mix", "affinity", "gang", "capacity"]
Placement = Literal[
    "none", "podAffinity", "podAntiAffinity", "preferredPodAffinity", "preferredPodAntiAffinity", "topologySpread"
]
Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Rate = Annotated[float, Field(gt=0, le=100_000)]
Resources = Annotated[dict[str, Quantity], Field(max_length=16)]
Priority = Annotated[int, Field(ge=-(2**31), le=2**31 - 1)]
_SET = Field(json_schema_extra={"x-kubernetes-list-type": "set"})


class Arrivals(Input):
    """The pace at which Jobs are sent. But for ClosedLoop, a slow apiserver does not lower it."""

    per_second: Rate
    """Jobs per second."""
    pattern: Literal["Constant", "Poisson", "ClosedLoop"] | None = None
    """Constant (the default), Poisson, or ClosedLoop: each Job waits for the reply to the last, then 1/perSecond."""
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Seeds Poisson arrivals; 0 by default. The same seed gives the same times in every run."""


class QueuePreemption(Input):
    """A temporary queue's preemption policy, in Kueue's terms. Each part defaults to Never."""

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] | None = None
    """Whom a Workload may preempt in its own queue."""
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] | None = None
    """Whom it may preempt to get back quota that its queue lent."""
    borrow_within_cohort: Literal["Never", "LowerPriority"] | None = None
    """Whom it may preempt in order to borrow."""


class TemporaryQueue(Input):
    """A ClusterQueue and LocalQueue that exist only while the scenario runs."""

    rules = (
        Rule(
            "has(self.cohort) || !(has(self.borrowingLimit) || has(self.lendingLimit))",
            lambda q: q.cohort is not None or (q.borrowing_limit is None and q.lending_limit is None),
            "borrowingLimit and lendingLimit need a cohort; add one or remove them",
        ),
    )

    name: ShortName
    """What classes call this queue."""
    quota: Annotated[dict[str, Quantity], Field(min_length=1, max_length=16)]
    """Nominal quota by resource, such as cpu: 20."""
    cohort: ShortName | None = None
    """Queues of the scenario with the same cohort lend to each other."""
    borrowing_limit: Resources | None = None
    """The most that it borrows, by resource."""
    lending_limit: Resources | None = None
    """The most that it lends, by resource."""
    strategy: Literal["BestEffortFIFO", "StrictFIFO"] | None = None
    """BestEffortFIFO (the default) or StrictFIFO."""
    preemption: QueuePreemption | None = None
    """Its preemption policy."""


class JobClass(Input):
    """One stream of Jobs in a mix."""

    rules = (
        Rule(
            "!(has(self.queue) && has(self.queues))",
            lambda c: c.queue is None or c.queues is None,
            "set queue or queues, not both",
        ),
    )

    name: ShortName
    """The class's name in results."""
    count: Count
    """Jobs to send, to each of its queues."""
    job: JobSpec | None = None
    """Overrides the scenario's job."""
    arrivals: Arrivals | None = None
    """Its pace, to each of its queues. The scenario's by default."""
    queue: LabelName | None = None
    """One of the scenario's queues, or a LocalQueue of the namespace. By default its first, else queueName."""
    queues: Annotated[list[LabelName], Field(min_length=1, max_length=MAX_QUEUES)] | None = None
    """Several such queues."""
    priority: Priority | None = None
    """A numeric priority, for bare Workloads only."""


class Search(Input):
    """The range of a capacity search."""

    rules = (
        Rule(
            "!has(self.minPerSecond) || !has(self.maxPerSecond) || self.minPerSecond < self.maxPerSecond",
            lambda s: None in (s.min_per_second, s.max_per_second) or s.min_per_second < s.max_per_second,
            "minPerSecond must be less than maxPerSecond",
        ),
    )

    min_per_second: Rate | None = None
    """The first rate tried; 1 by default. It doubles until a threshold breaks."""
    max_per_second: Rate | None = None
    """The highest rate tried; by default the namespace's limit, else 1,000."""
    window: PositiveDuration | None = None
    """How long each rate is offered; 30s by default."""
    refinements: Annotated[int, Field(ge=0, le=8)] | None = None
    """How often the bracket is then halved; 2 by default."""


def _only_for(attribute: str, *types: str) -> Rule:
    field = to_camel(attribute)
    return Rule(
        f"!has(self.{field}) || self.type in {list(types)}",
        lambda s: getattr(s, attribute) is None or s.type in types,
        f"{field} applies only to type {', '.join(types)}; remove it or change the type",
    )


class Scenario(Input):
    """One experiment. It is run as steps: one for each count, repeat and variant."""

    rules = (
        _only_for("counts", "control", "backlog", "preemption", "affinity", "gang"),
        _only_for("pressure", "backlog"),
        _only_for("priority_classes", "preemption"),
        _only_for("refill", "preemption"),
        _only_for("classes", "mix"),
        _only_for("variants", "affinity"),
        _only_for("topology_key", "affinity"),
        _only_for("search", "capacity"),
        Rule(
            "self.type != 'mix' || has(self.classes)",
            lambda s: s.type != "mix" or s.classes is not None,
            "a mix needs classes; list at least one, with a name and a count",
        ),
        Rule(
            "self.type != 'capacity' || !has(self.arrivals)",
            lambda s: s.type != "capacity" or s.arrivals is None,
            "a capacity search chooses its own rates; replace arrivals with search",
        ),
        Rule(
            "!(has(self.counts) && has(self.pressure))",
            lambda s: s.counts is None or s.pressure is None,
            "set counts or pressure, not both",
        ),
        Rule(
            "!has(self.compareDirect) || !self.compareDirect || self.type in ['control', 'gang']",
            lambda s: not s.compare_direct or s.type in ("control", "gang"),
            "compareDirect applies only to type control, gang; remove it or change the type",
        ),
        Rule(
            "!has(self.workloadKind) || self.workloadKind == 'Job' || "
            "!(self.type in ['affinity', 'gang'] || (has(self.compareDirect) && self.compareDirect))",
            lambda s: s.workload_kind != "Workload" or not (s.type in ("affinity", "gang") or s.compare_direct),
            "bare Workloads have no pods, so affinity, gang and compareDirect need workloadKind Job",
        ),
        # The apiserver enforces these through the lists' types.
        Rule("true", lambda s: distinct(s.counts or []), "counts holds a number twice; use repeats instead"),
        Rule("true", lambda s: distinct(s.variants or []), "variants holds a variant twice; use repeats instead"),
        Rule("true", lambda s: distinct([c.name for c in s.classes or []]), "two classes have one name; rename one"),
        Rule("true", lambda s: distinct([q.name for q in s.queues or []]), "two queues have one name; rename one"),
    )

    name: ShortName
    """Its name in results, thresholds and labels."""
    type: ScenarioType
    """What it does."""
    job: JobSpec | None = None
    """Overrides the run's job."""
    counts: Annotated[list[Count], Field(min_length=1, max_length=16), _SET] | None = None
    """Jobs per step, one step for each number. For preemption: Jobs of each class after the first."""
    repeats: Annotated[int, Field(ge=1, le=50)] | None = None
    """How often each step is run; 1 by default. Comparing runs needs at least 2, and works well from 3."""
    compare_direct: bool | None = None
    """Also run each step without Kueue, the arms interleaved."""
    arrivals: Arrivals | None = None
    """Without it, Jobs are sent as fast as the API and the namespace's limit allow."""
    pressure: Annotated[float, Field(gt=1, le=1000)] | None = None
    """backlog: demand as a multiple of the live quota; 2 by default."""
    priority_classes: Annotated[list[LabelName], Field(min_length=2, max_length=8)] | None = None
    """preemption: WorkloadPriorityClasses, lowest first. By default bench-low, bench-medium and bench-high where
    they exist, else low, medium and high."""
    refill: bool | None = None
    """preemption: let each class end and the first class fill the quota again before the next is sent."""
    classes: (
        Annotated[list[JobClass], Field(min_length=1, max_length=32, json_schema_extra=keyed_by("name"))] | None
    ) = None
    """mix: the streams, all sent at the same time."""
    variants: Annotated[list[Placement], Field(min_length=1, max_length=6), _SET] | None = None
    """affinity: the placement rules to compare; all by default. `none` is always run, as the reference."""
    topology_key: Annotated[str, Field(min_length=1, max_length=317)] | None = None
    """affinity: the node label of every rule. By default the host name for anti-affinity, else the zone."""
    search: Search | None = None
    """capacity: the rates to try. The thresholds that name this scenario decide whether a rate passes."""
    queues: (
        Annotated[list[TemporaryQueue], Field(min_length=1, max_length=MAX_QUEUES, json_schema_extra=keyed_by("name"))]
        | None
    ) = None
    """Temporary queues, used in place of queueName. Needs the platform's runner."""
    workload_kind: Literal["Job", "Workload"] | None = None
    """Job (the default), or Workload for bare Workloads with no pods. Workload needs the platform's runner."""

    @property
    def bare(self) -> bool:
        return self.workload_kind == "Workload"

    @property
    def has_pods(self) -> bool:
        return not self.bare
