"""Resolves what a spec says of a Job into a Shape, in the namespace and queue that it goes to."""

from collections.abc import Callable, Mapping

from pydantic.alias_generators import to_camel

from kueuebench.api import names, pod_requests, units
from kueuebench.api.charging import Charging
from kueuebench.api.job import IN_A_TEMPLATE, JobSpec, Toleration, TopologyRequest
from kueuebench.api.names import Json
from kueuebench.api.plan import Shape, Template, whole_duration
from kueuebench.api.queues import ClusterQueue
from kueuebench.scenarios import limits, templates
from kueuebench.scenarios.manifests import TOPOLOGY_ANNOTATIONS
from kueuebench.scenarios.nodes import Flavor
from kueuebench.scenarios.site import ClusterSnapshot, RefusedError

_SIZES = {"cpu": "cpu", "memory": "memory", "ephemeral-storage": "ephemeral_storage"}


def _topology_of(template: Json) -> TopologyRequest | None:
    annotations = template["metadata"]["annotations"]
    levels = ("required", "preferred", "slice_required")
    asked = {
        field: annotations[TOPOLOGY_ANNOTATIONS[field]]
        for field in levels
        if TOPOLOGY_ANNOTATIONS[field] in annotations
    }
    return TopologyRequest.model_construct(**asked) if asked else None


