"""The same Jobs under each placement rule, beside plain ones."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Field

from kueuebench.api.answers import Answer, failed, not_checkable, passed
from kueuebench.api.base import Rule, distinct
from kueuebench.api.log import Event
from kueuebench.api.plan import Placement, Shape, Spread, Step
from kueuebench.api.scenario_fields import BY_LIST_TYPE, SET, Counts
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios.nodes import HOST, ZONE, room_by_node

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

PLAIN: Placement = "none"


class AffinityFields(Counts):
    """The rules to compare."""

    rules = (
        Rule(BY_LIST_TYPE, lambda s: distinct(s.variants or []), "variants holds a variant twice; use repeats instead"),
    )

    variants: Annotated[list[Placement], Field(min_length=1, max_length=6), SET] | None = None
    """affinity: the placement rules to compare; all by default. `none` is always run, as the reference."""
    topology_key: Annotated[str, Field(min_length=1, max_length=317)] | None = None
    """affinity: the node label of every rule. By default the host name for anti-affinity, else the zone."""


class PlacementProof(StepProof):
    """Pods were placed, and each where the step's rule allowed it at that moment."""

    events = frozenset({"pod_scheduled", "pod_finished"})

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._live: dict[str | None, tuple[str, Event]] = {}
        """The domain of each pod that is on a node, and its binding."""
        self._alive = Counter[str]()
        self._peak = Counter[str]()
        self._ever = Counter[str]()
        self._first_fault: Answer | None = None

    def see(self, event: Event) -> None:
        if self._first_fault:
            return
        if event.event == "pod_scheduled":
            self._first_fault = self._place(event)
        elif event.pod in self._live:
            domain, _ = self._live.pop(event.pod)
            self._alive[domain] -= 1

    def _place(self, event: Event) -> Answer | None:
        spread = self.step.spread
        domain = spread.domains.get(event.node or "") if spread else ""
        if domain is None:
            return not_checkable(f"a pod ran on {event.node}, a node that the plan does not know", required=True)
        clashes = self._clashes(spread.rule, domain) if spread else []
        if spread and clashes:
            message = f"{event.pod} was placed in {spread.topology_key}={domain} against {spread.rule}"
            return failed(message, event, *clashes)
        self._live[event.pod] = (domain, event)
        self._alive[domain] += 1
        self._ever[domain] += 1
        self._peak[domain] = max(self._peak[domain], self._alive[domain])
        return None

    def _clashes(self, rule: Placement, domain: str) -> list[Event]:
        """The bindings of the live pods that forbid one more in this domain."""
        if rule == "podAffinity" and len(self._live) > self._alive[domain]:
            return [binding for place, binding in self._live.values() if place != domain]
        if rule == "podAntiAffinity" and self._alive[domain]:
            return [binding for place, binding in self._live.values() if place == domain]
        return []

    def answer(self, data: StepData) -> Answer:
        if self._first_fault:
            return self._first_fault
        if not self._ever:
            return failed("no pod was placed")
        spread = self.step.spread
        if spread and spread.rule == "topologySpread":
            # Bindings are not written in the order decided, so a peak is held against all that the emptiest ever got.
            fewest = min(self._ever[domain] for domain in set(spread.domains.values()))
            most = max(self._peak.values())
            if most > fewest + 1:
                return failed(f"one {spread.topology_key} held {most} pods at once, and another got {fewest} in all")
        return passed("the placements obey each rule")


def _spread(context: Context, rule: Placement, shape: Shape, pods: int) -> Spread:
    key = AffinityFields.of(context.scenario).topology_key or (HOST if "AntiAffinity" in rule else ZONE)
    room = room_by_node(context, context.local_queue(), shape)
    domains = {node.name: node.labels[key] for node in context.site.nodes if room.get(node.name) and key in node.labels}
    slots: Counter[str] = Counter()
    for name, domain in domains.items():
        slots[domain] += room[name]
    if not slots:
        raise context.refuse(
            "PlacementImpossible",
            f"{rule} needs the label {key}, which no node that fits the pods has; set topologyKey",
        )
    most = {
        "podAffinity": max(slots.values()),
        "podAntiAffinity": len(slots),
        "topologySpread": sum(min(held, min(slots.values()) + 1) for held in slots.values()),
    }.get(rule, sum(room.values()))
    if pods > most:
        raise context.refuse(
            "PlacementImpossible",
            f"under {rule} on {key} the nodes hold at most {most} such pods, not {pods}; "
            "lower counts or drop the variant",
        )
    return Spread(rule=rule, topology_key=key, domains=domains)


class Affinity(ScenarioType):
    """Measures what each placement rule costs the scheduler."""

    name = "affinity"
    fields = AffinityFields
    step_proof = PlacementProof
    needs_pods = True
    scrapes_scheduler = True
    reports_pods = True
    reference_variant = PLAIN

    def steps(self, context: Context) -> list[Step]:
        fields = AffinityFields.of(context.scenario)
        shape = context.shape(context.local_queue())
        rules: list[Placement] = [rule for rule in fields.variants or get_args(Placement) if rule != PLAIN]
        planned = []
        for count in fields.counts or [max(context.profile.counts)]:
            planned.append(context.uniform_step(count, shape, PLAIN))
            planned += [
                context.uniform_step(count, shape, rule, spread=_spread(context, rule, shape, count * shape.pods))
                for rule in rules
            ]
        return planned
