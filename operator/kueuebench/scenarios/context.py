"""What a scenario type plans with: its queues, and Jobs resolved from the spec's levels."""

from collections.abc import Hashable
from typing import Any

from pydantic.alias_generators import to_camel

from kueuebench.api import units
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import DIRECT, KUEUE, Batch, Shape, Step
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.quota import UNLIMITED, Ledger
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import temporary
from kueuebench.scenarios.limits import allows_priority_class
from kueuebench.scenarios.nodes import Flavor
from kueuebench.scenarios.outline import Outline
from kueuebench.scenarios.site import ClusterSnapshot, RefusedError

DEFAULT_CLASS = "default"
_DEFAULT_POD_SETTINGS = PodSettings()


class Context(Outline):
    """One scenario against one cluster. A type makes its shapes and steps with this."""

    def __init__(self, spec: RunSpec, scenario: Scenario, site: ClusterSnapshot, run_uid: str) -> None:
        super().__init__(spec, scenario, site.limits)
        self.site = site
        self.run_uid = run_uid
        self.temporary_queues = temporary.queues(run_uid, scenario)
        self.queues = site.queues.merged(self.temporary_queues)
        self.notes: list[str] = []
        self._default_queue = scenario.queues[0].name if scenario.queues else spec.queue_name or ""
        self._temporary_names = {
            queue.name: temporary.object_name(run_uid, scenario, queue.name) for queue in scenario.queues or []
        }
        self._temporary_ledger = Ledger(self.temporary_queues)
        self._slots: dict[Hashable, int] = {}

    def refuse(self, reason: str, message: str) -> RefusedError:
        return RefusedError(reason, f"scenario {self.scenario.name}: {message}")

    def note(self, message: str) -> None:
        self.notes.append(f"scenario {self.scenario.name}: {message}")

    def local_queue(self, name: str | None = None) -> str:
        """The LocalQueue that the spec means by this name, which must be able to admit."""
        name = name or self._default_queue
        if name in self._temporary_names:
            return self._temporary_names[name]
        where = f"namespace {self.site.namespace}"
        if name not in self.site.queues.local_queues:
            known = ", ".join(sorted(self.site.queues.local_queues)[:10])
            fix = f"use one of: {known}" if known else "ask the platform team for one (manifests/tenant has an example)"
            raise RefusedError("LocalQueueMissing", f"LocalQueue {name} does not exist in {where}; {fix}")
        cluster_queue = self.queues.local_queues[name]
        if cluster_queue in self.site.dispatching:
            raise RefusedError(
                "MultiKueueUnsupported",
                f"LocalQueue {name} in {where} leads to ClusterQueue {cluster_queue}, which sends its Jobs to other "
                "clusters by MultiKueue, where their pods cannot be watched; use a queue that runs them here, "
                "or run the benchmark in a worker cluster",
            )
        if name in self.site.inactive or cluster_queue not in self.queues.cluster_queues:
            raise RefusedError(
                "LocalQueueInactive",
                f"LocalQueue {name} in {where} is not active ({self.site.inactive.get(name, 'no ClusterQueue')}); "
                f"it and ClusterQueue {cluster_queue} must exist with their flavors, and have no stopPolicy",
            )
        return name

    def cluster_queue(self, local_queue: str) -> ClusterQueue:
        return self.queues.cluster_queues[self.queues.local_queues[local_queue]]

    def _ledger(self, cluster_queue: str) -> Ledger:
        """Temporary queues are in no cohort with the cluster's own."""
        return self._temporary_ledger if cluster_queue in self.temporary_queues.cluster_queues else self.site.ledger

    def shape(self, local_queue: str, override: JobSpec | None = None) -> Shape:
        stated = self.stated.overridden_by(override)
        job = self.profile.job.overridden_by(stated)
        sizes = {"cpu": "cpu", "memory": "memory", "ephemeral-storage": "ephemeral_storage"}
        # Kueue never admits a request that the queue has no quota for, so the profile's defaults give way.
        requests = {
            resource: units.amount(resource, getattr(job, attribute))
            for resource, attribute in sizes.items()
            if getattr(stated, attribute) is not None or self.cluster_queue(local_queue).covers(resource)
        }
        for resource, text in (job.extended_resources or {}).items():
            if resource in (*sizes, "pods") or units.quantity(text).denominator != 1:
                raise self.refuse(
                    "InvalidSpec",
                    "job.extendedResources takes whole units of resources other than cpu, "
                    f"memory, ephemeral-storage and pods, not {resource}: {text}",
                )
            requests[resource] = units.amount(resource, text)
        pods = job.pods or 1
        for resource, amount in requests.items():
            if amount * pods > units.MAX_STORED:
                field = to_camel(sizes[resource]) if resource in sizes else f"extendedResources.{resource}"
                raise self.refuse("InvalidSpec", f"job.{field} times job.pods is more than Kueue can count; lower it")
        if 0 < requests.get("memory", 0) < 2**16:
            raise self.refuse("InvalidSpec", f"job.memory is {requests['memory']} bytes; add a unit, as in 256Mi")
        priority_class, priority = self._priority(job.priority_class_name)
        load = job.load or "sleep"
        duration = units.milliseconds(job.duration or "0s")
        if load == "stress":  # stress-ng counts whole seconds
            duration += -duration % 1000
        shape = Shape(
            requests={resource: amount for resource, amount in requests.items() if amount},
            pods=pods,
            duration_milliseconds=duration,
            load=load,
            image=job.image or getattr(self.site.images, load),
            priority_class_name=priority_class,
            priority=priority,
            node_selector=job.node_selector or {},
            tolerations=job.tolerations or [],
            scheduler_name=job.scheduler_name,
        )
        shape.unusable_flavors = [name for name in self.site.own_flavors if not self.site.flavor(name).takes(shape)]
        return shape

    def _priority(self, name: str | None) -> tuple[str | None, int]:
        classes = self.site.priority_classes
        if name is None:
            lowest = min(classes, key=classes.__getitem__, default=None)
            if lowest is not None and classes[lowest] < self.site.default_priority:
                return lowest, classes[lowest]
            return None, self.site.default_priority
        if name not in classes:
            usable = sorted(other for other in classes if allows_priority_class(self.site, other, classes[other]))
            fix = f"use one of: {', '.join(usable[:10])}" if usable else "ask the platform team to create it"
            raise RefusedError("PriorityClassMissing", f"WorkloadPriorityClass {name} does not exist; {fix}")
        return name, classes[name]

    def slots(self, local_queue: str, shape: Shape) -> int:
        """How many such Jobs the queue admits at once when its cohort is idle. Refuses if none."""
        name = self.queues.local_queues[local_queue]
        key = (name, shape.pods, *shape.requests.items(), *shape.unusable_flavors)
        if key not in self._slots:
            self._slots[key] = self._count_slots(name, shape)
        return self._slots[key]

    def _count_slots(self, name: str, shape: Shape) -> int:
        queue = self.queues.cluster_queues[name]
        for resource in shape.requests:
            if not queue.covers(resource):
                raise self.refuse(
                    "JobNeverFits",
                    f"a Job can never fit, as ClusterQueue {name} has no quota for {resource}; "
                    "set that request to 0, or use a queue that covers it",
                )
        slots = self._ledger(name).room(name, shape).slots()
        if not slots:
            raise self.refuse("JobNeverFits", self._why_no_fit(name, shape))
        return slots

    def bounded_slots(self, local_queue: str, shape: Shape) -> int:
        """`slots`, for scenarios that must fill the quota."""
        slots = self.slots(local_queue, shape)
        if slots == UNLIMITED and not shape.requests:
            raise self.refuse("InvalidSpec", "Jobs that ask for nothing cannot fill a quota; set job.cpu above 0")
        return slots

    def most(self, cluster_queue: str, resource: str) -> int:
        """The most of a resource that one flavor of the queue offers, borrowing included."""
        quotas = (q for q in self.queues.cluster_queues[cluster_queue].quotas if q.resource == resource)
        return max(
            (self._ledger(cluster_queue).available(cluster_queue, q.flavor, resource) for q in quotas), default=0
        )

    def _why_no_fit(self, name: str, shape: Shape) -> str:
        for resource, amount in shape.demand.items():
            most = self.most(name, resource)
            if self.queues.cluster_queues[name].covers(resource) and amount > most:
                return (
                    "a Job can never fit the quota: "
                    f"it asks for {units.spell_amount(resource, amount)} {resource}, and "
                    f"ClusterQueue {name} offers at most {units.spell_amount(resource, most)}; ask for less, "
                    "or raise the quota"
                )
        return (
            f"a Job can never fit any one flavor of ClusterQueue {name}; "
            "check job.nodeSelector, job.tolerations and the Job's size against the flavors"
        )

    def _flavors_of(self, local_queue: str | None) -> tuple[str, ...]:
        """Direct Jobs have no queue, and so none."""
        groups = self.cluster_queue(local_queue).groups if local_queue else []
        return tuple(name for group in groups for name in group.flavors)

    def fitting_nodes(self, local_queue: str | None, shape: Shape) -> set[str]:
        """The nodes that hold a pod of the shape, under any flavor of the queue."""
        flavors = map(self.site.flavor, self._flavors_of(local_queue))
        usable = [flavor for flavor in flavors if flavor.takes(shape)]
        return self.site.node_index.fitting(shape, usable or [Flavor()])

    def distinct_batches(self, step: Step) -> list[Batch]:
        """One of the step's batches for each class and set of flavors. The others go to the same nodes."""
        firsts: dict[Hashable, Batch] = {}
        for batch in step.batches:
            firsts.setdefault((batch.job_class, self._flavors_of(batch.queue)), batch)
        return list(firsts.values())

    def step(self, count: int, shapes: dict[str, Shape], batches: list[Batch], **more: Any) -> Step:
        scenario = self.scenario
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
