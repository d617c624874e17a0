"""Kueue's own manifests and configuration, turned from a Deployment's into a local process's."""

from pathlib import Path
from typing import Any

import yaml

from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.sandbox.credentials import KUEUE_NAMESPACE, encoded
from kueuebench.sandbox.folder import LOOPBACK, Folder, State

PREFIX = "kueue-"
API_VERSION = f"{KUEUE_GROUP}/v1beta2"
_CONVERTED = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")
# The sandbox and the operator look for Kueue at these addresses, and every result states the QPS of --kueue-qps.
FIXED_FIELDS = (
    ("health", "healthProbeBindAddress"),
    ("metrics", "bindAddress"),
    ("pprofBindAddress",),
    ("webhook", "host"),
    ("webhook", "port"),
    ("webhook", "certDir"),
    ("clientConnection", "qps"),
)


def _documents(path: Path) -> list[Json]:
    loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [document for document in yaml.load_all(path.read_bytes(), loader) if document]


def _kustomized(folder: Path) -> list[Json]:
    (kustomization,) = _documents(folder / "kustomization.yaml")
    return [document for name in kustomization["resources"] for document in _documents(folder / name)]


def _hook(folder: Folder, state: State, path: str) -> Json:
    return {"url": state.url("kueue-webhook") + path, "caBundle": encoded(folder.pki / "ca.crt")}


def definitions(folder: Folder, state: State) -> list[Json]:
    crds = _kustomized(state.programs.kueue_manifests / "crd")
    for crd in crds:
        if crd["spec"]["names"]["plural"] in _CONVERTED:
            webhook = {"clientConfig": _hook(folder, state, "/convert"), "conversionReviewVersions": ["v1"]}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return crds


def installation(folder: Folder, state: State) -> list[Json]:
    """Roles, the certificate's Secret and the webhooks, named as a real install names them."""
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{PREFIX}webhook-server-cert", "namespace": KUEUE_NAMESPACE},
        "data": {name: encoded(folder.pki / name) for name in ("ca.crt", "ca.key", "tls.crt", "tls.key")},
    }
    return [*_roles(state), secret, *_webhooks(folder, state)]


def _roles(state: State) -> list[Json]:
    items = _kustomized(state.programs.kueue_manifests / "rbac")
    for item in items:
        item["metadata"]["name"] = PREFIX + item["metadata"]["name"]
        if "roleRef" in item:
            item["roleRef"]["name"] = PREFIX + item["roleRef"]["name"]
        for subject in item.get("subjects", []):
            subject["name"] = PREFIX + subject["name"]
            subject["namespace"] = KUEUE_NAMESPACE
        if not item["kind"].startswith("Cluster"):
            item["metadata"]["namespace"] = KUEUE_NAMESPACE
    return items


def _webhooks(folder: Folder, state: State) -> list[Json]:
    configurations = _documents(state.programs.kueue_manifests / "webhook" / "manifests.yaml")
    for configuration in configurations:
        configuration["metadata"] = {"name": PREFIX + configuration["metadata"]["name"]}
        configuration["webhooks"] = [
            hook | {"clientConfig": _hook(folder, state, hook["clientConfig"]["service"]["path"])}
            for hook in configuration["webhooks"]
            if hook["rules"][0]["apiGroups"][0] in ("batch", KUEUE_GROUP)
        ]
    return configurations


def configuration(folder: Folder, state: State) -> Json:
    """The concurrency is that of Kueue's released manifests."""
    concurrency = {"Workload": 5, "LocalQueue": 1, "Cohort": 1, "ClusterQueue": 1, "ResourceFlavor": 1}
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": KUEUE_NAMESPACE,
        "health": {"healthProbeBindAddress": state.address("kueue")},
        "metrics": {"bindAddress": state.address("kueue-metrics"), "enableClusterQueueResources": True},
        "pprofBindAddress": state.address("kueue-pprof"),
        "webhook": {"host": LOOPBACK, "port": state.ports["kueue-webhook"], "certDir": str(folder.pki)},
        "leaderElection": {"leaderElect": False},
        "controller": {
            "groupKindConcurrency": {"Job.batch": 5, "Pod": 5}
            | {f"{kind}.{KUEUE_GROUP}": workers for kind, workers in concurrency.items()}
        },
        "clientConnection": {"qps": state.options.kueue_qps, "burst": 2 * state.options.kueue_qps},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
