"""How a scenario type declares its fields, and the fields that several types share."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Self, cast

from pydantic import Field

from kueuebench.api.arrivals import Arrivals
from kueuebench.api.base import (
    Duration,
    Input,
    LabelName,
    NamespaceName,
    PositiveDuration,
    Rule,
    ShortName,
    distinct,
    keyed_by,
)
from kueuebench.api.job import JobSpec

if TYPE_CHECKING:
    from kueuebench.api.scenario import Scenario

MAX_COUNT = 1_000_000
MAX_QUEUES = 1000
MAX_WATCHED_NAMESPACES = 256

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Priority = Annotated[int, Field(ge=-(2**31), le=2**31 - 1)]
SET = Field(json_schema_extra={"x-kubernetes-list-type": "set"})
BY_LIST_TYPE = "true"
"""The CEL of a rule that the apiserver enforces through the list's type."""


class Fields(Input):
    """Optional fields that `Scenario` takes over, and refuses for the types that do not have them.

    The `rules` of the class and of its bases apply to the scenarios of those types. They see the whole scenario.
    """

    false_is_absent: ClassVar[tuple[str, ...]] = ()
    """Switches that the other types accept as long as they are off."""

    @classmethod
    def of(cls, scenario: "Scenario") -> Self:
        """The scenario itself, typed as having these fields."""
        return cast(Self, scenario)


class Counts(Fields):
    """For types that run one step for each number of Jobs."""

    rules = (
        Rule(BY_LIST_TYPE, lambda s: distinct(s.counts or []), "counts holds a number twice; use repeats instead"),
    )

    counts: Annotated[list[Count], Field(min_length=1, max_length=16), SET] | None = None
    """Jobs per step, one step for each number. For preemption: Jobs of each class after the first."""


class CompareDirect(Fields):
    """For types that can run each step without Kueue too."""

    false_is_absent = ("compare_direct",)

    compare_direct: bool | None = None
    """Also run each step without Kueue. The two kinds of step are interleaved."""


class Window(Fields):
    """For types that measure for a set time."""

    window: PositiveDuration | None = None
    """fairShare: how long shares are measured once every class has a backlog; 1m by default. observe: how long to
    record; 10m by default."""


class Watching(Fields):
    """For types that record other people's Workloads."""

    namespaces: Annotated[list[NamespaceName], Field(min_length=1, max_length=MAX_WATCHED_NAMESPACES), SET] | None = (
        None
    )
    """observe: the namespaces to record. By default the run's own, and every namespace whose runner lists the run's in
    its annotation kueuebench.io/allow-from."""
    hash_names: bool | None = None
    """observe: store a hash in place of each Workload's name. Namespaces and queues keep their names."""


class JobClass(Input):
    """A named group of Jobs that share their settings."""

    rules = (
        Rule(
            "!(has(self.queue) && has(self.queues))",
            lambda c: c.queue is None or c.queues is None,
            "set queue or queues, not both",
        ),
    )

    name: ShortName
    """The class's name in results."""
    count: Count | None = None
    """Jobs to send, to each of its queues. A mix needs it; the other types calculate it from the quota."""
    job: JobSpec | None = None
    """Overrides the scenario's job."""
    arrivals: Arrivals | None = None
    """The rate at which it sends Jobs to each of its queues. By default the scenario's arrivals."""
    queue: LabelName | None = None
    """One of the scenario's queues, or a LocalQueue of the namespace. By default the scenario's first queue, else
    queueName."""
    queues: Annotated[list[LabelName], Field(min_length=1, max_length=MAX_QUEUES)] | None = None
    """Several queues, in place of queue."""
    priority: Priority | None = None
    """A numeric priority, for bare Workloads only."""
    namespace: NamespaceName | None = None
    """Sends the Jobs in this namespace, as its runner. That runner's annotation kueuebench.io/allow-from must list the
    run's namespace."""
    start_after: Duration | None = None
    """A delay before its first Job. With waitFor, the delay begins when that wait ends."""
    wait_for: ShortName | None = None
    """The name of another class. This class starts when that one holds all the quota that it can get."""
    background: bool | None = None
    """Marks the class as background load for the others. It need not fit or finish, and is removed when they have
    ended."""


class Classes(Fields):
    """For types that send several streams of Jobs."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            BY_LIST_TYPE,
            lambda s: distinct([entry.name for entry in s.classes or []]),
            "two classes have one name; rename one",
        ),
    )

    classes: (
        Annotated[list[JobClass], Field(min_length=1, max_length=32, json_schema_extra=keyed_by("name"))] | None
    ) = None
    """mix, reclaim, fairShare: the groups of Jobs to send, each with its own settings and figures."""
