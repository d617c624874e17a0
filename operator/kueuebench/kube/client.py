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
from kueuebench.kube import proxies
from kueuebench.kube.credentials import Credentials
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.restarts import Restarts
from kueuebench.kube.wire import Pool

T = TypeVar("T")
Params = Mapping[str, str]
JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
PAGE = 500
NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_ORDINARY = aiohttp.ClientTimeout(total=65, sock_connect=10)
_BRIEF = aiohttp.ClientTimeout(total=3)
# As the apiserver makes names: no vowels, so that they spell no words, and 63 characters in all.
_NAME_LETTERS, _NAME_SUFFIX, _NAME_PREFIX = "bcdfghjklmnpqrstvwxz2456789", 5, 58


def path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    return root + (f"/namespaces/{namespace}" if namespace else "") + f"/{plural}" + (f"/{name}" if name else "")


def backoff(tries: int) -> float:
    return min(5.0, 0.1 * 2.0 ** min(tries, 10)) * random.uniform(0.75, 1.25)


def named(obj: Json) -> Json:
    """The object with a name in place of its generateName. Left to the apiserver, each repeated POST makes another."""
    metadata = obj["metadata"]
    if metadata.get("name"):
        return obj
    name = metadata["generateName"][:_NAME_PREFIX] + "".join(random.choices(_NAME_LETTERS, k=_NAME_SUFFIX))
    return obj | {"metadata": metadata | {"name": name}}


def _impersonation_review(user: str) -> Json:
    attributes = {"verb": "impersonate", "resource": "users", "name": user}
    if user.startswith("system:serviceaccount:"):
        namespace, name = user.split(":")[2:]
        attributes |= {"resource": "serviceaccounts", "namespace": namespace, "name": name}
    return {"spec": {"resourceAttributes": attributes}}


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
        self._impersonation = credentials.impersonation
        self._unapproved: tuple[Client, str] | None = None
        self._restarts = Restarts(self._readiness)
        self._pools: dict[ssl.SSLContext, Pool] = {}
        self._writes_directly = False

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()

    def _pool(self) -> Pool:
        """A connection keeps the client certificate that it was opened with, so a new one needs new connections."""
        tls = self.credentials.tls
        if tls not in self._pools:
            self.close()
            self._pools[tls] = Pool(self.credentials.server, tls, self.credentials.tls_server_name)
        return self._pools[tls]

    def acting_as(self, user: str) -> Self:
        """A client on the same connections, with its own counters, that impersonates `user`."""
        other = self.retrying_for(self.retry_for)
        other._headers, other._impersonation = self._headers | {"Impersonate-User": user}, []
        other._writes_directly = not self.credentials.proxy
        if self._impersonation and ("Impersonate-User", user) not in self._impersonation:
            other._unapproved = (self, user)
        return other

    async def _approve(self, asker: "Client", user: str) -> None:
        """Impersonation does not nest: `user` replaces the kubeconfig's `as`, which must not gain rights by that."""
        reviews = path("authorization.k8s.io/v1", "selfsubjectaccessreviews")
        if not (await asker.request("POST", reviews, _impersonation_review(user)))["status"]["allowed"]:
            acting = dict(asker._impersonation)["Impersonate-User"]
            raise ApiError(403, f'User "{acting}", the kubeconfig\'s `as`, cannot impersonate {user}')
        self._unapproved = None

    def retrying_for(self, seconds: float) -> Self:
        """The same identity, with its own counters and another patience."""
        other = copy.copy(self)
        other.counters, other.retry_for = Counters(), seconds
        return other

    async def _send(self, attempt: Callable[[Params], Awaitable[T]], headers: Params) -> T:
        if self._unapproved:
            await self._approve(*self._unapproved)
        give_up, tries, rejected = time.monotonic() + self.retry_for, 0, False
        while True:
            sent = {**self._headers, **headers, **self.credentials.headers}
            asked = time.monotonic()
            if authorization := await self.credentials.authorization(rejected=rejected):
                sent["Authorization"] = authorization
            # The time that someone takes over a plugin's prompt is not the apiserver's.
            give_up += time.monotonic() - asked
            try:
                reply = await attempt(sent)
                if tries:
                    self._restarts.recovered()
                return reply
            except ApiError as refusal:
                error = refusal
            except ssl.CertificateError as failure:
                raise ApiError(495, f"the apiserver's certificate is not trusted: {failure}") from failure
            except NETWORK_ERRORS as failure:
                error = self._no_answer(failure)
            error = await self._restarts.explain(error)
            self.counters.throttled += error.status == 429
            rejected, wait = error.status == 401, max(backoff(tries), error.retry_after)
            if not error.transient or time.monotonic() + wait > give_up:
                raise error
            tries += 1
            self.counters.retries += 1
            await asyncio.sleep(wait)

    def _no_answer(self, failure: BaseException) -> ApiError:
        server, proxy = self.credentials.server, self.credentials.proxy
        route = f"{server} through the proxy {proxies.shown(proxy)}" if proxy else server
        return ApiError(0, f"no answer from {route}: {reason(failure)}")

    async def _readiness(self) -> str:
        """What /readyz says. Every user may read it, so no one is impersonated."""
        headers = {"User-Agent": self._headers["User-Agent"]}
        if authorization := await self.credentials.authorization():
            headers["Authorization"] = authorization
        try:
            async with await self._request("GET", "/readyz", list(headers.items()), timeout=_BRIEF) as response:
                return await response.text(errors="replace")
        except NETWORK_ERRORS:
            return ""

    async def _request(
        self, method: str, url: str, headers: list[tuple[str, str]], **options: Any
    ) -> aiohttp.ClientResponse:
        credentials = self.credentials
        transport: dict[str, Any] = {
            "timeout": _ORDINARY,
            "ssl": credentials.tls,
            "proxy": credentials.proxy,
            "server_hostname": credentials.tls_server_name,
            "allow_redirects": False,
        }
        return await self.session.request(method, credentials.server + url, headers=headers, **(transport | options))

    async def _respond(self, method: str, url: str, headers: Params, **options: Any) -> aiohttp.ClientResponse:
        response = await self._request(method, url, [*headers.items(), *self._impersonation], **options)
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
            reply = await self._pool().request(method, url, params, headers, data)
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
        obj = named(obj)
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
