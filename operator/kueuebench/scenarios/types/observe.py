"""Sends nothing, and records other people's Workloads for a while."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api import names, units
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule, distinct
from kueuebench.api.plan import OBSERVED, Step, Watched
from kueuebench.api.scenario_fields import BY_LIST_TYPE, Watching, Window
from kueuebench.api.scenario_type import RunRule, ScenarioType, StepProof
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

DEFAULT_WINDOW = "10m"
MOST_NAMED = 20


class ObserveFields(Window, Watching):
    """For how long, and whose Workloads."""

    rules = (
        Rule(
            "!(has(self.job) || has(self.arrivals) || has(self.queues) || has(self.workloadKind))",
            lambda s: (s.job, s.arrivals, s.queues, s.workload_kind) == (None, None, None, None),
            "observe sends nothing, so job, arrivals, queues and workloadKind do not apply; remove them",
        ),
        Rule(BY_LIST_TYPE, lambda s: distinct(s.namespaces or []), "namespaces holds a name twice; remove one"),
    )


class SeenProof(StepProof):
    """A window without a Workload says nothing about any queue."""

    def answer(self, data: StepData) -> Answer:
        if not data.counts.submitted:
            return failed("no Workload waited or ran in the window; observe for longer, or where there is work")
        arrived = data.edges.total.arrived
        return passed(f"{data.counts.submitted} Workloads were recorded, of which {arrived} arrived in the window")


def _listed(namespaces: list[str]) -> str:
    more = f" and {len(namespaces) - MOST_NAMED} more" if len(namespaces) > MOST_NAMED else ""
    return ", ".join(namespaces[:MOST_NAMED]) + more


class Observe(ScenarioType):
    """Measures what the cluster's own users wait."""

    name = "observe"
    fields = ObserveFields
    run_rules = (
        RunRule(
            "self.scenarios.all(other, other.type == s.type)",
            lambda run, scenario: all(other.type == scenario.type for other in run.scenarios),
            "observe does not wait for its turn, so it cannot share a run with scenarios that send Jobs; make two runs",
        ),
        RunRule(
            "!has(self.pprof) || !self.pprof",
            lambda run, scenario: not run.pprof,
            "pprof does not apply to type observe; remove it",
        ),
    )
    step_proof = SeenProof
    reports_classes = True
    observes = True

    def least_size(self, outline: Outline) -> Size:
        return Size(steps=1)

    def steps(self, context: Context) -> list[Step]:
        fields = ObserveFields.of(context.scenario)
        site = context.site
        namespaces = sorted(fields.namespaces or [site.namespace, *site.abroad])
        local_queues = [
            key
            for key, target in sorted(context.queues.local_queues.items())
            if (names.queue_namespace(key) or site.namespace) in namespaces and target in context.queues.cluster_queues
        ]
        window = fields.window or DEFAULT_WINDOW
        context.note(f"for {window} it records every Workload in: {_listed(namespaces)}")
        if not local_queues:
            context.note("no LocalQueue there leads to a ClusterQueue now, so nothing can be admitted")
        step = Step(
            scenario=context.scenario.name,
            type=self.name,
            variant=OBSERVED,
            count=0,
            shapes={},
            batches=[],
            bare=True,
            window_milliseconds=units.milliseconds(window),
            watched=Watched(namespaces=namespaces, local_queues=local_queues, hashes_names=bool(fields.hash_names)),
        )
        return [step]
