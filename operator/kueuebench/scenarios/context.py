"""What a scenario type plans with: its queues, and Jobs resolved from the spec's levels."""

from collections.abc import Hashable
from typing import Any

from kueuebench.api import names, units
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import DIRECT, KUEUE, Batch, Shape, Step
from kueuebench.api.queue_specs import read_queues
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.quota import UNLIMITED, Ledger
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import podgroups, temporary, topology
from kueuebench.scenarios.nodes import Flavor
from kueuebench.scenarios.outline import Outline
from kueuebench.scenarios.shapes import ShapeMaker
from kueuebench.scenarios.site import ClusterSnapshot, RefusedError

DEFAULT_CLASS = "default"
_DEFAULT_POD_SETTINGS = PodSettings()


class Context(Outline):
    """One scenario against one cluster. A type makes its shapes and steps with this."""

    def __init__(self, spec: RunSpec, scenario: Scenario, site: ClusterSnapshot, run_uid: str) -> None:
        super().__init__(spec, scenario, site.limits)
        self.site = site
        self.run_uid = run_uid
        made = temporary.specs(run_uid, scenario, site.namespace)
        self.temporary_queues = read_queues(made)
        self._temporary_flavors = {
            name: Flavor.read(spec, made.topologies) for name, spec in made.resource_flavors.items()
        }
        self.queues = site.all_queues.merged(self.temporary_queues)
        self.notes: list[str] = []
        self._default_queue = scenario.queues[0].name if scenario.queues else spec.queue_name or ""
        self._temporary_names = {
            queue.name: temporary.object_name(run_uid, scenario, queue.name) for queue in scenario.queues or []
        }
        self._temporary_ledger = Ledger(self.temporary_queues)
        self._slots: dict[Hashable, int] = {}
        self._placeable: set[Hashable] = set()

    def refuse(self, reason: str, message: str) -> RefusedError:
        return RefusedError(reason, f"scenario {self.scenario.name}: {message}")

    def note(self, message: str) -> None:
        self.notes.append(f"scenario {self.scenario.name}: {message}")

    def site_of(self, local_queue: str | None) -> ClusterSnapshot:
        """The cluster as the queue's own namespace finds it, with that namespace's limits."""
        return self.site.of(names.queue_namespace(local_queue or ""))

    def flavor(self, name: str) -> Flavor:
        return self._temporary_flavors.get(name) or self.site.flavor(name)

    def local_queue(self, name: str | None = None, namespace: str | None = None) -> str:
        """The key of the LocalQueue that the spec means by this name, which must be able to admit."""
        name = name or self._default_queue
        abroad = None if namespace == self.site.namespace else namespace
        if name in self._temporary_names:
            return names.queue_key(abroad, self._temporary_names[name])
        site = self.site.of(abroad)
        key = names.queue_key(abroad, name)
        where = f"namespace {site.namespace}"
        if key not in site.queues.local_queues:
            known = ", ".join(sorted(map(names.queue_name, site.queues.local_queues))[:10])
            fix = f"use one of: {known}" if known else "ask the platform team for one (manifests/tenant has an example)"
            raise RefusedError("LocalQueueMissing", f"LocalQueue {name} does not exist in {where}; {fix}")
        cluster_queue = self.queues.local_queues[key]
        if cluster_queue in self.site.dispatching:
            raise RefusedError(
                "MultiKueueUnsupported",
                f"LocalQueue {name} in {where} leads to ClusterQueue {cluster_queue}, which sends its Jobs to other "
                "clusters by MultiKueue, where their pods cannot be watched; use a queue that runs them here, "
                "or run the benchmark in a worker cluster",
            )
        if key in site.inactive or cluster_queue not in self.queues.cluster_queues:
            raise RefusedError(
                "LocalQueueInactive",
                f"LocalQueue {name} in {where} is not active ({site.inactive.get(key, 'no ClusterQueue')}); "
                f"it and ClusterQueue {cluster_queue} must exist with their flavors, and have no stopPolicy",
            )
        return key

    def cluster_queue(self, local_queue: str) -> ClusterQueue:
        return self.queues.cluster_queue_of(local_queue)

    def _ledger(self, cluster_queue: str) -> Ledger:
        """Temporary queues are in no cohort with the cluster's own."""
        return self._temporary_ledger if cluster_queue in self.temporary_queues.cluster_queues else self.site.ledger

    def shape(self, local_queue: str, override: JobSpec | None = None) -> Shape:
        site = self.site_of(local_queue)
        flavors = {name: site.flavor(name) for name in site.own_flavors} | self._temporary_flavors
        maker = ShapeMaker(site, self.cluster_queue(local_queue), flavors, self.refuse, self.note)
        shape = maker.make(self.stated.overridden_by(override), self.profile.job, has_pods=self.scenario.has_pods)
        if shape.vary and shape.vary.changes_size and self.scenario.scenario_type.needs_one_size:
            raise self.refuse(
                "InvalidSpec",
                f"type {self.scenario.type} needs Jobs of one size, so job.vary may have only duration; "
                "remove the rest, or use a mix",
            )
        return shape

    def room(self, local_queue: str, shape: Shape) -> int:
        """How many such Jobs the queue admits at once when its cohort is idle. It may be none."""
        name = self.queues.local_queues[local_queue]
        key = (name, shape.pods, *shape.requests.items(), *shape.unusable_flavors)
        if key not in self._slots:
            is_covered = all(map(self.cluster_queue(local_queue).covers, shape.pod_charge))
            self._slots[key] = self._ledger(name).room(name, shape).slots() if is_covered else 0
        return self._slots[key]

    def slots(self, local_queue: str, shape: Shape) -> int:
        """`room`, for a Job that must be admitted. Refuses one that never would be."""
        name = self.queues.local_queues[local_queue]
        queue = self.cluster_queue(local_queue)
        for resource in shape.pod_charge:
            if not queue.covers(resource):
                raise self.refuse(
                    "JobNeverFits",
                    f"a Job can never fit, as ClusterQueue {name} has no quota for {resource}; "
                    "set that request to 0, or use a queue that covers it",
                )
        if shape.topology or queue.topology_aware:
            self._check_topology(local_queue, shape)
        slots = self.room(local_queue, shape)
        if not slots:
            raise self.refuse("JobNeverFits", self._why_no_fit(name, shape))
        return slots

    def _check_topology(self, local_queue: str, shape: Shape) -> None:
        """Once for each set of flavors, since it goes through the nodes."""
        key = (shape.model_dump_json(), self.flavors_of(local_queue))
        if key not in self._placeable:
            why = topology.why_never_placed(self, local_queue, shape)
            if why:
                raise self.refuse("JobNeverFits", why)
            self._placeable.add(key)

    def bounded_slots(self, local_queue: str, shape: Shape) -> int:
        """`slots`, for scenarios that must fill the quota."""
        slots = self.slots(local_queue, shape)
        if slots == UNLIMITED and not shape.pod_charge:
            raise self.refuse("InvalidSpec", "Jobs that ask for nothing cannot fill a quota; set job.cpu above 0")
        return slots

    def most(self, cluster_queue: str, resource: str) -> int:
        """The most of a resource that one flavor of the queue offers, borrowing included."""
        quotas = (q for q in self.queues.cluster_queues[cluster_queue].quotas if q.resource == resource)
        return max(
            (self._ledger(cluster_queue).available(cluster_queue, q.flavor, resource) for q in quotas), default=0
        )

    def _why_no_fit(self, name: str, shape: Shape) -> str:
        for resource, amount in shape.charge.items():
            most = self.most(name, resource)
            if self.queues.cluster_queues[name].covers(resource) and amount > most:
                return (
                    "a Job can never fit the quota: "
                    f"it asks for {units.format_quantity(resource, amount)} {resource}, and "
                    f"ClusterQueue {name} offers at most {units.format_quantity(resource, most)}; ask for less, "
                    "or raise the quota"
                )
        return (
            f"a Job can never fit any one flavor of ClusterQueue {name}; "
            "check job.nodeSelector, job.tolerations and the Job's size against the flavors"
        )

    def flavors_of(self, local_queue: str | None) -> tuple[str, ...]:
        """Direct Jobs have no queue, and so none."""
        groups = self.cluster_queue(local_queue).groups if local_queue else []
        return tuple(name for group in groups for name in group.flavors)

    def fitting_nodes(self, local_queue: str | None, shape: Shape) -> set[str]:
        """The nodes that hold a pod of the shape, under any flavor of the queue."""
        flavors = map(self.flavor, self.flavors_of(local_queue))
        usable = [flavor for flavor in flavors if flavor.takes(shape)]
        return self.site.node_index.fitting(shape, usable or [Flavor()])

    def distinct_batches(self, step: Step) -> list[Batch]:
        """One of the step's batches for each class and set of flavors. The others go to the same nodes."""
        firsts: dict[Hashable, Batch] = {}
        for batch in step.batches:
            firsts.setdefault((batch.job_class, self.flavors_of(batch.queue)), batch)
        return list(firsts.values())

    def _pod_group_api(self, shapes: dict[str, Shape]) -> str | None:
        """Some schedulers look at no pod that is not in a PodGroup."""
        for shape in shapes.values():
            if self.scenario.has_pods and podgroups.is_needed_by(shape.scheduler_name or ""):
                return podgroups.api_for(shape.scheduler_name or "", self.site.pod_group_apis)
        return None

    def step(self, count: int, shapes: dict[str, Shape], batches: list[Batch], **more: Any) -> Step:
        scenario = self.scenario
        more.setdefault("pod_group_api", self._pod_group_api(shapes))
        return Step(
            scenario=scenario.name,
            type=scenario.type,
            count=count,
            shapes=shapes,
            batches=batches,
            workload_kind=scenario.workload_kind,
            bare=not scenario.has_pods,
            pod_settings=None if self.site.pod_settings == _DEFAULT_POD_SETTINGS else self.site.pod_settings,
            **more,
        )

    def uniform_step(self, count: int, shape: Shape, variant: str = KUEUE, **more: Any) -> Step:
        """`count` Jobs of one shape on the scenario's queue."""
        queue = None if variant == DIRECT else self.local_queue()
        batch = Batch(job_class=DEFAULT_CLASS, count=count, queue=queue, arrivals=self.scenario.arrivals)
        return self.step(count, {DEFAULT_CLASS: shape}, [batch], variant=variant, **more)

    def arms(self) -> list[str]:
        if not self.compares_direct:
            return [KUEUE]
        if "default" in self.site.queues.local_queues:
            self.note(
                "Kueue will capture the direct Jobs through the LocalQueue named default, "
                "so the run will be Inconclusive"
            )
        return [KUEUE, DIRECT]
