"""Kubernetes Events about our objects. They are a courtesy: one that cannot be posted is only logged."""

import asyncio
import logging

from kueuebench.api.conditions import clip, timestamp
from kueuebench.api.names import API_VERSION, OPERATOR, Json
from kueuebench.kube.client import Client, named, path
from kueuebench.kube.errors import ApiError

logger = logging.getLogger(__name__)


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client.retrying_for(5)
        self._posts: set[asyncio.Task[None]] = set()

    def post(self, kind: str, metadata: Json, reason: str, message: str, warning: bool) -> None:
        logger.info("%s %s/%s: %s: %s", kind, metadata["namespace"], metadata["name"], reason, message)
        about = {key: metadata[key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"generateName": f"{metadata['name'][:40].rstrip('.-')}-"},
            "involvedObject": about | {"apiVersion": API_VERSION, "kind": kind},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": clip(message, 1000),
            "source": {"component": OPERATOR},
            "reportingComponent": OPERATOR,
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
            "count": 1,
        }
        task = asyncio.create_task(self._send(metadata["namespace"], event))
        self._posts.add(task)
        task.add_done_callback(self._posts.discard)

    async def _send(self, namespace: str, event: Json) -> None:
        try:
            await self._client.raw("POST", path("v1", "events", namespace), named(event))
        except ApiError as error:
            # A conflict means that an earlier try arrived, and only its reply was lost.
            if error.status != 409:
                logger.warning("Cannot post an Event in %s: %s", namespace, error)
