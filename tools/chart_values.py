"""The chart's values, defined once: values.yaml and values.schema.json are both written from these models."""

import textwrap
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, Field

from kueuebench.api.base import Input, PositiveDuration, Quantity
from kueuebench.api.names import Json
from kueuebench.api.settings import Settings

Labels = dict[str, str]
# The chart fills these in itself, to match the pod and the Role.
SET_BY_CHART = ("artifactsDir", "listen", "leaseNamespace")


class Group(BaseModel):
    model_config = Input.model_config


class Image(Group):
    repository: Annotated[str, Field(min_length=1)] = "kueuebench"
    """No image is published: build the Dockerfile, push it, and name it here."""
    tag: str = ""
    """By default the chart's appVersion."""
    digest: Annotated[str, Field(pattern="^(sha256:[0-9a-f]{64})?$")] = ""
    """If set, it is used in place of the tag."""
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[str] = []
    """Names of image pull Secrets."""


class Crds(Group):
    install: bool = True
    """They are upgraded with the release, and kept when it is uninstalled. Turn off to apply crds/ yourself."""


class Rbac(Group):
    aggregate: bool = True
    """Whether the roles admin, edit and view cover runs and schedules. If not, bind kueuebench-editor per tenant."""
    download_subjects: list[Json] = [
        {"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:authenticated"}
    ]
    """Who may reach the operator through the service proxy. The operator authorises each download by itself."""


class Persistence(Group):
    existing_claim: str = ""
    """A claim to use in place of the chart's own."""
    size: Quantity = "20Gi"
    storage_class: str = ""
    """By default the cluster's."""


class Ingress(Group):
    enabled: bool = False
    host: str = ""
    class_name: str = ""
    tls_secret: str = ""
    """The host's certificate. Requests carry tokens, so leave it out only if TLS is set up in another way."""
    annotations: Labels = {}


class NetworkPolicy(Group):
    enabled: bool = False
    ingress_from: list[Json] = []
    """Peers that may reach the port: the apiserver's addresses, Prometheus, the Ingress. Empty means anyone."""
    egress: list[Json] = []
    """Egress rules. They must allow the apiserver and Kueue's metrics port. Empty leaves egress open."""


class Labelled(Group):
    enabled: bool = False
    labels: Labels = {}
    """The labels by which Prometheus or another consumer selects the object."""


class ServiceMonitor(Labelled):
    interval: PositiveDuration = "30s"


class Dashboards(Labelled):
    labels: Labels = {"grafana_dashboard": "1"}
    """The labels by which Grafana's sidecar selects the ConfigMap."""


class Values(Group):
    image: Image = Image()
    """The operator's image."""
    settings: Json = {"paused": False, "limits": {}, "namespaces": {}}
    """The operator's settings, limits among them; docs/reference.md lists them. Changes apply without a restart."""
    crds: Crds = Crds()
    rbac: Rbac = Rbac()
    persistence: Persistence = Persistence()
    """The volume for the runs' files. The chart's own claim is kept when the release is uninstalled."""
    ingress: Ingress = Ingress()
    """An Ingress for downloads, in addition to the apiserver's service proxy."""
    network_policy: NetworkPolicy = NetworkPolicy()
    service_monitor: ServiceMonitor = ServiceMonitor()
    """For the Prometheus operator, with an account whose token may read /metrics and nothing else."""
    alerts: Labelled = Labelled()
    """A PrometheusRule."""
    dashboards: Dashboards = Dashboards()
    """A ConfigMap with the Grafana dashboard."""
    kube_state_metrics: Labelled = Labelled()
    """A ConfigMap with the custom resource configuration for kube-state-metrics."""
    resources: Json = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    """The operator takes the timestamps, so a tight CPU limit shows up as latency."""
    pod_security_context: Json = {
        "runAsNonRoot": True,
        "runAsUser": 65532,
        "runAsGroup": 65532,
        "fsGroup": 65532,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    """On OpenShift, set runAsUser, runAsGroup and fsGroup to null, so that the namespace's range applies."""
    pod_labels: Labels = {}
    pod_annotations: Labels = {}
    priority_class_name: str = ""
    node_selector: Labels = {}
    tolerations: list[Json] = []
    affinity: Json = {}
    extra_env: list[Json] = []
    """Extra entries for the container's `env`, such as HTTPS_PROXY and NO_PROXY."""
    extra_env_from: list[Json] = []
    extra_volumes: list[Json] = []
    """For files that settings name, such as kueue.caFile."""
    extra_volume_mounts: list[Json] = []


def commented(model: BaseModel) -> str:
    """The model as YAML, with each field's description above it."""
    text = ""
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        text += "\n" if isinstance(model, Values) else ""
        text += "".join(f"# {line}\n" for line in textwrap.wrap(field.description or "", 114))
        if isinstance(value, BaseModel):
            text += f"{field.alias}:\n{textwrap.indent(commented(value), '  ')}"
        else:
            text += yaml.safe_dump({field.alias: value}, sort_keys=False)
    return text


def _plain(node: Any) -> Any:
    """Says in plain JSON Schema what our field types say in Kubernetes' extensions."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {key: _plain(value) for key, value in node.items() if not key.startswith("x-kubernetes-")}
    if node.get("x-kubernetes-int-or-string"):
        plain["type"] = ["number", "string"]
    for validation in node.get("x-kubernetes-validations", []):
        if validation["rule"].startswith("self.matches("):
            plain["allOf"] = [{"pattern": validation["rule"].split("'")[1]}]
    return plain


def schema() -> Json:
    values, settings = Values.model_json_schema(), Settings.model_json_schema()
    values["$defs"] |= settings.pop("$defs")
    for name in SET_BY_CHART:
        del settings["properties"][name]
    # Helm adds `global` when the chart is another's dependency.
    values["properties"] |= {"settings": settings, "global": {"type": "object"}}
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | _plain(values)
