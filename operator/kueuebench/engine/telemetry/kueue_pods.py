"""Kueue's pods: where their metrics are, and how much memory they may use."""

from kueuebench.api import units
from kueuebench.api.names import Json
from kueuebench.api.settings import KueueSettings
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue_configuration import manager

METRICS_PORT = 8443


async def running(client: Client, settings: KueueSettings) -> list[Json]:
    """Those that have not ended."""
    pods = await client.items(path("v1", "pods", settings.namespace), {"labelSelector": settings.pod_selector})
    return [pod for pod in pods if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")]


async def running_if_allowed(client: Client, settings: KueueSettings) -> list[Json]:
    try:
        return await running(client, settings)
    except ApiError as error:
        if error.transient:
            raise
        return []


def metrics_url(pod: Json) -> str | None:
    address = pod.get("status", {}).get("podIP")
    if not address:
        return None
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    named = [port["containerPort"] for port in ports if port.get("name") in ("metrics", "https")]
    host = f"[{address}]" if ":" in address else address
    return f"https://{host}:{named[0] if named else METRICS_PORT}/metrics"


def memory_limit(pod: Json) -> int | None:
    """Of Kueue's own container, or of the whole pod."""
    stated = [
        owner.get("resources", {}).get("limits", {}).get("memory", 0) for owner in (manager(pod["spec"]), pod["spec"])
    ]
    return min(filter(None, (units.stored_amount("memory", text) for text in stated)), default=None)
