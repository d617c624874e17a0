"""The Jobs, PodGroups and pod templates of a step."""

import math
from dataclasses import dataclass

from kueuebench.api import names, units
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch, Shape, Spread, Step
from kueuebench.api.settings import PodSettings
from kueuebench.scenarios import podgroups


@dataclass(frozen=True)
class Owner:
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
    """Builds the objects of one attempt at a step."""

    def __init__(self, owner: Owner, step: Step, attempt: int, keep_seconds: int) -> None:
        self._owner = owner
        self._step = step
        self._keep_seconds = keep_seconds
        self._platform = step.pod_settings or PodSettings()
        self.prefix = f"{names.run_prefix(owner.uid)}-{step.index}-{attempt}"
        self._labels = {names.RUN_LABEL: owner.uid, names.SCENARIO_LABEL: step.scenario, names.STEP_LABEL: self.prefix}
        self._pod_specs = {name: self._pod_spec(shape) for name, shape in step.shapes.items()}

    def _pod_spec(self, shape: Shape) -> Json:
        resources = {name: units.spell_amount(name, amount) for name, amount in shape.requests.items()}
        container: Json = {"name": names.LOAD_CONTAINER, "image": shape.image, "resources": {"requests": resources}}
        spec: Json = {"restartPolicy": "Never", "containers": [container]}
        if shape.node_selector:
            spec["nodeSelector"] = shape.node_selector
        if shape.tolerations:
            spec["tolerations"] = [toleration.wire() for toleration in shape.tolerations]
        if self._step.bare:
            return spec
        container["resources"]["limits"] = resources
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
        return spec | (_placement(self._step.spread, self.prefix) if self._step.spread else {})

    def metadata(self, name: str, labels: Json | None = None) -> Json:
        return self._owner.metadata(name, self._labels | (labels or {}))

    def template(self, name: str, batch: Batch) -> Json:
        spec = self._pod_specs[batch.job_class]
        if self._step.bare:
            return {"spec": spec}
        api = self._step.pod_group_api
        labels, annotations = podgroups.membership(api, name) if api else ({}, {})
        annotations[names.DURATION_ANNOTATION] = f"{self._step.shapes[batch.job_class].duration_milliseconds}ms"
        metadata = {
            "labels": self._platform.labels | self._labels | labels,
            "annotations": self._platform.annotations | annotations,
        }
        return {"metadata": metadata, "spec": spec}

    def job(self, name: str, batch: Batch) -> Json:
        shape = self._step.shapes[batch.job_class]
        labels = {}
        if batch.queue:
            labels[names.QUEUE_LABEL] = batch.queue
            if shape.priority_class_name:
                labels[names.PRIORITY_LABEL] = shape.priority_class_name
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": self.metadata(name, labels),
            "spec": {
                # Suspended from the start, so that a missing webhook cannot let it run.
                "suspend": batch.queue is not None,
                "parallelism": shape.pods,
                "completions": shape.pods,
                "backoffLimit": 0,
                # These two remove the Job even if the operator never comes back, but never within the run's timeout.
                "activeDeadlineSeconds": shape.duration_milliseconds // 1000 + 1 + self._keep_seconds,
                "ttlSecondsAfterFinished": self._keep_seconds,
                "template": self.template(name, batch),
            },
        }

    def pod_group(self, name: str, batch: Batch) -> Json:
        return {
            "apiVersion": self._step.pod_group_api,
            "kind": "PodGroup",
            "metadata": self.metadata(name),
            "spec": {"minMember": self._step.shapes[batch.job_class].pods},
        }
