"""The same Jobs under each placement rule, beside plain ones."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Field

from kueuebench.api.answers import Answer, failed, not_checkable, passed
from kueuebench.api.base import Rule, distinct
from kueuebench.api.log import Event
from kueuebench.api.plan import Placement, Shape, Spread, Step, node_digest
from kueuebench.api.scenario_fields import BY_LIST_TYPE, SET, Counts
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios.nodes import HOST, ZONE
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

PLAIN: Placement = "none"
REQUIRED = ("podAffinity", "podAntiAffinity", "topologySpread")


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
        domain = spread.domain_of(event.node or "") if spread and spread.domains else ""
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
            # Bindings are not written in the order decided, so a peak is compared with all that the emptiest ever got.
            fewest = min(self._ever[domain] for domain in set(spread.domains.values()))
            most = max(self._peak.values())
            if most > fewest + 1:
                return failed(f"one {spread.topology_key} held {most} pods at once, and another got {fewest} in all")
        return passed("the placements obey each rule")


def _counts(outline: Outline) -> list[int]:
    return AffinityFields.of(outline.scenario).counts or [max(outline.profile.counts)]


def _rules(outline: Outline) -> list[Placement]:
    variants = AffinityFields.of(outline.scenario).variants or get_args(Placement)
    return [rule for rule in variants if rule != PLAIN]


class _Topology:
    """The nodes that fit the pods, by one of their labels. It keeps neither their names nor the label's values."""

    def __init__(self, context: Context, shape: Shape, key: str) -> None:
        self._key = key
        self._salt = context.run_uid
        self._room_anywhere = 0
        labelled = []
        for name in context.fitting_nodes(context.local_queue(), shape):
            node = context.site.node_index.by_name[name]
            pods = node.slots(shape)
            self._room_anywhere += pods
            if key in node.labels:
                labelled.append((node_digest(self._salt, name), node.labels[key], pods))
        aliases: dict[str, str] = {}
        self._domains: dict[str, str] = {}
        self._room = Counter[str]()
        for digest, value, pods in sorted(labelled):
            domain = aliases.setdefault(value, f"#{len(aliases) + 1}")
            self._domains[digest] = domain
            self._room[domain] += pods

    @property
    def is_empty(self) -> bool:
        return not self._domains

    def most_pods(self, rule: Placement) -> int:
        if rule == "podAffinity":
            return max(self._room.values())
        if rule == "podAntiAffinity":
            return len(self._room)
        if rule == "topologySpread":
            fullest = min(self._room.values()) + 1
            return sum(min(room, fullest) for room in self._room.values())
        return self._room_anywhere

    def spread(self, rule: Placement) -> Spread:
        if rule not in REQUIRED:
            return Spread(rule=rule, topology_key=self._key, domains={})
        return Spread(rule=rule, topology_key=self._key, domains=self._domains, salt=self._salt)


def _spreads(context: Context, shape: Shape, pods: int) -> list[Spread]:
    """One for each rule. Refuses a rule under which the nodes could not hold this many pods."""
    topologies: dict[str, _Topology] = {}
    spreads = []
    for rule in _rules(context):
        key = AffinityFields.of(context.scenario).topology_key or (HOST if "AntiAffinity" in rule else ZONE)
        if key not in topologies:
            topologies[key] = _Topology(context, shape, key)
        topology = topologies[key]
        if topology.is_empty:
            raise context.refuse(
                "PlacementImpossible",
                f"{rule} needs the label {key}, which no node that fits the pods has; set topologyKey",
            )
        most = topology.most_pods(rule)
        if pods > most:
            raise context.refuse(
                "PlacementImpossible",
                f"under {rule} on {key} the nodes hold at most {most} such pods, not {pods}; "
                "lower counts or drop the variant",
            )
        spreads.append(topology.spread(rule))
    return spreads


class Affinity(ScenarioType):
    """Measures what each placement rule costs the scheduler."""

    name = "affinity"
    fields = AffinityFields
    step_proof = PlacementProof
    needs_pods = True
    needs_one_size = True
    scrapes_scheduler = True
    reports_pods = True
    reference_variant = PLAIN

    def least_size(self, outline: Outline) -> Size:
        return outline.uniform_size(_counts(outline)) * (1 + len(_rules(outline)))

    def steps(self, context: Context) -> list[Step]:
        shape = context.shape(context.local_queue())
        spreads = _spreads(context, shape, max(_counts(context)) * shape.pods)
        planned = []
        for count in _counts(context):
            planned.append(context.uniform_step(count, shape, PLAIN))
            planned += [context.uniform_step(count, shape, spread.rule, spread=spread) for spread in spreads]
        return planned
