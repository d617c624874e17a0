"""The writing of status, for both kinds."""

from kueuebench.api.names import API_VERSION, Json
from kueuebench.kube.client import JSON_PATCH, Client, path
from kueuebench.kube.errors import ApiError

MIN_INTERVAL_SECONDS = 2.0
"""Between two writes to one object, since each loads the apiserver being measured."""


def stamped(status: Json, generation: int) -> Json:
    conditions = [condition | {"observedGeneration": generation} for condition in status.get("conditions", [])]
    return status | {"observedGeneration": generation, "conditions": conditions}


async def write_status(client: Client, plural: str, metadata: Json, status: Json) -> None:
    """The UID is tested, so a late write cannot land on a new object of the same name."""
    url = path(API_VERSION, plural, metadata["namespace"], metadata["name"])
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
        {"op": "add", "path": "/status", "value": status},
    ]
    try:
        await client.raw("PATCH", f"{url}/status", patch, content_type=JSON_PATCH)
    except ApiError as error:
        live = await client.get(url) if error.status in (404, 409, 422) else {"metadata": metadata}
        if live and live["metadata"]["uid"] == metadata["uid"]:
            raise
