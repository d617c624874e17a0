"""One attempt at a step, analysed."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar, cast

from kueuebench.analysis import delivery, telemetry
from kueuebench.analysis.arrivals import Pacing
from kueuebench.analysis.coverage import Coverage
from kueuebench.analysis.delivery import Flaw, Gaps, Need
from kueuebench.analysis.edges import Edges
from kueuebench.analysis.fold import fold
from kueuebench.analysis.freed_nodes import FreedNodes
from kueuebench.analysis.interference import Interference
from kueuebench.analysis.latencies import Latencies
from kueuebench.analysis.order import Order
from kueuebench.analysis.parts import QueueLatencies
from kueuebench.analysis.pods import Untimed
from kueuebench.analysis.preemptions import PreemptionTotals
from kueuebench.analysis.quota_use import QuotaUse
from kueuebench.analysis.reducer import Reducer, Surroundings
from kueuebench.analysis.split import TimeSpent
from kueuebench.analysis.stalls import MAX_STALL, Stall
from kueuebench.analysis.totals import Counts, Totals
from kueuebench.analysis.victims import VictimWait
from kueuebench.api import gauges
from kueuebench.api.log import REVISION, Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.record import Attempt, RunRecord
from kueuebench.api.specs import Specs

AnyReducer = TypeVar("AnyReducer", bound=Reducer)
QUEUES_CHANGED = "a ClusterQueue or cohort was changed during the run"
_FOR_RESULTS = (
    QueueLatencies,
    QuotaUse,
    Totals,
    Latencies,
    TimeSpent,
    PreemptionTotals,
    Pacing,
    Order,
    Gaps,
    VictimWait,
    FreedNodes,
    Interference,
)


class Tables(Protocol):
    """A run's rows, in recorded order. Each call reads them again, so memory never holds a log."""

    def events(self, step: Step, attempt: Attempt) -> Iterable[Event]: ...

    def samples(self, step: Step, attempt: Attempt) -> Iterable[Sample]: ...


