"""Writes Workloads straight into the sandbox's etcd, from which the apiserver serves them to Kueue.

Kueue orders by creationTimestamp, in whole seconds, and then by UID. The apiserver lets no client choose either.
"""

import base64
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import orjson

from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.kube.client import IDLE_SECONDS, JSON
from kueuebench.kube.http import HttpTransport


def _key(workload: Json) -> str:
    metadata = workload["metadata"]
    key = f"/registry/{KUEUE_GROUP}/workloads/{metadata['namespace']}/{metadata['name']}"
    return base64.b64encode(key.encode()).decode()


class Etcd:
    """It uses no transactions. Their writes share a resourceVersion, so a watch that resumes among them loses some."""

    def __init__(self, transport: HttpTransport) -> None:
        self._transport = transport

    async def put(self, workload: Json) -> None:
        await self._call("put", {"key": _key(workload), "value": base64.b64encode(orjson.dumps(workload)).decode()})

    async def delete(self, workload: Json) -> None:
        await self._call("deleterange", {"key": _key(workload)})

    async def _call(self, operation: str, body: Json) -> None:
        headers = [("Content-Type", JSON)]
        try:
            response = await self._transport.send(
                "POST", f"/v3/kv/{operation}", None, headers, orjson.dumps(body), idle_timeout=IDLE_SECONDS
            )
            reply = await response.read()
        except OSError as error:
            raise UserError(f"the sandbox's etcd does not answer: {error}") from None
        if response.status != 200:
            raise UserError(f"the sandbox's etcd refuses a write: {reply.decode(errors='replace')[:300]}")


@asynccontextmanager
async def connect(url: str, pki: Path) -> AsyncIterator[Etcd]:
    tls = ssl.create_default_context(cafile=pki / "ca.crt")
    tls.load_cert_chain(pki / "tls.crt", pki / "tls.key")
    async with HttpTransport(url, lambda: tls, None, None) as transport:
        yield Etcd(transport)
