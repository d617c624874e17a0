"""What a scenario type plans with: its queues, and Jobs resolved from the spec's levels."""

from functools import cached_property
from typing import Any

from kueuebench.api import units
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import DIRECT, KUEUE, Batch, Shape, Step
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.quota import UNLIMITED, Ledger
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.scenario_fields import CompareDirect
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import temporary
from kueuebench.scenarios.profiles import PROFILES
from kueuebench.scenarios.site import RefusedError, Site

DEFAULT_CLASS = "default"


class Context:
    def __init__(self, spec: RunSpec, scenario: Scenario, site: Site, run_uid: str) -> None:
        self.scenario = scenario
        self.site = site
        self.profile = PROFILES[spec.profile or "local-safe"]
        self.stated = (spec.job or JobSpec()).overridden_by(scenario.job)
        """What the spec itself says about the Job, without the profile."""
        self.queues = site.queues.merged(temporary.queues(run_uid, scenario))
        self.notes: list[str] = []
        self._run_uid = run_uid
        self._default_queue = scenario.queues[0].name if scenario.queues else spec.queue_name or ""

    def refuse(self, reason: str, message: str) -> RefusedError:
        return RefusedError(reason, f"scenario {self.scenario.name}: {message}")

    def note(self, message: str) -> None:
        self.notes.append(f"scenario {self.scenario.name}: {message}")

    def local_queue(self, name: str | None = None) -> str:
        """The LocalQueue that the spec means by this name, which must be able to admit."""
        name = name or self._default_queue
        if any(queue.name == name for queue in self.scenario.queues or []):
            return temporary.object_name(self._run_uid, self.scenario, name)
        where = f"namespace {self.site.namespace}"
        if name not in self.site.queues.local_queues:
            known = ", ".join(sorted(self.site.queues.local_queues)[:10])
            mend = (
                f"use one of: {known}" if known else "ask the platform team for one (manifests/tenant has an example)"
            )
            raise RefusedError("LocalQueueMissing", f"LocalQueue {name} does not exist in {where}; {mend}")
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

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.queues)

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
            if resource in sizes or units.quantity(text).denominator != 1:
                raise self.refuse(
                    "InvalidSpec",
                    "job.extendedResources takes whole units of resources other than cpu, "
                    f"memory and ephemeral-storage, not {resource}: {text}",
                )
            requests[resource] = units.amount(resource, text)
        if 0 < requests.get("memory", 0) < 2**16:
            raise self.refuse("InvalidSpec", f"job.memory is {requests['memory']} bytes; add a unit, as in 256Mi")
        priority_class, priority = self._priority(job.priority_class_name)
        load = job.load or "sleep"
        duration = units.milliseconds(job.duration or "0s")
        if load == "stress":  # stress-ng counts whole seconds
            duration += -duration % 1000
        shape = Shape(
            requests={resource: amount for resource, amount in requests.items() if amount},
            pods=job.pods or 1,
            duration_milliseconds=duration,
            load=load,
            image=job.image or getattr(self.site.images, load),
            priority_class_name=priority_class,
            priority=priority,
            node_selector=job.node_selector or {},
            tolerations=job.tolerations or [],
            scheduler_name=job.scheduler_name,
        )
        shape.unusable_flavors = [name for name, flavor in self.site.flavors.items() if not flavor.takes(shape)]
        return shape

    def _priority(self, name: str | None) -> tuple[str | None, int]:
        classes = self.site.priority_classes
        if name is None:
            lowest = min(classes, key=classes.__getitem__, default=None)
            below_default = lowest is not None and classes[lowest] < self.site.default_priority
            return (lowest, classes[lowest]) if lowest and below_default else (None, self.site.default_priority)
        if name not in classes:
            mend = f"use one of: {', '.join(sorted(classes)[:10])}" if classes else "ask the platform team to create it"
            raise RefusedError("PriorityClassMissing", f"WorkloadPriorityClass {name} does not exist; {mend}")
        return name, classes[name]

    def slots(self, local_queue: str, shape: Shape) -> int:
        """How many such Jobs the queue admits at once when its cohort is idle. Refuses if none."""
        name = self.queues.local_queues[local_queue]
        queue = self.queues.cluster_queues[name]
        for resource in shape.requests:
            if not queue.covers(resource):
                raise self.refuse(
                    "JobNeverFits",
                    f"a Job can never fit, as ClusterQueue {name} has no quota for {resource}; "
                    "set that request to 0, or use a queue that covers it",
                )
        slots = self.ledger.room(name, shape).slots()
        if not slots:
            raise self.refuse("JobNeverFits", self._why_no_fit(name, shape))
        return slots

    def bounded_slots(self, local_queue: str, shape: Shape) -> int:
        """`slots`, for scenarios that must fill the quota."""
        slots = self.slots(local_queue, shape)
        if slots == UNLIMITED:
            raise self.refuse("InvalidSpec", "Jobs that ask for nothing cannot fill a quota; set job.cpu above 0")
        return slots

    def most(self, cluster_queue: str, resource: str) -> int:
        """The most of a resource that one flavor of the queue offers, borrowing included."""
        quotas = (q for q in self.queues.cluster_queues[cluster_queue].quotas if q.resource == resource)
        return max((self.ledger.available(cluster_queue, q.flavor, resource) for q in quotas), default=0)

    def _why_no_fit(self, name: str, shape: Shape) -> str:
        for resource, amount in shape.demand.items():
            if self.queues.cluster_queues[name].covers(resource) and amount > (most := self.most(name, resource)):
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

    def step(self, count: int, shapes: dict[str, Shape], batches: list[Batch], **more: Any) -> Step:
        scenario = self.scenario
        return Step(
            scenario=scenario.name,
            type=scenario.type,
            count=count,
            shapes=shapes,
            batches=batches,
            bare=scenario.bare,
            pod_settings=None if self.site.pod_settings == PodSettings() else self.site.pod_settings,
            **more,
        )

    def uniform_step(self, count: int, shape: Shape, variant: str = KUEUE, **more: Any) -> Step:
        """`count` Jobs of one shape on the scenario's queue."""
        queue = None if variant == DIRECT else self.local_queue()
        batch = Batch(job_class=DEFAULT_CLASS, count=count, queue=queue, arrivals=self.scenario.arrivals)
        return self.step(count, {DEFAULT_CLASS: shape}, [batch], variant=variant, **more)

    def arms(self) -> list[str]:
        if not CompareDirect.of(self.scenario).compare_direct:
            return [KUEUE]
        if "default" in self.site.queues.local_queues:
            self.note(
                "Kueue will capture the direct Jobs through the LocalQueue named default, "
                "so the run will be Inconclusive"
            )
        return [KUEUE, DIRECT]
