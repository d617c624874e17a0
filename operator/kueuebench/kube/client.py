"""All requests to the apiserver pass through `Client._send`, which authenticates, retries and counts."""

import asyncio
import copy
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import orjson

from kueuebench import __version__
from kueuebench.api.names import Json
from kueuebench.kube import proxies, repeating
from kueuebench.kube.credentials import Credentials
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.http import HttpTransport
from kueuebench.kube.restarts import Restarts
from kueuebench.kube.transport import Headers, Response, Transport

Params = Mapping[str, str]
JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
PAGE = 500
PAGE_BYTES = 8 * 2**20
# The apiserver gives up on a request after 60 s.
IDLE_SECONDS = 65.0
READYZ_SECONDS = 3.0
_USER_AGENT = f"kueuebench/{__version__}"
# As the apiserver makes names: no vowels, so that they form no words, and 63 characters in all.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_NAME_PREFIX = 58
_NAME_SUFFIX = 5


def path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    if namespace:
        root += f"/namespaces/{namespace}"
    return f"{root}/{plural}/{name}" if name else f"{root}/{plural}"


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


class _PageTooLargeError(Exception):
    """Fewer objects must be asked for."""


async def _whole(response: Response) -> bytes:
    return await response.read()


async def _nothing(response: Response) -> bytes:
    return b""


async def _up_to_a_page(response: Response) -> bytes:
    body = bytearray()
    with closing(response):
        async for chunk in response.chunks():
            body += chunk
            if len(body) > PAGE_BYTES:
                raise _PageTooLargeError
    return bytes(body)


class Identity(Protocol):
    """Who a client is, and to which apiserver. `Credentials` reads one from a kubeconfig."""

    server: str
    proxy: str | None
    """The server and the proxy are only named in errors. The transport does the connecting."""
    headers: dict[str, str]
    impersonation: list[tuple[str, str]]
    namespace: str
    lend_terminal: Callable[[], AbstractContextManager[None]]
    """The namespace and the terminal are for commands. The client uses neither."""

    async def authorization(self, *, rejected: bool = False) -> str | None: ...


@dataclass
class Counters:
    """How often a client has sent a request again, and how often it was answered 429."""

    retries: int = 0
    throttled: int = 0


class _Headers:
    """One identity's request headers. Each combination is built once, until the credentials change."""

    def __init__(self, standing: Params, impersonation: Headers) -> None:
        self.impersonation = impersonation
        self._standing = standing
        self._authorization: str | None = None
        self._built: dict[object, Headers] = {}

    def of(self, authorization: str | None, content_type: str | None, more: Params | None) -> Headers:
        if authorization != self._authorization:
            self._authorization = authorization
            self._built.clear()
        key = (content_type, *more.items()) if more else content_type
        if key not in self._built:
            headers = {"User-Agent": _USER_AGENT, "Accept": JSON, **(more or {}), **self._standing}
            if content_type:
                headers["Content-Type"] = content_type
            if authorization:
                headers["Authorization"] = authorization
            self._built[key] = (*headers.items(), *self.impersonation)
        return self._built[key]


