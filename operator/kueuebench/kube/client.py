"""Requests to the apiserver. All pass through `_send`, which authenticates, impersonates, retries and counts."""

import asyncio
import copy
import random
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import orjson

from kueuebench import __version__
from kueuebench.api.names import Json
from kueuebench.kube.credentials import Credentials, proxy_for
from kueuebench.kube.errors import ApiError
from kueuebench.kube.wire import Pool

T = TypeVar("T")
Params = Mapping[str, str]
JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
PAGE = 500
NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_ORDINARY = aiohttp.ClientTimeout(total=65, sock_connect=10)


def path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    return root + (f"/namespaces/{namespace}" if namespace else "") + f"/{plural}" + (f"/{name}" if name else "")


def backoff(tries: int) -> float:
    return min(5.0, 0.1 * 2.0 ** min(tries, 10)) * random.uniform(0.75, 1.25)


@dataclass
class Counters:
    retries: int = 0
    throttled: int = 0


class Client:
    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession, retry_for: float) -> None:
        self.credentials = credentials
        self.session = session
        self.retry_for = retry_for
        self.counters = Counters()
        self._headers = {"User-Agent": f"kueuebench/{__version__}", "Accept": JSON}
        self._transport: dict[str, Any] = {
            "ssl": credentials.tls(),
            "proxy": credentials.configuration.proxy or proxy_for(credentials.server),
            "server_hostname": credentials.configuration.tls_server_name,
            "allow_redirects": False,
        }
        self._pool = Pool(credentials.server, self._transport["ssl"], self._transport["server_hostname"])
        self._writes_directly = False

    def close(self) -> None:
        self._pool.close()

    def acting_as(self, user: str) -> Self:
        """A client on the same connections, with its own counters, that impersonates `user`."""
        other = self.retrying_for(self.retry_for)
        other._headers = self._headers | {"Impersonate-User": user}
        other._writes_directly = not self._transport["proxy"]
        return other

    def retrying_for(self, seconds: float) -> Self:
        """The same identity, with its own counters and another patience."""
        other = copy.copy(self)
        other.counters, other.retry_for = Counters(), seconds
        return other

    async def _send(self, attempt: Callable[[Params], Awaitable[T]], headers: Params) -> T:
        give_up, tries, rejected = time.monotonic() + self.retry_for, 0, False
        while True:
            sent = {**self._headers, **headers}
            if authorization := await self.credentials.authorization(rejected=rejected):
                sent["Authorization"] = authorization
            try:
                return await attempt(sent)
            except ApiError as refusal:
                error = refusal
            except ssl.CertificateError as failure:
                raise ApiError(495, f"the apiserver's certificate is not trusted: {failure}") from failure
            except NETWORK_ERRORS as failure:
                error = ApiError(0, f"no answer from {self.credentials.server}: {str(failure) or 'timed out'}")
            self.counters.throttled += error.status == 429
            rejected, wait = error.status == 401, max(backoff(tries), error.retry_after)
            if not error.transient or time.monotonic() + wait > give_up:
                raise error
            tries += 1
            self.counters.retries += 1
            await asyncio.sleep(wait)

    async def _respond(self, method: str, url: str, headers: Params, **options: Any) -> aiohttp.ClientResponse:
        options = {"timeout": _ORDINARY} | self._transport | options
        response = await self.session.request(method, self.credentials.server + url, headers=headers, **options)
        if response.status >= 300:
            raise ApiError.from_reply(response.status, await response.read(), response.headers.get("Retry-After", ""))
        return response

    async def raw(
        self, method: str, url: str, body: Any = None, *, params: Params | None = None, content_type: str = JSON
    ) -> bytes:
        data = None if body is None else orjson.dumps(body)

        async def attempt(headers: Params) -> bytes:
            if data is None or not self._writes_directly:
                return await (await self._respond(method, url, headers, data=data, params=params)).read()
            reply = await self._pool.request(method, url, params, headers, data)
            if reply.status >= 300:
                retry_after = reply.headers.get(b"retry-after", b"").decode(errors="replace")
                raise ApiError.from_reply(reply.status, reply.body, retry_after)
            return reply.body

        return await self._send(attempt, {"Content-Type": content_type})

    async def request(
        self, method: str, url: str, body: Any = None, *, params: Params | None = None, content_type: str = JSON
    ) -> Json:
        reply = await self.raw(method, url, body, params=params, content_type=content_type)
        try:
            document: Json = orjson.loads(reply)
        except orjson.JSONDecodeError:
            raise ApiError(502, f"{self.credentials.server} did not answer with JSON; is it an apiserver?") from None
        return document

    async def open(
        self, url: str, *, method: str = "GET", headers: Params | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        """A successful response whose body the caller reads, and then releases."""
        return await self._send(lambda sent: self._respond(method, url, sent, **options), headers or {})

    async def get(self, url: str) -> Json | None:
        try:
            return await self.request("GET", url)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(self, url: str, params: Params | None = None) -> AsyncIterator[Json]:
        query = {**(params or {}), "limit": str(PAGE)}
        while True:
            page = await self.request("GET", url, params=query)
            page["items"] = page["items"] or []
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(self, url: str, params: Params | None = None) -> list[Json]:
        return [item async for page in self.pages(url, params) for item in page["items"]]

    async def create(self, url: str, obj: Json, *, is_ours: Callable[[Json], bool]) -> Json:
        """Safe to repeat: if a reply was lost and the object is there, and ours, that is success."""
        try:
            return await self.request("POST", url, obj)
        except ApiError as error:
            existing = await self.get(f"{url}/{obj['metadata']['name']}") if error.status == 409 else None
            if existing is None or not is_ours(existing):
                raise
            return existing

    async def delete(self, url: str, uid: str) -> bool:
        """Deletes that very object, with its dependents, which the API's default would orphan. False if it was gone."""
        try:
            await self.raw("DELETE", url, {"propagationPolicy": "Background", "preconditions": {"uid": uid}})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True


@asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, retry_for: float = 10
) -> AsyncIterator[Client]:
    credentials = await Credentials.load(kubeconfig, context)
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=60)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        with closing(Client(credentials, session, retry_for)) as client:
            yield client
