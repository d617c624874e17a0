"""The operator's server, as a tenant reaches it: through the apiserver's service proxy, or at an address of its own."""

import hashlib
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import orjson

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.run import Artifact
from kueuebench.artifacts import files
from kueuebench.artifacts.server import NO_SUCH_FILE, SERVED
from kueuebench.kube import access, tls
from kueuebench.kube.client import JSON, Client, path
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.http import transport_to
from kueuebench.kube.proxies import proxy_for
from kueuebench.kube.transport import Response

DEFAULT_SERVICE = f"{names.SYSTEM_NAMESPACE}/{names.OPERATOR}:http"
IDLE_SECONDS = 120
# The apiserver's own reasons for not passing a request on to a service.
_NOT_PROXIED = ("Forbidden", "NotFound", "ServiceUnavailable")


class UnreachableError(UserError):
    """The operator gave no answer to the question, so a caller may try without it."""


def checked_name(what: str, name: str) -> str:
    """A name that is safe in a request's path."""
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise UserError(
            f"{name!r} is not the name of a {what}; names have lower-case letters, digits, hyphens and dots"
        )
    return name


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@dataclass(frozen=True)
class _Address:
    """An address of the operator's own, and what to do if it fails, which depends on where it came from."""

    url: str
    advice: str

    @classmethod
    def annotated(cls, obj: Json | None, title: str) -> "_Address | None":
        url = _annotations(obj).get(names.URL_ANNOTATION)
        if not url:
            return None
        advice = (
            f"that address is the annotation {names.URL_ANNOTATION} of {title}; "
            "correct it, or ask the platform team whether the operator is running"
        )
        if not _is_address(url):
            raise UnreachableError(f"{url!r} does not start with https:// and a host; {advice}")
        return cls(url, advice)


def _annotations(obj: Json | None) -> dict[str, str]:
    return dict(obj["metadata"].get("annotations", {})) if obj else {}