class Client:
    """Adds an identity and retries to a transport. It takes its time from the running loop alone."""

    def __init__(self, credentials: Identity, transport: Transport, retry_for: float) -> None:
        self.credentials = credentials
        self.retry_for = retry_for
        self.counters = Counters()
        self._transport = transport
        self._headers = _Headers(credentials.headers, credentials.impersonation)
        self._unapproved: tuple[Client, str] | None = None
        self._restarts = Restarts(self._readiness)

    def retrying_for(self, seconds: float, *, counters: Counters | None = None) -> Self:
        """The same identity with another patience. It counts for itself, unless it is given counters to share."""
        other = copy.copy(self)
        other.retry_for = seconds
        other.counters = counters or Counters()
        return other

    def acting_as(self, user: str, *, counters: Counters | None = None) -> Self:
        """A client on the same connections that impersonates `user`. It counts as in `retrying_for`."""
        other = self.retrying_for(self.retry_for, counters=counters)
        impersonation = ("Impersonate-User", user)
        other._headers = _Headers(self.credentials.headers, [impersonation])
        if self._headers.impersonation and impersonation not in self._headers.impersonation:
            other._unapproved = (self, user)
        return other

    async def _approve(self, asker: "Client", user: str) -> None:
        """Impersonation does not nest: `user` replaces the kubeconfig's `as`, which must not gain rights by that."""
        reviews = path("authorization.k8s.io/v1", "selfsubjectaccessreviews")
        review = await asker.request("POST", reviews, _impersonation_review(user))
        if not review["status"]["allowed"]:
            acting = dict(asker._headers.impersonation)["Impersonate-User"]
            message = f'User "{acting}", the kubeconfig\'s `as`, cannot impersonate {user}'
            raise ApiError(403, message, reason="Forbidden")
        self._unapproved = None

    async def _send(
        self,
        method: str,
        url: str,
        params: Params | None,
        headers: Params | None,
        body: Any,
        content_type: str,
        *,
        idle_timeout: float,
        read: Callable[[Response], Awaitable[bytes]],
    ) -> tuple[Response, bytes]:
        """A successful response, and what `read` has taken of its body.

        A failure that may pass is retried within `retry_for`: always if the apiserver refused before it acted, and
        otherwise only if the request is safe to repeat. `repeating.is_safe` says which are, and why.
        """
        if self._unapproved:
            await self._approve(*self._unapproved)
        data = None if body is None else orjson.dumps(body)
        now = asyncio.get_running_loop().time
        # The time that someone takes over a plugin's prompt is not the apiserver's, so only the rest counts.
        patience = self.retry_for
        tries = 0
        rejected = False
        while True:
            authorization = await self.credentials.authorization(rejected=rejected)
            sent = self._headers.of(authorization, content_type if data else None, headers)
            began = now()
            try:
                response = await self._transport.send(method, url, params, sent, data, idle_timeout=idle_timeout)
                succeeded = response.status < 300
                reply = await read(response) if succeeded else await response.read()
            except ssl.CertificateError as failure:
                raise ApiError(495, f"the apiserver's certificate is not trusted: {failure}") from failure
            except OSError as failure:
                error = self._no_answer(failure)
                is_undone = isinstance(failure, ConnectionRefusedError)
            else:
                if succeeded:
                    if tries:
                        self._restarts.recovered()
                    return response, reply
                error = ApiError.from_reply(response.status, reply, response.header("Retry-After") or "")
                is_undone = error.status in repeating.REFUSED_UNDONE
            may_repeat = is_undone or repeating.is_safe(method, params, body)
            error = await self._restarts.explain(error)
            if error.status == 429:
                self.counters.throttled += 1
            wait = max(backoff(tries), error.retry_after)
            patience -= now() - began + wait
            if not (error.transient and may_repeat) or patience < 0:
                raise error
            rejected = error.status == 401
            tries += 1
            self.counters.retries += 1
            await asyncio.sleep(wait)

    def _no_answer(self, failure: OSError) -> ApiError:
        route = self.credentials.server
        if self.credentials.proxy:
            route += f" through the proxy {proxies.shown(self.credentials.proxy)}"
        return ApiError(0, f"no answer from {route}: {reason(failure)}", timed_out=isinstance(failure, TimeoutError))

    async def _readiness(self) -> str:
        """What /readyz says. Every user may read it, so no one is impersonated."""
        headers = [("User-Agent", _USER_AGENT)]
        authorization = await self.credentials.authorization()
        if authorization:
            headers.append(("Authorization", authorization))
        try:
            async with asyncio.timeout(READYZ_SECONDS):
                response = await self._transport.send("GET", "/readyz", None, headers, None, idle_timeout=IDLE_SECONDS)
                return (await response.read()).decode(errors="replace")
        except OSError:
            return ""

    async def raw(
        self,
        method: str,
        url: str,
        body: Any = None,
        *,
        params: Params | None = None,
        headers: Params | None = None,
        content_type: str = JSON,
    ) -> bytes:
        """The reply's body, not decoded. `body` is sent as JSON."""
        _, reply = await self._send(
            method, url, params, headers, body, content_type, idle_timeout=IDLE_SECONDS, read=_whole
        )
        return reply

    async def request(
        self,
        method: str,
        url: str,
        body: Any = None,
        *,
        params: Params | None = None,
        headers: Params | None = None,
        content_type: str = JSON,
    ) -> Json:
        reply = await self.raw(method, url, body, params=params, headers=headers, content_type=content_type)
        return self._document(reply)

    def _document(self, reply: bytes) -> Json:
        try:
            document: Json = orjson.loads(reply)
        except orjson.JSONDecodeError:
            raise ApiError(502, f"{self.credentials.server} did not answer with JSON; is it an apiserver?") from None
        return document

    async def open(
        self,
        url: str,
        *,
        params: Params | None = None,
        headers: Params | None = None,
        idle_timeout: float = IDLE_SECONDS,
        method: str = "GET",
        body: Any = None,
    ) -> Response:
        """A successful response, whose body the caller reads to its end or closes. Reading may raise an OSError."""
        response, _ = await self._send(
            method, url, params, headers, body, JSON, idle_timeout=idle_timeout, read=_nothing
        )
        return response

    async def get(self, url: str) -> Json | None:
        try:
            return await self.request("GET", url)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(
        self, url: str, params: Params | None = None, *, headers: Params | None = None, size: int = PAGE
    ) -> AsyncIterator[Json]:
        """A tenant's objects can have a megabyte each, so a page that grows too large is given up for a shorter one."""
        query = dict(params or {})
        limit = size
        while True:
            query["limit"] = str(limit)
            read = _up_to_a_page if limit > 1 else _whole
            try:
                _, reply = await self._send(
                    "GET", url, query, headers, None, JSON, idle_timeout=IDLE_SECONDS, read=read
                )
            except _PageTooLargeError:
                limit = max(1, limit // 10)
                continue
            if len(reply) < PAGE_BYTES // 4:
                limit = min(size, 2 * limit)
            page = self._document(reply)
            page["items"] = page["items"] or []
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(self, url: str, params: Params | None = None, *, headers: Params | None = None) -> list[Json]:
        return [item async for page in self.pages(url, params, headers=headers) for item in page["items"]]

    async def create(
        self, url: str, obj: Json, *, is_ours: Callable[[Json], bool], headers: Params | None = None
    ) -> Json:
        """Safe to repeat: if a reply was lost and the object is there, and ours, that is success."""
        obj = named(obj)
        try:
            return await self.request("POST", url, obj, headers=headers)
        except ApiError as error:
            if error.status != 409:
                raise
            existing = await self.get(f"{url}/{obj['metadata']['name']}")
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


class KubeconfigClient(Client):
    """A client of a real cluster, whose credentials kopf can be given too."""

    credentials: Credentials


@asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, retry_for: float = 10
) -> AsyncIterator[KubeconfigClient]:
    credentials = await Credentials.load(kubeconfig, context)
    transport = HttpTransport(
        credentials.server, lambda: credentials.tls, credentials.tls_server_name, credentials.proxy
    )
    async with transport:
        yield KubeconfigClient(credentials, transport, retry_for)
