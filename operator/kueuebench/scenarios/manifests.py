"""The metadata, pod templates and PodGroups of a step."""

import math
from dataclasses import dataclass

from kueuebench.api import names, units
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch, Shape, Spread, Step
from kueuebench.api.request import JobRequest
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import podgroups


@dataclass(frozen=True)
class Owner:
    """The BenchmarkRun that owns what is made."""

    name: str
    uid: str

    def metadata(self, name: str, labels: Json | None = None, *, namespaced: bool = True) -> Json:
        """Nothing is copied from the run: GitOps tools would take its tracking labels as theirs to prune."""
        reference = {"apiVersion": names.API_VERSION, "kind": "BenchmarkRun", "name": self.name, "uid": self.uid}
        metadata: Json = {"name": name, "labels": {names.RUN_LABEL: self.uid} | (labels or {})}
        return metadata | ({"ownerReferences": [reference]} if namespaced else {})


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


class Manifests:
    """The parts that the objects of one attempt at a step share. The step's workload kind puts them together."""

    def __init__(
        self, owner: Owner, step: Step, attempt: int, keep_seconds: int, kueue_version: str = "v1beta2"
    ) -> None:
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
        return self._step.kind.build(request, self)

    def job(self, name: str, batch: Batch) -> Json:
        """The object for a job of the batch, whenever and wherever it is sent."""
        shape = self._step.shapes[batch.job_class]
        return self.build(JobRequest(name, "", batch.job_class, shape, batch.queue))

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
        requests = {name: units.spell_amount(name, amount) for name, amount in shape.requests.items()}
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
        if shape.scheduler_name:
            spec["schedulerName"] = shape.scheduler_name
        if self._step.spread:
            spec |= _placement(self._step.spread, self.prefix)
        return spec

    def pod_template(self, request: JobRequest) -> Json:
        """Of pods that really run."""
        labels = self._platform.labels | self._labels
        annotations = self._platform.annotations | {
            names.DURATION_ANNOTATION: f"{request.shape.duration_milliseconds}ms"
        }
        if self._step.pod_group_api:
            group_labels, group_annotations = podgroups.membership(self._step.pod_group_api, request.name)
            labels |= group_labels
            annotations |= group_annotations
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": self._pod_spec(request.shape)}

    def pod_group(self, name: str, batch: Batch) -> Json:
        return {
            "apiVersion": self._step.pod_group_api,
            "kind": "PodGroup",
            "metadata": self.metadata(name),
            "spec": {"minMember": self._step.shapes[batch.job_class].pods},
        }