class Remote:
    """Finds the operator on first use, and turns each failure into advice that fits the way that was tried."""

    def __init__(self, client: Client, namespace: str, url: str | None) -> None:
        if url and not _is_address(url):
            raise UserError(f"--url: {url!r} is not an address; write it like https://kueuebench.example.org")
        self._client = client
        self._namespace = namespace
        self._runner = f"ServiceAccount {names.RUNNER} in namespace {namespace}"
        self._address = _Address(url, "check --url, or ask the platform team for it") if url else None
        self._service: str | None = None

    @property
    def _where(self) -> str:
        return self._address.url if self._address else f"the service {self._service}"

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls.trusting(None)

    def _advice(self, status: int) -> str:
        """What to do about a failure, by the way that was used. `status` is 0 if no answer came."""
        if self._address:
            return self._address.advice
        if status == 403:
            return "ask the platform team for the right to use the service proxy, or for an address to pass with --url"
        if status == 404:
            return (
                f"if the operator is installed elsewhere, "
                f"set the annotation {names.SERVICE_ANNOTATION} of {self._runner}"
            )
        return (
            "ask the platform team whether the operator is running and the apiserver's service proxy can reach it, "
            "or for an address to pass with --url"
        )

    async def _prepare(self) -> str:
        """Finds the server, and gives a fresh token for it."""
        try:
            if not self._address and not self._service:
                runner = await self._client.get(path("v1", "serviceaccounts", self._namespace, names.RUNNER))
                self._address = _Address.annotated(runner, self._runner)
                self._service = _annotations(runner).get(names.SERVICE_ANNOTATION, DEFAULT_SERVICE)
            return await access.runner_token(self._client, self._namespace)
        except ApiError as error:
            if error.transient:
                raise
            fix = "apply manifests/tenant there" if error.status == 404 else "this needs the role edit or admin there"
            raise UnreachableError(
                f"cannot get a token of {names.RUNNER} in namespace {self._namespace} ({error}); {fix}"
            ) from None

    async def _published_address(self) -> _Address | None:
        """The address on the operator's namespace, if there is one and the user may read it."""
        try:
            namespace = await self._client.get(path("v1", "namespaces", None, names.SYSTEM_NAMESPACE))
        except ApiError:
            return None
        return _Address.annotated(namespace, f"namespace {names.SYSTEM_NAMESPACE}")

    @asynccontextmanager
    async def _send(self, method: str, route: str, token: str, body: Json | None) -> AsyncIterator[Response]:
        headers = {names.TOKEN_HEADER: token}
        if not self._address:
            namespace, _, service = (self._service or "").partition("/")
            url = path("v1", "services", namespace, service) + "/proxy" + route
            try:
                response = await self._client.open(
                    url, method=method, headers=headers, body=body, idle_timeout=IDLE_SECONDS
                )
            except ApiError as error:
                if error.reason in _NOT_PROXIED and self._service == DEFAULT_SERVICE:
                    self._address = await self._published_address()
                if not self._address:
                    raise
            else:
                with closing(response):
                    yield response
                return
        url = self._address.url
        data = None if body is None else orjson.dumps(body)
        sent = [*headers.items(), ("Content-Type", JSON)]
        async with transport_to(url.rstrip("/"), self._tls, proxy=proxy_for(url)) as transport:
            with closing(await transport.send(method, route, None, sent, data, idle_timeout=IDLE_SECONDS)) as response:
                yield response

    def _failure(self, method: str, error: ApiError) -> UserError:
        # An older operator gives no reason for a missing file. Through the proxy, only it answers without one.
        is_bare_404 = method == "GET" and error.status == 404 and not error.reason and not self._address
        if error.reason == NO_SUCH_FILE or is_bare_404:
            return UserError(str(error))
        if error.status in (400, 413, 429):
            return UserError(f"the operator at {self._where} refused the request: {error}")
        return UnreachableError(f"the operator at {self._where} answered: {error}; {self._advice(error.status)}")

    @asynccontextmanager
    async def _open(self, method: str, route: str, body: Json | None = None) -> AsyncIterator[Response]:
        token = await self._prepare()
        try:
            async with self._send(method, f"/namespaces/{self._namespace}/{route}", token, body) as response:
                if response.status != 200:
                    raise ApiError.from_reply(response.status, await response.read())
                yield response
        except ApiError as error:
            raise self._failure(method, error) from None
        except ssl.CertificateError as error:
            raise UnreachableError(
                f"the certificate of {self._where} is not trusted ({error}); if the address is right, "
                "set SSL_CERT_FILE to a file that holds its CA"
            ) from None
        except OSError as error:
            raise UnreachableError(
                f"no answer from the operator at {self._where} ({reason(error)}); {self._advice(0)}"
            ) from None

    async def preflight(self, spec: Json) -> Json:
        async with self._open("POST", "preflight", spec) as response:
            reply = await response.read()
        try:
            answer: Json = orjson.loads(reply)
        except orjson.JSONDecodeError:
            raise UnreachableError(
                f"{self._where} did not answer in JSON, so it may be a login page; {self._advice(0)}"
            ) from None
        return answer

    async def download(self, plural: str, name: str, artifact: Artifact, folder: Path) -> None:
        """The file appears only if it matches the size and checksum in status."""
        if not SERVED.fullmatch(artifact.name):
            raise UserError(f"the status of {name} lists {artifact.name!r}, which is not a file that runs have")
        digest = hashlib.sha256()
        size = 0
        async with self._open("GET", f"{plural}/{name}/{artifact.name}") as response:
            try:
                with files.atomic_write(folder / artifact.name) as file:
                    async for chunk in response.chunks():
                        size += len(chunk)
                        digest.update(chunk)
                        file.write(chunk)
                        if size > artifact.bytes:
                            break
                    if digest.hexdigest() != artifact.sha256:
                        raise UserError(
                            f"{artifact.name} does not match its checksum in status, so it was not kept; "
                            "try again, and tell the platform team if it persists"
                        )
            except (ConnectionError, TimeoutError):
                raise
            except OSError as error:
                raise UserError(f"cannot write {folder / artifact.name}: {error.strerror}") from None
