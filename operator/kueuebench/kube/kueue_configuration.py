"""Finds Kueue's Configuration: in a ConfigMap, and in a live cluster."""

import re
from dataclasses import dataclass
from typing import Any

from kueuebench.api import yaml_text
from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_NAMESPACE, Json
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue_versions import CONFIGURATION_GROUP

CONFIG_MAP = "kueue-manager-config"
CONFIG_MAP_KEY = "controller_manager_config.yaml"
VERSION_LABEL = "app.kubernetes.io/version"
RELEASE = r"v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?"
_BLOCKS = (
    "health",
    "metrics",
    "webhook",
    "leaderElection",
    "clientConnection",
    "integrations",
    "featureGates",
    "waitForPodsReady",
    "fairSharing",
    "resources",
)


def is_configuration(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and document.get("kind") == "Configuration"
        and str(document.get("apiVersion")).startswith(f"{CONFIGURATION_GROUP}/")
    )


def checked(configuration: Json) -> Json:
    """Without its empty keys. Only the blocks that we look into are checked; Kueue itself judges the rest."""
    for name in _BLOCKS:
        if not isinstance(configuration.get(name, {}), dict | None):
            raise UserError(f"{name}: must be a mapping of fields; check the indentation")
    for block, name in (("integrations", "frameworks"), ("resources", "transformations")):
        if not isinstance((configuration.get(block) or {}).get(name), list | None):
            raise UserError(f"{block}.{name}: must be a list; start each item with a hyphen")
    return {key: value for key, value in configuration.items() if value is not None}


def in_config_map(config_map: Json) -> Json | None:
    """Kueue takes the namespace of its pod unless the Configuration names one, and that is the ConfigMap's."""
    data = config_map.get("data")
    for key, text in data.items() if isinstance(data, dict) else ():
        if isinstance(text, str) and CONFIGURATION_GROUP in text:
            for document in filter(is_configuration, yaml_text.documents(text, f"data.{key}")):
                namespace = config_map["metadata"].get("namespace") or KUEUE_NAMESPACE
                return checked(document if namespace == KUEUE_NAMESPACE else {"namespace": namespace} | document)
    return None


def client_qps(configuration: Json) -> int | None:
    """None where Kueue's default holds, or no limit."""
    connection = configuration.get("clientConnection")
    qps = connection.get("qps") if isinstance(connection, dict) else None
    return round(qps) if isinstance(qps, int | float) and qps >= 1 else None


def manager(pod_spec: Json) -> Json:
    """Kueue's own container."""
    containers: list[Json] = pod_spec["containers"]
    return next((container for container in containers if container.get("name") == "manager"), containers[0])


def flag_gates(pod_spec: Json) -> dict[str, bool]:
    """Feature gates may be given as a flag, where the file does not show them."""
    flag = re.search(r"--feature-gates[= ](\S+)", " ".join(map(str, manager(pod_spec).get("args") or [])))
    pairs = (gate.partition("=") for gate in flag[1].split(",") if gate) if flag else ()
    return {name: value.lower() in ("true", "t", "1") for name, _, value in pairs}


def with_gates(configuration: Json, gates: dict[str, bool]) -> Json:
    return configuration | {"featureGates": configuration.get("featureGates", {}) | gates} if gates else configuration


def release_of(pod_spec: Json) -> str | None:
    """By its image's tag."""
    tag = re.search(rf":({RELEASE})(@|$)", str(manager(pod_spec).get("image")))
    return tag[1] if tag else None


@dataclass(frozen=True)
class Installed:
    """What could be read of the Kueue that runs in a cluster."""

    configuration: Json | None = None
    why_unread: str | None = None
    is_stale: bool = False
    """Its ConfigMap was changed after it started. It reads the file only once."""
    version: str | None = None


def _changed_since_start(config_map: Json, pods: list[Json]) -> bool:
    """Times in the API are all UTC and of one length, so they sort as text."""
    writers = config_map["metadata"].get("managedFields") or []
    changes = [writer["time"] for writer in writers if "time" in writer and "f:data" in writer.get("fieldsV1", {})]
    starts = [
        status["state"]["running"]["startedAt"]
        for pod in pods
        for status in pod.get("status", {}).get("containerStatuses") or []
        if status["name"] == manager(pod["spec"])["name"] and "startedAt" in status.get("state", {}).get("running", {})
    ]
    return bool(changes and starts) and max(changes) > min(starts)


async def read(client: Client, namespace: str, pods: list[Json]) -> Installed:
    """`pods` are Kueue's. Their volumes name the ConfigMap, which Helm calls after the release."""
    volumes = pods[0]["spec"].get("volumes") or [] if pods else []
    names = [volume["configMap"]["name"] for volume in volumes if "configMap" in volume] or [CONFIG_MAP]
    version = release_of(pods[0]["spec"]) if pods else None
    why = f"namespace {namespace} has no ConfigMap {' or '.join(names)} that holds it"
    for name in names:
        try:
            config_map = await client.get(path("v1", "configmaps", namespace, name))
            configuration = config_map and in_config_map(config_map)
        except ApiError as error:
            if error.transient:
                raise
            why = f"reading the ConfigMap {namespace}/{name} {'is forbidden' if error.status == 403 else 'failed'}"
        except UserError:
            why = f"the ConfigMap {namespace}/{name} does not hold a valid one"
        else:
            if config_map and configuration:
                return Installed(
                    configuration=with_gates(configuration, flag_gates(pods[0]["spec"]) if pods else {}),
                    is_stale=_changed_since_start(config_map, pods),
                    version=version if pods else config_map["metadata"].get("labels", {}).get(VERSION_LABEL),
                )
    return Installed(why_unread=why, version=version)
