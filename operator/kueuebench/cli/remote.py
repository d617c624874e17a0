"""The operator's server, as a tenant reaches it: through the apiserver's service proxy, or at an address of its own."""

import hashlib
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import orjson

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.run import Artifact
from kueuebench.artifacts import files
from kueuebench.artifacts.server import SERVED
from kueuebench.kube import access, tls
from kueuebench.kube.client import JSON, Client, path
from kueuebench.kube.errors import ApiError, reason
from kueuebench.kube.http import transport_to
from kueuebench.kube.proxies import proxy_for
from kueuebench.kube.transport import Response

DEFAULT_SERVICE = f"{names.SYSTEM_NAMESPACE}/{names.OPERATOR}:http"
IDLE_SECONDS = 120


class UnreachableError(UserError):
    pass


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


class Remote:
    def __init__(self, client: Client, namespace: str, url: str | None) -> None:
        if url and not _is_address(url):
            raise UserError(f"--url: {url!r} is not an address; write it like https://kueuebench.example.org")
        self._client = client
        self._namespace = namespace
        self._url = url
        self._is_url_from_flag = bool(url)
        self._service: str | None = None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls.trusting(None)

    def _advice(self, status: int) -> str:
        """What to do about a failure, by the way that was used. `status` is 0 if no answer came."""
        runner = f"ServiceAccount {names.RUNNER} in namespace {self._namespace}"
        if self._is_url_from_flag:
            return "check --url, or ask the platform team for it"
        if self._url:
            return (
                f"that address is the annotation {names.URL_ANNOTATION} of {runner}; "
                "correct it, or ask the platform team whether the operator is running"
            )
        if status == 403:
            return "ask the platform team for the right to use the service proxy, or for an address to pass with --url"
        if status == 404:
            return f"if the operator is installed elsewhere, set the annotation {names.SERVICE_ANNOTATION} of {runner}"
        return (
            "ask the platform team whether the operator is running and the apiserver's service proxy can reach it, "
            "or for an address to pass with --url"
        )

    async def _prepare(self) -> str:
        """Finds the server, and gives a fresh token for it."""
        try:
            if not self._url and not self._service:
                runner = await self._client.get(path("v1", "serviceaccounts", self._namespace, names.RUNNER))
                annotations = runner["metadata"].get("annotations", {}) if runner else {}
                self._url = annotations.get(names.URL_ANNOTATION)
                self._service = annotations.get(names.SERVICE_ANNOTATION, DEFAULT_SERVICE)
            return await access.runner_token(self._client, self._namespace)
        except ApiError as error:
            if error.transient:
                raise
            mend = "apply manifests/tenant there" if error.status == 404 else "this needs the role edit or admin there"
            raise UnreachableError(
                f"cannot get a token of {names.RUNNER} in namespace {self._namespace} ({error}); {mend}"
            ) from None

    @asynccontextmanager
    async def _send(
        self, method: str, route: str, headers: dict[str, str], body: Json | None
    ) -> AsyncIterator[Response]:
        if self._url:
            data = None if body is None else orjson.dumps(body)
            sent = [*headers.items(), ("Content-Type", JSON)]
            async with transport_to(self._url.rstrip("/"), self._tls, proxy=proxy_for(self._url)) as transport:
                with closing(
                    await transport.send(method, route, None, sent, data, idle_timeout=IDLE_SECONDS)
                ) as response:
                    yield response
        else:
            namespace, _, service = (self._service or "").partition("/")
            url = path("v1", "services", namespace, service) + "/proxy" + route
            response = await self._client.open(
                url, method=method, headers=headers, body=body, idle_timeout=IDLE_SECONDS
            )
            with closing(response):
                yield response

    @asynccontextmanager
    async def _open(self, method: str, route: str, body: Json | None = None) -> AsyncIterator[Response]:
        headers, route = {names.TOKEN_HEADER: await self._prepare()}, f"/namespaces/{self._namespace}/{route}"
        where = self._url or f"the service {self._service}"
        if self._url and not _is_address(self._url):
            raise UnreachableError(f"{self._url!r} does not start with https:// and a host; {self._advice(0)}")
        try:
            async with self._send(method, route, headers, body) as response:
                if response.status != 200:
                    raise ApiError.from_reply(response.status, await response.read())
                yield response
        except ApiError as error:
            if error.status == 400 or "has no such file" in str(error):
                raise UserError(str(error).partition(": ")[2]) from None
            raise UnreachableError(f"the operator at {where} answered: {error}; {self._advice(error.status)}") from None
        except ssl.CertificateError as error:
            raise UnreachableError(
                f"the certificate of {where} is not trusted ({error}); if the address is right, "
                "set SSL_CERT_FILE to a file that holds its CA"
            ) from None
        except OSError as error:
            raise UnreachableError(
                f"no answer from the operator at {where} ({reason(error)}); {self._advice(0)}"
            ) from None

    async def preflight(self, spec: Json) -> Json:
        async with self._open("POST", "preflight", spec) as response:
            answer: Json = orjson.loads(await response.read())
            return answer

    async def download(self, plural: str, name: str, artifact: Artifact, folder: Path) -> None:
        """The file appears only if it matches the size and checksum in status."""
        if not SERVED.fullmatch(artifact.name):
            raise UserError(f"the status of {name} lists {artifact.name!r}, which is not a file that runs have")
        digest, size = hashlib.sha256(), 0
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
