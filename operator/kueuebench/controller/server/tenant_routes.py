"""The routes that tenants call: downloads, the report and preflight."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, AUDIENCE, GROUP, RUNNER, RUNS, TOKEN_HEADER, Json
from kueuebench.api.run import RunSpec
from kueuebench.artifacts import server
from kueuebench.artifacts.reader import RECORD, read_record
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.server.app import MAX_BODY_BYTES, token_of
from kueuebench.engine.tasks import FairSlots
from kueuebench.engine.workers import Workers
from kueuebench.kube import access
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.report import page

MAX_DEPTH = 50
MAX_VALUES = 50_000
MAX_PREFLIGHTS = 32
"""Of one namespace at once. Each holds its spec while it waits."""
MAX_REPORTS = 8
MORE_CHARTS = "The command line draws more charts from the run's tables: kueuebench fetch NAME -o DIR."
# Through the apiserver's proxy the page has the apiserver's origin, which it must not be able to use.
_PAGE_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "sandbox"}
logger = logging.getLogger(__name__)

Preflight = Callable[[str, RunSpec], Awaitable[Json]]
"""From a namespace and a spec to the reply. A UserError is the caller's fault, and an ApiError the cluster's."""


def _check_shape(document: Any) -> None:
    """Validation recurses, and takes time for each value."""
    level = [document]
    values = 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        if not below:
            return
        values += len(below)
        if values > MAX_VALUES:
            raise UserError(f"spec: has more than {MAX_VALUES} values; split it into several runs")
        level = below
    raise UserError(f"spec: is nested more than {MAX_DEPTH} levels deep; send the spec of a BenchmarkRun")


async def _read_spec(request: web.Request) -> RunSpec:
    try:
        document = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise UserError(f"the body is not JSON that can be read ({error}); send the spec of a BenchmarkRun") from None
    _check_shape(document)
    return loading.validate(RunSpec, document, "spec")


def _page(folder: Path) -> bytes:
    return page.of_run(read_record(folder), None, no_charts=MORE_CHARTS)


class TenantRoutes:
    """The apiserver reviews each request's token and access, so the operator grants nothing by itself."""

    def __init__(self, client: Client, volume: Volume, preflight: Preflight, workers: Workers) -> None:
        self._client = client.retrying_for(5)
        self._volume = volume
        self._preflight = preflight
        self._workers = workers
        self._under_way: Counter[tuple[str, str]] = Counter()
        self._rendering = FairSlots(1)
        """Apart from the slots of analyses, which runs wait for between their steps."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"/namespaces/{{namespace:{server.NAME}}}/{RUNS}/{{name:{server.NAME}}}/report.html", self._report),
            server.route(self._locate),
            web.post(f"/namespaces/{{namespace:{server.NAME}}}/preflight", self._serve_preflight),
        ]

    async def _authorise(self, request: web.Request, right: access.Right) -> None:
        user = await access.token_owner(self._client, token_of(request))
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
        return self._volume.folder(namespace, obj["metadata"]["uid"])

    async def _report(self, request: web.Request) -> web.Response:
        """Made from run.json when it is asked for, so runs of earlier releases have one too."""
        namespace, name = request.match_info["namespace"], request.match_info["name"]
        folder = await self._locate(request, namespace, RUNS, name)
        if not (folder / RECORD).is_file():
            return server.no_such_file(name)
        try:
            with self._one_of(MAX_REPORTS, "reports", namespace):
                async with self._rendering.take(namespace):
                    body = await self._workers.brief(partial(_page, folder))
        except UserError as error:
            logger.warning("Cannot make the report of %s/%s: %s", namespace, name, error)
            message = f"the operator cannot read the {RECORD} of {name}; its results are still in its status"
            raise web.HTTPInternalServerError(text=message) from None
        return web.Response(body=body, content_type="text/html", charset="utf-8", headers=_PAGE_HEADERS)

    @contextmanager
    def _one_of(self, most: int, what: str, namespace: str) -> Iterator[None]:
        if self._under_way[what, namespace] >= most:
            message = f"namespace {namespace} has {most} {what} under way; ask again when one has ended"
            raise web.HTTPTooManyRequests(text=message)
        self._under_way[what, namespace] += 1
        try:
            yield
        finally:
            self._under_way -= Counter([(what, namespace)])

    async def _serve_preflight(self, request: web.Request) -> web.Response:
        namespace = request.match_info["namespace"]
        size = request.content_length or 0
        if size > MAX_BODY_BYTES:
            message = f"spec: has {size} bytes, and may have {MAX_BODY_BYTES}; split it into several runs"
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, size, text=message)
        try:
            await self._authorise(request, access.Right("create", "batch", "jobs", namespace))
            with self._one_of(MAX_PREFLIGHTS, "preflights", namespace):
                reply = await self._preflight(namespace, await _read_spec(request))
        except UserError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except ApiError as error:
            raise web.HTTPServiceUnavailable(text=f"the operator cannot inspect the cluster: {error}") from None
        return web.Response(body=orjson.dumps(reply), content_type="application/json")
