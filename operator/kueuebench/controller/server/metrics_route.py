"""The /metrics route."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web
from prometheus_client import Metric, generate_latest

from kueuebench.api.settings import Settings
from kueuebench.artifacts.volume import Usage, Volume
from kueuebench.controller.schedules.schedule_controller import ScheduleController
from kueuebench.controller.server import series
from kueuebench.controller.server.app import token_of
from kueuebench.controller.server.instruments import Instruments
from kueuebench.kube import access
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError

ROUTE = "/metrics"
ALLOWED_SECONDS = 60
REFUSED_SECONDS = 5
MAX_ANSWERS = 256
USAGE_SECONDS = 15
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Page:
    """Finished families, in the form that prometheus_client renders."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class _Answer(NamedTuple):
    """What a token has earned, remembered so that not every scrape costs the apiserver two reviews."""

    status: HTTPStatus
    valid_until: float


class MetricsRoute:
    """Tenants can reach this port, so series that name one go only to those who may read /metrics."""

    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        volume: Volume,
        instruments: Instruments,
        schedules: ScheduleController,
    ) -> None:
        self._client = client.retrying_for(2)
        self._settings = settings
        self._volume = volume
        self._instruments = instruments
        self._schedules = schedules
        self._answers: dict[bytes, _Answer] = {}
        self._usage: Usage | None = None
        self._usage_valid_until = -math.inf
        # However many ask, the event loop sees one page being made at a time.
        self._rendering = asyncio.Lock()

    def route(self) -> web.RouteDef:
        return web.get(ROUTE, self._serve)

    async def _review(self, token: str) -> HTTPStatus:
        # Prometheus sends its ordinary service account token. One made for our audience does too.
        user = await access.token_owner(self._client, token, audience=None)
        if user is None:
            user = await access.token_owner(self._client, token)
        if user is None:
            return HTTPStatus.UNAUTHORIZED
        return HTTPStatus.OK if await access.may_get_url(self._client, ROUTE, user) else HTTPStatus.FORBIDDEN

    async def _status_for(self, token: str) -> HTTPStatus:
        key = hashlib.sha256(token.encode(errors="replace")).digest()
        known = self._answers.get(key)
        if known and time.monotonic() <= known.valid_until:
            return known.status
        status = await self._review(token)
        seconds = ALLOWED_SECONDS if status == HTTPStatus.OK else REFUSED_SECONDS
        self._answers.pop(key, None)
        self._answers[key] = _Answer(status, time.monotonic() + seconds)
        if len(self._answers) > MAX_ANSWERS:
            del self._answers[next(iter(self._answers))]
        return status

    async def _authorise(self, token: str) -> None:
        try:
            status = await self._status_for(token)
        except ApiError as error:
            raise web.HTTPServiceUnavailable(text=f"the operator cannot ask the apiserver: {error}") from None
        otherwise = "or send none for the series that name no tenant"
        if status == HTTPStatus.UNAUTHORIZED:
            raise web.HTTPUnauthorized(text=f"the token is not valid; send a service account's, {otherwise}")
        if status == HTTPStatus.FORBIDDEN:
            raise web.HTTPForbidden(text=f"the token's owner may not get the URL {ROUTE}; grant that, {otherwise}")

    def _render(self, readings: list[series.Reading]) -> bytes:
        return generate_latest(_Page([*self._instruments.registry.collect(), *series.families(readings)]))

    async def _serve(self, request: web.Request) -> web.Response:
        token = token_of(request)
        if token:
            await self._authorise(token)
        async with self._rendering:
            if time.monotonic() > self._usage_valid_until:
                self._usage = await asyncio.to_thread(self._volume.usage)
                self._usage_valid_until = time.monotonic() + USAGE_SECONDS
            readings = list(series.public(self._schedules, self._usage))
            if token:
                readings += series.of_tenants(self._schedules, self._usage, self._settings())
            page = await asyncio.to_thread(self._render, readings)
        return web.Response(body=page, headers={"Content-Type": _CONTENT_TYPE})
