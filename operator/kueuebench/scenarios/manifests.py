"""The metadata, pod templates and PodGroups of a step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kueuebench.api import names, units
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch, Shape, Spread, Step
from kueuebench.api.request import JobRequest
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import podgroups

TOPOLOGY_ANNOTATIONS = {
    "required": f"{names.KUEUE_GROUP}/podset-required-topology",
    "preferred": f"{names.KUEUE_GROUP}/podset-preferred-topology",
    "slice_required": f"{names.KUEUE_GROUP}/podset-slice-required-topology",
    "slice_size": f"{names.KUEUE_GROUP}/podset-slice-size",
}
"""By the field of `job.topology`."""


@dataclass(frozen=True)
class Owner:
    """The BenchmarkRun that owns what is made."""

    name: str
    uid: str

    def metadata(self, name: str, labels: Json | None = None, *, owned: bool = True) -> Json:
        """Nothing is copied from the run: GitOps tools would take its tracking labels as theirs to prune.

        Only objects of the run's namespace can be `owned`: the garbage collector would delete any other at once.
        """
        reference = {"apiVersion": names.API_VERSION, "kind": "BenchmarkRun", "name": self.name, "uid": self.uid}
        metadata: Json = {"name": name, "labels": {names.RUN_LABEL: self.uid} | (labels or {})}
        return metadata | ({"ownerReferences": [reference]} if owned else {})


def command(shape: Shape) -> list[str]:
    if shape.load == "sleep" or not shape.duration_milliseconds:
        whole, rest = divmod(shape.duration_milliseconds, 1000)
        return ["sleep", f"{whole}.{rest:03}" if rest else str(whole)]
    workers = max(1, math.ceil(shape.requests.get("cpu", 0) / 1000))
    memory = shape.requests.get("memory", 0) * 3 // 4
    return [
        "stress-ng",
        f"--cpu={workers}",
        *(["--vm=1", f"--vm-bytes={memory}", "--vm-keep"] if memory else []),
        "--temp-path=/tmp",
        f"--timeout={math.ceil(shape.duration_milliseconds / 1000)}s",
    ]


def _placement(spread: Spread, step_label: str) -> Json:
    term = {"labelSelector": {"matchLabels": {names.STEP_LABEL: step_label}}, "topologyKey": spread.topology_key}
    if spread.rule == "topologySpread":
        rest = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
        return {"topologySpreadConstraints": [term | rest]}
    kind = "podAntiAffinity" if "Anti" in spread.rule else "podAffinity"
    if spread.rule.startswith("preferred"):
        preferred = [{"weight": 100, "podAffinityTerm": term}]
        return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def _slow_to_stop(spec: Json, shape: Shape, seconds: int) -> Json:
    """`sleep` as process 1 ignores SIGTERM, and stops when the grace is over. Any other command is held by a hook."""
    changes: Json = {"terminationGracePeriodSeconds": seconds}
    if shape.template or shape.load != "sleep":
        first, *others = spec["containers"]
        lifecycle = (first.get("lifecycle") or {}) | {"preStop": {"sleep": {"seconds": seconds}}}
        changes["containers"] = [first | {"lifecycle": lifecycle}, *others]
    return changes


class Manifests:
    """The parts that the objects of one attempt at a step share. The step's workload kind puts them together."""

    def __init__(
        self,
        owner: Owner,
        step: Step,
        attempt: int,
        keep_seconds: int,
        kueue_version: str = "v1beta2",
        templates: Mapping[str, Json] | None = None,
    ) -> None:
        """`templates` has the pod template of each class with `job.from`."""
        self._given = templates or {}
        self.keep_seconds = keep_seconds
        """How long an object may outlive its duration before the cluster removes it."""
        self.kueue_version = kueue_version
        self.prefix = f"{names.run_prefix(owner.uid)}-{step.index}-{attempt}"
        self._owner = owner
        self._step = step
        self._templates: dict[str, tuple[Shape, Json]] = {}
        self._platform = step.pod_settings or PodSettings()
        self._labels = {names.RUN_LABEL: owner.uid, names.SCENARIO_LABEL: step.scenario, names.STEP_LABEL: self.prefix}

    def build(self, request: JobRequest) -> Json:
        obj = self._step.kind.build(request, self)
        if request.is_abroad:
            del obj["metadata"]["ownerReferences"]
        return obj

    def request(self, name: str, batch: Batch) -> JobRequest:
        """For a job of the batch, whenever it is sent."""
        queue = batch.queue and names.queue_name(batch.queue)
        shape = self._step.shapes[batch.job_class]
        return JobRequest(name, "", batch.job_class, shape, queue, is_abroad=batch.namespace is not None)

    def job(self, name: str, batch: Batch) -> Json:
        return self.build(self.request(name, batch))

    def queue_labels(self, request: JobRequest) -> Json:
        """What tells Kueue to take a job."""
        labels = {}
        if request.local_queue:
            labels[names.QUEUE_LABEL] = request.local_queue
            if request.shape.priority_class_name:
                labels[names.PRIORITY_LABEL] = request.shape.priority_class_name
        return labels

    def job_spec(self, request: JobRequest) -> Json:
        """Of a batch/v1 Job, be it one of its own or a JobSet's."""
        shape = request.shape
        # The deadline ends a Job even if the operator never comes back, but never within the run's timeout. A user's
        # own command has no duration, so for that it holds the limit jobDuration.
        spare = 0 if shape.template else self.keep_seconds
        spec = {
            "parallelism": shape.pods,
            "completions": shape.pods,
            "backoffLimit": 0,
            "activeDeadlineSeconds": shape.longest_milliseconds // 1000 + 1 + spare,
            "template": self.pod_template(request),
        }
        if shape.template and shape.template.is_indexed:
            spec["completionMode"] = "Indexed"
        return spec

    def metadata(self, name: str, labels: Json | None = None) -> Json:
        return self._owner.metadata(name, self._labels | (labels or {}))

    def sized_template(self, request: JobRequest) -> Json:
        """As much of a pod as Kueue looks at. Jobs of one shape share the object, so it must not be changed."""
        shape, template = self._templates.get(request.job_class, (None, {}))
        if shape is not request.shape:
            template = {"spec": self._sized_pod_spec(request.shape)}
            self._templates[request.job_class] = (request.shape, template)
        return template

    def _sized_pod_spec(self, shape: Shape) -> Json:
        requests = {name: units.format_quantity(name, amount) for name, amount in shape.requests.items()}
        container = {"name": names.LOAD_CONTAINER, "image": shape.image, "resources": {"requests": requests}}
        spec: Json = {"restartPolicy": "Never", "containers": [container]}
        if shape.node_selector:
            spec["nodeSelector"] = shape.node_selector
        if shape.tolerations:
            spec["tolerations"] = [toleration.wire() for toleration in shape.tolerations]
        return spec

    def _pod_spec(self, shape: Shape) -> Json:
        spec = self._sized_pod_spec(shape)
        (container,) = spec["containers"]
        container["resources"]["limits"] = container["resources"]["requests"]
        container |= {
            "imagePullPolicy": "IfNotPresent",
            "command": command(shape),
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        spec |= {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # `sleep` as process 1 ignores SIGTERM, so a longer grace would only delay a preemption.
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        }
        if not self._platform.assigned_user:
            spec["securityContext"] |= dict.fromkeys(("runAsUser", "runAsGroup"), self._platform.run_as_user)
        return spec

    def _given_pod_spec(self, request: JobRequest) -> Json:
        """The user's own, with the selector and tolerations that the run adds to it."""
        placement = self._sized_pod_spec(request.shape)
        given: Json = self._given[request.job_class]["spec"]
        return given | {key: placement[key] for key in ("nodeSelector", "tolerations") if key in placement}

    def _annotations(self, shape: Shape) -> Json:
        annotations = {}
        simulated = shape.template.simulated_milliseconds if shape.template else None
        duration = shape.known_duration if simulated is None else simulated
        if duration is not None:
            annotations[names.DURATION_ANNOTATION] = f"{duration}ms"
        if shape.stop_delay_milliseconds:
            annotations[names.STOP_DELAY_ANNOTATION] = f"{shape.stop_delay_milliseconds}ms"
        for field, value in shape.topology or ():
            if value is not None:
                annotations[TOPOLOGY_ANNOTATIONS[field]] = str(value)
        return annotations

    def pod_template(self, request: JobRequest) -> Json:
        """Of pods that really run."""
        shape = request.shape
        given = self._given[request.job_class]["metadata"] if shape.template else {"labels": {}, "annotations": {}}
        own = self._annotations(shape)
        kept = given["annotations"]
        if shape.topology:
            levels = (TOPOLOGY_ANNOTATIONS["required"], TOPOLOGY_ANNOTATIONS["preferred"])
            kept = {key: value for key, value in kept.items() if key not in levels}
        labels = given["labels"] | self._platform.labels | self._labels
        annotations = kept | self._platform.annotations | own
        if self._step.pod_group_api and shape.has_own_scheduler:
            group_labels, group_annotations = podgroups.membership(self._step.pod_group_api, request.name)
            labels |= group_labels
            annotations |= group_annotations
        spec = self._given_pod_spec(request) if shape.template else self._pod_spec(shape)
        if shape.stop_delay_milliseconds:
            spec |= _slow_to_stop(spec, shape, math.ceil(shape.stop_delay_milliseconds / 1000))
        if shape.scheduler_name:
            spec["schedulerName"] = shape.scheduler_name
        if self._step.spread:
            placement = _placement(self._step.spread, self.prefix)
            if placement.get("affinity"):
                placement["affinity"] = (spec.get("affinity") or {}) | placement["affinity"]
            spec |= placement
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}

    def pod_group(self, name: str, batch: Batch, pods: int | None = None) -> Json:
        """`pods` is the job's own number, in a class that varies."""
        return {
            "apiVersion": self._step.pod_group_api,
            "kind": "PodGroup",
            "metadata": self._owner.metadata(name, self._labels, owned=batch.namespace is None),
            "spec": {"minMember": pods or self._step.shapes[batch.job_class].pods},
        }
