"""The routes that tenants call: downloads and preflight. The apiserver reviews each request's token and access."""

import asyncio
import uuid
from pathlib import Path

import orjson
from aiohttp import web

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, AUDIENCE, GROUP, RUNNER, TOKEN_HEADER
from kueuebench.api.policy import Baseline
from kueuebench.api.run import RunSpec
from kueuebench.artifacts import server
from kueuebench.engine import baseline
from kueuebench.engine.halt import RefusalError
from kueuebench.engine.services import Services
from kueuebench.kube import access
from kueuebench.kube.client import path
from kueuebench.kube.errors import ApiError
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.planner import Plan
from kueuebench.scenarios.site import Problem


class TenantRoutes:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._client = services.client.retrying_for(5)
        # Preflight lists the cluster's nodes and queues, so callers take turns.
        self._inspecting = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            server.route(self._locate),
            web.post(f"/namespaces/{{namespace:{server.NAME}}}/preflight", self._preflight),
        ]

    async def _authorise(self, request: web.Request, right: access.Right) -> None:
        token = request.headers.get(TOKEN_HEADER) or request.headers.get("Authorization", "").removeprefix("Bearer ")
        user = await access.token_owner(self._client, token.strip()) if token.strip() else None
        if user is None:
            raise web.HTTPUnauthorized(
                text=f"send a token from `kubectl create token {RUNNER} --audience={AUDIENCE}` in the header "
                f"{TOKEN_HEADER}"
            )
        if not await access.may(self._client, right, user):
            raise web.HTTPForbidden(text=f"{user['username']} may not {right} in namespace {right.namespace}")

    async def _locate(self, request: web.Request, namespace: str, plural: str, name: str) -> Path:
        """By the live object's UID, so a name that is used again never opens its earlier owner's files."""
        try:
            await self._authorise(request, access.Right("get", GROUP, plural, namespace, name))
            obj = await self._client.get(path(API_VERSION, plural, namespace, name))
        except ApiError as error:
            raise web.HTTPServiceUnavailable(text=f"the operator cannot ask the apiserver: {error}") from None
        if obj is None:
            raise web.HTTPNotFound(text=f"{plural} {name} not found in namespace {namespace}")
        return self._services.volume.folder(namespace, obj["metadata"]["uid"])

    async def _check_baseline(self, namespace: str, wanted: Baseline, plan: Plan) -> None:
        refusal = None
        try:
            await baseline.resolve(self._services, namespace, wanted, None)
        except RefusalError as error:
            refusal = error
        except baseline.BaselinePendingError as pending:
            refusal = pending.if_not_created
            if refusal is None:
                plan.notes.append(f"the run will wait for {pending}")
        if refusal:
            plan.problems.append(Problem(refusal.ending.reason, refusal.ending.message))

    async def _preflight(self, request: web.Request) -> web.Response:
        namespace, services = request.match_info["namespace"], self._services
        try:
            await self._authorise(request, access.Right("create", "batch", "jobs", namespace))
            spec = loading.validate(RunSpec, orjson.loads(await request.read()), "spec")
            async with self._inspecting:
                inspection = await services.inspect(namespace, Owner("preflight", str(uuid.uuid4())), spec)
            if spec.baseline:
                await self._check_baseline(namespace, spec.baseline, inspection.plan)
        except (UserError, orjson.JSONDecodeError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except ApiError as error:
            raise web.HTTPServiceUnavailable(text=f"the operator cannot inspect the cluster: {error}") from None
        return web.Response(body=orjson.dumps(inspection.wire()), content_type="application/json")
