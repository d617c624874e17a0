"""An admission webhook on Workloads' status. Kueue writes each decision there, and waits for the answer."""

import base64
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import orjson
from aiohttp import web

from kueuebench.api.names import GROUP, KUEUE_GROUP, Json
from kueuebench.kube.client import JSON, Client, path
from kueuebench.sandbox.credentials import encoded
from kueuebench.sandbox.folder import LOOPBACK

TIMEOUT_SECONDS = 30
"""The longest that the apiserver will wait."""
ALLOW: Json = {"allowed": True}
# Kueue does not repeat a write to a Workload that it thinks is gone.
DISCARD: Json = {"allowed": False, "status": {"code": 404, "reason": "NotFound", "message": "not kept"}}

Review = Callable[[Json], Awaitable[Json]]
"""From a Workload as Kueue would store it to the answer."""


def with_conditions(conditions: list[Json]) -> Json:
    """The answer that lets a write through with other conditions."""
    patch = [{"op": "replace", "path": "/status/conditions", "value": conditions}]
    return ALLOW | {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}


def _configuration(port: int, pki: Path, version: str) -> Json:
    rule = {
        "apiGroups": [KUEUE_GROUP],
        "apiVersions": [version],
        "operations": ["UPDATE"],
        "resources": ["workloads/status"],
    }
    webhook = {
        "name": f"replay.{GROUP}",
        "clientConfig": {"url": f"https://{LOOPBACK}:{port}/", "caBundle": encoded(pki / "ca.crt")},
        "rules": [rule],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": TIMEOUT_SECONDS,
    }
    return {"metadata": {"name": "kueuebench-replay"}, "webhooks": [webhook]}


@asynccontextmanager
async def serving(review: Review, client: Client, pki: Path, version: str) -> AsyncIterator[None]:
    """It stays registered afterwards, as the sandbox ends with it."""

    async def handle(request: web.BaseRequest) -> web.Response:
        asked = orjson.loads(await request.content.read())["request"]
        response = await review(asked["object"]) | {"uid": asked["uid"]}
        body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=orjson.dumps(body), content_type=JSON)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pki / "tls.crt", pki / "tls.key")
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.01)
    await runner.setup()
    try:
        listener = socket.create_server((LOOPBACK, 0))
        await web.SockSite(runner, listener, ssl_context=tls).start()
        configurations = path("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
        await client.request("POST", configurations, _configuration(listener.getsockname()[1], pki, version))
        yield
    finally:
        await runner.cleanup()