class StepData:
    """What a step check is given. Making one reads the step's samples and its events, once each."""

    def __init__(
        self,
        record: RunRecord,
        attempt: Attempt,
        tables: Tables,
        kueue_before: str | None = None,
        reducers: Iterable[type[Reducer]] = (),
    ) -> None:
        """`kueue_before` is the Kueue process that the step before last saw. `reducers` join the pass."""
        self.step = record.step(attempt)
        self.attempt = attempt
        self.queues = record.queues
        self._tables = tables
        end = attempt.ended_at or 0
        samples = tables.samples(self.step, attempt)
        self.telemetry = telemetry.reduce(samples, attempt.started_at or 0, end, kueue_before)
        simulated = bool(record.environment.simulated_nodes)
        self.coverage = Coverage.read(self.events(), attempt.started_at or 0, end) if self.step.watched else None
        """Set if the step observed."""
        self.surroundings = Surroundings(
            specs=record.specs or Specs(),
            inventory=record.inventory,
            log_revision=record.log_revision,
            is_alone=simulated and not (attempt.overlapped or self.coverage),
            simulated_nodes=simulated,
            host_saturated=self.telemetry.host.saturated,
            coverage=self.coverage,
        )
        self._folded = fold(
            self.step,
            self.queues,
            self.events(),
            [*_FOR_RESULTS, *reducers, *([Edges] if self.coverage else [])],
            end=end,
            cut_short=self.cut_short,
            simulated=simulated,
            shares_quota=self.unseen_use is not None,
            surroundings=self.surroundings,
        )
        self.jobs = self._folded.jobs
        self.replay = self._folded.replay
        self.order = self.reduced(Order)
        self.totals = self.reduced(Totals)
        self.counts = Counts.pooled(self.totals.by_class.values())
        self.measured = self.totals.without(self.step.unmeasured)
        """The Jobs that the overall figures are of."""
        self.awaited = self.totals.without(self.step.background)
        """The Jobs that had to finish."""
        self.quota_use = self.reduced(QuotaUse)
        self.latencies = self.reduced(Latencies)
        self.preemptions = self.reduced(PreemptionTotals)
        self.pacing = self.reduced(Pacing)
        self.interference = self.reduced(Interference)
        self.gaps = self.reduced(Gaps).events
        self.flaw = self._find_flaw()

    def _find_flaw(self) -> Flaw | None:
        if self.coverage:  # a gap there costs only what it touches
            return None
        if self._folded.unknown_class is not None:
            unknown = f"neither the plan nor the log tells the size of the class {self._folded.unknown_class}"
            return Flaw(unknown, Need.ORDER)
        # Pods' times are too short for any lateness, and a step that was cut short may have ended inside a gap.
        may_be_late = not (self.step.has_pods or self.cut_short)
        return delivery.judge(self.gaps, self.telemetry.watch_delays, self.jobs.values(), may_be_late=may_be_late)

    def reduced(self, reducer: type[AnyReducer]) -> AnyReducer:
        """The reducer of this type that took part in the pass."""
        return cast(AnyReducer, self._folded.reducers[reducer])

    def events(self) -> Iterator[Event]:
        """Reads the log again, which suits citing the evidence of a failure. For more, bring a reducer."""
        return iter(self._tables.events(self.step, self.attempt))

    def doubt(self, need: Need) -> str | None:
        """Why the log is not good enough for this need, if it is not."""
        return self.flaw.reason if self.flaw and need >= self.flaw.fails else None

    @property
    def unsound(self) -> str | None:
        """Why the log cannot be compared with the queues' policy: a doubt of its order, or a change of that policy."""
        if self.doubt(Need.ORDER):
            return self.doubt(Need.ORDER)
        return QUEUES_CHANGED if self.attempt.queues_changed else None

    def _is_stall_in_gap(self) -> bool:
        if self.coverage is None:
            return False
        longest, starved = self.replay.stalls.longest, self.replay.stalls.starvation
        if longest and longest.length > MAX_STALL:
            return self.coverage.has_gap(longest.event.observed_at, longest.event.observed_at + longest.length)
        if starved:
            return self.coverage.has_gap(starved.event.observed_at - starved.length, starved.event.observed_at)
        return False

    @property
    def doubt_of_configuration(self) -> str | None:
        """Any other step is not valid after such a restart."""
        has_restarted = self.coverage and self.telemetry.kueue_restarts
        return "Kueue restarted, perhaps with another Configuration" if has_restarted else None

    @property
    def doubt_of_causes(self) -> str | None:
        """Why observed Workloads that waited while the ledger had room may not have been waiting for Kueue."""
        if self.unsound or self.unseen_use:
            return self.unsound or self.unseen_use
        held_back = ", ".join(sorted(self.replay.obstacles))
        return f"Kueue held Workloads back as {held_back}" if held_back else None

    @property
    def stall_excuse(self) -> str | None:
        """Why room that the ledger shows may not have been there for Kueue."""
        queues = self.own_queues.values()
        if self.unseen_use:
            return self.unseen_use
        if self._is_stall_in_gap():
            return "the record has a gap in that time"
        if self.surroundings.log_revision < REVISION and any(queue.topology_aware for queue in queues):
            return "topology decides too"
        if self.surroundings.shares_gate:
            return "under blockAdmission, Kueue may have waited for other people's pods"
        if self.interference.priority_change:
            return "somebody changed a Job's priority"
        if self.replay.obstacles:
            return f"Kueue held Workloads back as {', '.join(sorted(self.replay.obstacles))}"
        if self.telemetry.kueue_restarts != 0:
            return "Kueue restarted or could not be reached"
        return self.doubt(Need.SHORT_TIMES)

    @property
    def proven_stall(self) -> Stall | None:
        """One that fails NoStall or NoStarvation."""
        if self.unsound or self.stall_excuse:
            return None
        stalls = self.replay.stalls
        return stalls.longest if stalls.longest and stalls.longest.length > MAX_STALL else stalls.starvation

    @property
    def untimed(self) -> str | None:
        """Why the times of some containers are not known."""
        return next((why.value for why in Untimed if why in self.totals.untimed), None)

    @property
    def cut_short(self) -> bool:
        return self.attempt.state != "Finished"

    @property
    def paced(self) -> bool:
        """Whether any Job was sent at a promised rate."""
        return self.pacing.paced

    @property
    def fell_behind(self) -> bool:
        return self.pacing.fell_behind()

    @property
    def others(self) -> int:
        """The most Workloads of other people that held or awaited the same quota."""
        return round(max(self.telemetry.most(gauges.OTHERS_HOLDING), self.telemetry.most(gauges.OTHERS_WAITING)))

    @property
    def unseen_use(self) -> str | None:
        """Why the log may lack some of what used the quota."""
        if self.attempt.is_view_partial or (self.coverage and self.coverage.lost_a_namespace):
            return "LocalQueues that were not observed lead to the same quota"
        return "other people's Workloads used the quota" if self.others else None

    @property
    def edges(self) -> Edges:
        """Only of a step that observed."""
        return self.reduced(Edges)

    @property
    def classes(self) -> list[str]:
        return sorted(self.totals.by_class) if self.step.watched else list(self.step.shapes)

    @property
    def own_queues(self) -> dict[str, ClusterQueue]:
        names = self.queues.behind(self.step.local_queues)
        return {name: self.queues.cluster_queues[name] for name in names}
