"""The /metrics route. Tenants can reach this port, so series that name one go only to those who may read /metrics."""

import asyncio
import hashlib
import time
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import Metric, generate_latest

from kueuebench.api.names import TOKEN_HEADER, Json
from kueuebench.artifacts.volume import Usage
from kueuebench.controller.schedules.workers import Schedules
from kueuebench.controller.server import series
from kueuebench.engine.services import Services
from kueuebench.kube import access
from kueuebench.kube.client import path
from kueuebench.kube.errors import ApiError

ROUTE = "/metrics"
ALLOWED_SECONDS = 60
REFUSED_SECONDS = 5
MAX_ANSWERS = 256
USAGE_SECONDS = 15
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_AUTHENTICATION = "authentication.k8s.io/v1"
_AUTHORIZATION = "authorization.k8s.io/v1"


@dataclass(frozen=True)
class _Page:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class MetricsRoute:
    def __init__(self, services: Services, instruments: series.Instruments, schedules: Schedules) -> None:
        self._services = services
        self._client = services.client.retrying_for(2)
        self._instruments = instruments
        self._schedules = schedules
        self._answers: dict[bytes, tuple[float, int]] = {}
        self._usage: tuple[float, Usage | None] = (0, None)
        # However many ask, the event loop sees one page being made at a time.
        self._rendering = asyncio.Lock()

    def route(self) -> web.RouteDef:
        return web.get(ROUTE, self._serve)

    async def _owner(self, token: str) -> Json | None:
        """Prometheus sends its ordinary service account token. One made for our audience does too."""
        review = {"apiVersion": _AUTHENTICATION, "kind": "TokenReview", "spec": {"token": token}}
        status = (await self._client.request("POST", path(_AUTHENTICATION, "tokenreviews"), review))["status"]
        return status["user"] if status.get("authenticated") else await access.token_owner(self._client, token)

    async def _judge(self, token: str) -> int:
        """The HTTP status that the token earns."""
        user = await self._owner(token)
        if user is None:
            return 401
        spec = {"user": user["username"], "nonResourceAttributes": {"path": ROUTE, "verb": "get"}}
        spec |= {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        review = {"apiVersion": _AUTHORIZATION, "kind": "SubjectAccessReview", "spec": spec}
        reply = await self._client.request("POST", path(_AUTHORIZATION, "subjectaccessreviews"), review)
        return 200 if reply["status"]["allowed"] else 403

    async def _authorise(self, token: str) -> None:
        key = hashlib.sha256(token.encode(errors="replace")).digest()
        until, answer = self._answers.get(key, (0, 401))
        if time.monotonic() > until:
            try:
                answer = await self._judge(token) if token.isascii() else 401
            except ApiError as error:
                raise web.HTTPServiceUnavailable(text=f"the operator cannot ask the apiserver: {error}") from None
            self._answers.pop(key, None)
            self._answers[key] = (time.monotonic() + (ALLOWED_SECONDS if answer == 200 else REFUSED_SECONDS), answer)
            if len(self._answers) > MAX_ANSWERS:
                del self._answers[next(iter(self._answers))]
        mend = "or send none for the series that name no tenant"
        if answer == 401:
            raise web.HTTPUnauthorized(text=f"the token is not valid; send a service account's, {mend}")
        if answer == 403:
            raise web.HTTPForbidden(text=f"the token's owner may not get the URL {ROUTE}; grant that, {mend}")

    async def _serve(self, request: web.Request) -> web.Response:
        sent = request.headers.get(TOKEN_HEADER) or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token := sent.strip():
            await self._authorise(token)
        async with self._rendering:
            if time.monotonic() > self._usage[0]:
                usage = await asyncio.to_thread(self._services.volume.usage)
                self._usage = (time.monotonic() + USAGE_SECONDS, usage)
            usage = self._usage[1]
            readings = list(series.public(self._schedules, usage))
            if token:
                readings += series.of_tenants(self._schedules, usage, self._services.settings())
            page = await asyncio.to_thread(
                lambda: generate_latest(_Page([*self._instruments.registry.collect(), *series.families(readings)]))
            )
        return web.Response(body=page, headers={"Content-Type": _CONTENT_TYPE})
