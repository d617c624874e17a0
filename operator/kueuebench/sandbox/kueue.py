"""Kueue's Configuration and webhooks, turned from a Deployment's into a local process's."""

import copy
from collections.abc import Iterator
from typing import Any

import yaml

from kueuebench.analysis.differences import shown
from kueuebench.api.names import KUEUE_GROUP, KUEUE_NAMESPACE, Json
from kueuebench.kube import kueue_configuration, kueue_versions
from kueuebench.sandbox import generated, release
from kueuebench.sandbox.credentials import encoded
from kueuebench.sandbox.folder import DEFAULT_QPS, LOOPBACK, Folder, KueueState, State
from kueuebench.sandbox.generated import Field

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
LOCAL_CHANGES = "its addresses, certificates, namespace, leader election and visibility server"
_QPS = ("clientConnection", "qps")
_BURST = ("clientConnection", "burst")
_NEED_PODS = {"deployment", "statefulset", "leaderworkerset"}


def _value(document: Json, field: Field) -> Any:
    value: Any = document
    for key in field:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with(document: Json, values: dict[Field, Any]) -> Json:
    """None takes a field away, and its block too if that leaves it empty."""
    changed = copy.deepcopy(document)
    for field, value in values.items():
        block = changed.setdefault(field[0], {}) if len(field) > 1 else changed
        block[field[-1]] = value
        if value is None:
            del block[field[-1]]
            if not block:
                del changed[field[0]]
    return changed


def _stock(api_version: str) -> Json:
    """The concurrency is that of Kueue 0.17's manifests."""
    concurrency = {"Workload": 5, "LocalQueue": 1, "Cohort": 1, "ClusterQueue": 1, "ResourceFlavor": 1}
    return {
        "apiVersion": f"{kueue_versions.CONFIGURATION_GROUP}/{api_version}",
        "kind": "Configuration",
        "metrics": {"enableClusterQueueResources": True},
        "controller": {
            "groupKindConcurrency": {"Job.batch": 5, "Pod": 5}
            | {f"{kind}.{KUEUE_GROUP}": workers for kind, workers in concurrency.items()}
        },
        "clientConnection": {"qps": DEFAULT_QPS, "burst": 2 * DEFAULT_QPS},
        "integrations": {"frameworks": ["batch/job"]},
    }


def as_given(kueue: KueueState) -> Json:
    return kueue.configuration or _stock(kueue.api_version)


def _local(folder: Folder, state: State) -> dict[Field, Any]:
    """What a local process needs."""
    given = as_given(state.kueue)
    values: dict[Field, Any] = {
        ("namespace",): KUEUE_NAMESPACE,
        ("health", "healthProbeBindAddress"): state.address("kueue"),
        ("health", "readinessEndpointName"): None,
        ("metrics", "bindAddress"): state.address("kueue-metrics"),
        ("pprofBindAddress",): state.address("kueue-pprof"),
        ("webhook", "host"): LOOPBACK,
        ("webhook", "port"): state.ports["kueue-webhook"],
        ("webhook", "certDir"): str(folder.pki),
        # Without its own certificates, it reads those for metrics from a fixed path under /etc.
        ("internalCertManagement",): None,
        # A restart would wait for the Lease to run out.
        ("leaderElection", "leaderElect"): False,
        # The visibility server listens on all addresses, at one port for all sandboxes.
        ("featureGates", "VisibilityOnDemand"): False,
    }
    # Kueue refuses a selector that takes in its own namespace.
    for key in ("managedJobsNamespaceSelector", "integrations"):
        moved = release.moved(given.get(key), given.get("namespace", KUEUE_NAMESPACE))
        if moved != given.get(key):
            values[key,] = moved
    return values


def configuration(folder: Folder, state: State) -> Json:
    qps = state.options.kueue_qps
    return _with(as_given(state.kueue), _local(folder, state) | ({_QPS: qps, _BURST: 2 * qps} if qps else {}))


def changes(folder: Folder, state: State) -> Iterator[str]:
    """A line for each field in which it differs from the set-up's."""
    given, used = as_given(state.kueue), configuration(folder, state)
    for field in [*_local(folder, state), _QPS, _BURST]:
        before, after = (shown(_value(document, field), "absent") for document in (given, used))
        if before != after:
            yield f"{'.'.join(field)}: {before} -> {after}"


def in_use(folder: Folder) -> Json:
    """With the user's edits to the file."""
    documents = generated.read(folder.config / "kueue.yaml")
    return documents[0] if documents else {}


def config_map(folder: Folder, state: State) -> Json:
    """As a real install has it, for the operator and for `export`. Our addresses are no part of a set-up."""
    given = as_given(state.kueue)
    portable = _with(in_use(folder), {field: _value(given, field) for field in _local(folder, state)})
    labels = {kueue_configuration.VERSION_LABEL: state.kueue.version or ""}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": kueue_configuration.CONFIG_MAP, "namespace": KUEUE_NAMESPACE, "labels": labels},
        "data": {kueue_configuration.CONFIG_MAP_KEY: yaml.safe_dump(portable)},
    }


def client_config(folder: Folder, state: State, path: str) -> Json:
    return {"url": state.url("kueue-webhook") + path, "caBundle": encoded(folder.pki / "ca.crt")}


def certificate(folder: Folder) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{release.PREFIX}webhook-server-cert", "namespace": KUEUE_NAMESPACE},
        "data": {name: encoded(folder.pki / name) for name in ("ca.crt", "ca.key", "tls.crt", "tls.key")},
    }


def webhooks(folder: Folder, state: State, of_release: list[Json]) -> list[Json]:
    """For Kueue's own kinds and the integrations that are on. An integration's name ends in its kind."""
    frameworks = _value(in_use(folder), ("integrations", "frameworks")) or ["batch/job"]
    managed = {str(framework).rpartition("/")[2] for framework in frameworks}
    if managed & _NEED_PODS:
        managed.add("pod")

    def is_wanted(rule: Json) -> bool:
        return rule["apiGroups"][0] == KUEUE_GROUP or rule["resources"][0].removesuffix("s") in managed

    return [
        configuration
        | {
            "webhooks": [
                hook | {"clientConfig": client_config(folder, state, hook["clientConfig"]["service"]["path"])}
                for hook in configuration["webhooks"]
                if is_wanted(hook["rules"][0])
            ]
        }
        for configuration in of_release
    ]