class ShapeMaker:
    """For one queue. `flavors` are all that the namespace's Jobs could get."""

    def __init__(
        self,
        site: ClusterSnapshot,
        queue: ClusterQueue,
        flavors: Mapping[str, Flavor],
        refuse: Callable[[str, str], RefusedError],
        note: Callable[[str], None],
    ) -> None:
        self._site = site
        self._queue = queue
        self._flavors = flavors
        self._refuse = refuse
        self._note = note

    def make(self, stated: JobSpec, defaults: JobSpec, *, has_pods: bool) -> Shape:
        """`defaults` are the profile's."""
        job = defaults.overridden_by(stated)
        load = job.load or "sleep"
        duration = units.milliseconds(job.duration or "0s")
        pods = job.pods or 1
        if job.vary and job.vary.duration:
            duration = job.vary.duration.at(1, units.milliseconds)
        if job.vary and job.vary.pods:
            pods = job.vary.pods.at(1, int)
        shape = Shape(
            requests={},
            pods=pods,
            duration_milliseconds=whole_duration(duration, load),
            load=load,
            image=job.image or getattr(self._site.images, load),
            node_selector=job.node_selector or {},
            tolerations=job.tolerations or [],
            scheduler_name=job.scheduler_name,
            stop_delay_milliseconds=units.milliseconds(job.stop_delay or "0s") or None,
            topology=job.topology,
            vary=job.vary,
        )
        if job.from_:
            self._copy_template(shape, stated, job.from_, has_pods=has_pods)
        else:
            shape.requests = self._requests(job, stated)
            shape.priority_class_name, shape.priority = self._priority(job.priority_class_name)
        self._check_size(shape)
        shape.charging = Charging.read(self._site.resource_rules, shape.requests)
        anywhere = shape.model_copy(update={"topology": None})
        unsuitable = {
            *shape.unusable_flavors,
            *(name for name, each in self._flavors.items() if not each.takes(anywhere)),
        }
        shape.ruled_out_by_topology = sorted(self._against_topology(shape) - unsuitable) or None
        shape.unusable_flavors = sorted({*unsuitable, *(shape.ruled_out_by_topology or ())})
        return shape

    def _requests(self, job: JobSpec, stated: JobSpec) -> dict[str, int]:
        # Kueue never admits a request that the queue has no quota for, so the profile's defaults give way.
        requests = {
            resource: units.amount(resource, getattr(job, attribute))
            for resource, attribute in _SIZES.items()
            if getattr(stated, attribute) is not None or self._has_quota_for(resource)
        }
        for resource, text in (job.extended_resources or {}).items():
            if resource in (*_SIZES, "pods") or units.quantity(text).denominator != 1:
                raise self._refuse(
                    "InvalidSpec",
                    "job.extendedResources takes whole units of resources other than cpu, "
                    f"memory, ephemeral-storage and pods, not {resource}: {text}",
                )
            requests[resource] = units.amount(resource, text)
        if job.vary:
            for resource in (job.vary.extended_resources or {}).keys() & {*_SIZES, "pods"}:
                raise self._refuse("InvalidSpec", f"job.vary.extendedResources does not take {resource}; remove it")
            requests |= job.vary.requests_at(1)
        return {resource: amount for resource, amount in requests.items() if amount}

    def _has_quota_for(self, resource: str) -> bool:
        charging = Charging.read(self._site.resource_rules, [resource])
        charged = charging.of_pod({resource: 1}) if charging else {resource: 1}
        return all(map(self._queue.covers, charged)) and (bool(charged) or self._queue.covers(resource))

    def _check_size(self, shape: Shape) -> None:
        for resource, amount in shape.requests.items():
            if amount * shape.pods > units.MAX_STORED:
                field = to_camel(_SIZES[resource]) if resource in _SIZES else f"extendedResources.{resource}"
                raise self._refuse("InvalidSpec", f"job.{field} times job.pods is more than Kueue can count; lower it")
        if 0 < shape.requests.get("memory", 0) < 2**16:
            memory = shape.requests["memory"]
            raise self._refuse("InvalidSpec", f"job.memory is {memory} bytes; add a unit, as in 256Mi")

    def _against_topology(self, shape: Shape) -> set[str]:
        """A Job that asks for no topology gets a flavor that has one only if all of its queue's flavors do."""
        if shape.topology is None:
            of_queue = {name for group in self._queue.groups for name in group.flavors}
            with_topology = {name for name in of_queue if self._flavors[name].levels}
            return with_topology if with_topology != of_queue else set()
        found = {name for name, flavor in self._flavors.items() if not flavor.has_levels_for(shape)}
        # A group that covers only the outputs of transformations is mere quota, and needs no topology.
        for group in self._queue.groups if shape.charging else ():
            if shape.requests.keys().isdisjoint(group.resources):
                found.difference_update(group.flavors)
        return found

    def _priority(self, name: str | None) -> tuple[str | None, int]:
        site = self._site
        classes = site.priority_classes
        if name is None:
            lowest = min(classes, key=classes.__getitem__, default=None)
            if lowest is not None and classes[lowest] < site.default_priority:
                return lowest, classes[lowest]
            return None, site.default_priority
        if name not in classes:
            usable = sorted(other for other in classes if limits.allows_priority_class(site, other, classes[other]))
            fix = f"use one of: {', '.join(usable[:10])}" if usable else "ask the platform team to create it"
            raise RefusedError("PriorityClassMissing", f"WorkloadPriorityClass {name} does not exist; {fix}")
        return name, classes[name]

    def _source(self, stated: JobSpec, name: str) -> Json:
        beside = [to_camel(field) for field in IN_A_TEMPLATE if getattr(stated, field) is not None]
        beside += [f"vary.{resource}" for resource in (stated.vary.resources if stated.vary else ())]
        if beside:
            raise self._refuse(
                "InvalidSpec", f"job.{beside[0]} cannot go with job.from, whose pod template decides that; remove it"
            )
        source = self._site.jobs.get(name)
        if source is None or not source["spec"].get("suspend"):
            raise self._refuse(
                "JobMissing",
                f"job.from: namespace {self._site.namespace} has no suspended Job {name} to copy; create it with "
                f"spec.suspend: true, and without the label {names.QUEUE_LABEL}, so that Kueue does not start it",
            )
        return source

    def _copy_template(self, shape: Shape, stated: JobSpec, name: str, *, has_pods: bool) -> None:
        site = self._site
        source = self._source(stated, name)
        template = templates.pod_template(source)
        spec = template["spec"]
        for image in templates.images(spec) if has_pods else ():
            for problem in limits.of_image(site, image):
                raise self._refuse(problem.reason, f"job.from: {problem.message}")
        shape.requests = pod_requests.requests(spec, site.limit_ranges)
        shape.image = templates.images(spec)[0]
        if stated.pods is None and not (stated.vary and stated.vary.pods):
            shape.pods = source["spec"].get("parallelism") or 1
        shape.node_selector = (spec.get("nodeSelector") or {}) | shape.node_selector
        own_tolerations = [Toleration.model_validate(_known(entry)) for entry in spec.get("tolerations") or []]
        shape.tolerations = own_tolerations + shape.tolerations
        if spec.get("schedulerName", "default-scheduler") != "default-scheduler":
            shape.scheduler_name = shape.scheduler_name or spec["schedulerName"]
        shape.topology = shape.topology or _topology_of(template)
        flavors = self._flavors.items()
        shape.unusable_flavors = [
            each for each, flavor in flavors if not templates.allows_nodes(spec, flavor.node_labels)
        ]
        self._copy_priority(shape, stated, source)
        if not has_pods:
            return
        shape.template = Template(
            job=name,
            digest=templates.digest(template),
            container=spec["containers"][0]["name"],
            is_indexed=source["spec"].get("completionMode") == "Indexed",
            most_milliseconds=units.milliseconds(site.limits.job_duration),
        )
        self._settle_duration(shape, shape.template, stated, template)

    def _copy_priority(self, shape: Shape, stated: JobSpec, source: Json) -> None:
        """As Kueue has it: a WorkloadPriorityClass, else the pods' PriorityClass."""
        site = self._site
        named = stated.priority_class_name or source["metadata"].get("labels", {}).get(names.PRIORITY_LABEL)
        shape.priority_class_name, shape.priority = self._priority(named)
        of_pods = source["spec"]["template"]["spec"].get("priorityClassName")
        if not of_pods:
            return
        if of_pods not in site.pod_priority_classes:
            raise self._refuse("PriorityClassMissing", f"job.from: PriorityClass {of_pods} does not exist; create it")
        for problem in limits.of_priority_class(site, of_pods, site.pod_priority_classes[of_pods]):
            raise self._refuse(problem.reason, f"job.from: {problem.message}")
        if not named:
            shape.priority_class_name, shape.priority = None, site.pod_priority_classes[of_pods]

    def _settle_duration(self, shape: Shape, template: Template, stated: JobSpec, pod_template: Json) -> None:
        is_stated = stated.has_duration
        is_simulated = self._site.simulated_nodes
        template.has_duration = is_stated and is_simulated
        if template.has_duration:
            return
        if is_simulated and names.DURATION_ANNOTATION not in pod_template["metadata"]["annotations"]:
            template.simulated_milliseconds = shape.duration_milliseconds
            lasts = units.format_duration(shape.duration_milliseconds)
            self._note(f"a simulated node runs no command, so the pods of {template.job} end after {lasts}")
        elif is_stated:
            self._note(f"the pods of {template.job} run their own command, so job.duration does not apply")
        shape.duration_milliseconds = 0
        if shape.vary:
            shape.vary = shape.vary.model_copy(update={"duration": None})


def _known(toleration: Json) -> Json:
    """The apiserver takes an empty string for an absent effect or operator."""
    return {key: value for key, value in toleration.items() if value != ""}
