"""The operator's server, as a tenant reaches it: through the apiserver's service proxy, or at an address of its own."""

import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.run import Artifact
from kueuebench.artifacts import files
from kueuebench.artifacts.server import SERVED
from kueuebench.kube import access
from kueuebench.kube.client import NETWORK_ERRORS, Client, path
from kueuebench.kube.credentials import proxy_for
from kueuebench.kube.errors import ApiError

DEFAULT_SERVICE = f"{names.SYSTEM_NAMESPACE}/{names.OPERATOR}:http"
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=120)


class UnreachableError(UserError):
    pass


def checked_name(what: str, name: str) -> str:
    """A name that is safe in a request's path."""
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise UserError(
            f"{name!r} is not the name of a {what}; names have lower-case letters, digits, hyphens and dots"
        )
    return name


class Remote:
    def __init__(self, client: Client, namespace: str, url: str | None) -> None:
        if url and not url.startswith(("http://", "https://")):
            raise UserError(f"--url: {url!r} is not an address; write it like https://kueuebench.example.org")
        self._client = client
        self._namespace = namespace
        self._url = url
        self._service: str | None = None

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
    async def _open(self, method: str, route: str, **more: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        headers, route = {names.TOKEN_HEADER: await self._prepare()}, f"/namespaces/{self._namespace}/{route}"
        where = self._url or f"the service {self._service}"
        try:
            if self._url:
                response = await self._client.session.request(
                    method,
                    self._url.rstrip("/") + route,
                    headers=headers,
                    timeout=_TIMEOUT,
                    proxy=proxy_for(self._url),
                    allow_redirects=False,
                    **more,
                )
            else:
                namespace, _, service = (self._service or "").partition("/")
                proxy = path("v1", "services", namespace, service) + "/proxy"
                response = await self._client.open(
                    proxy + route, method=method, headers=headers, timeout=_TIMEOUT, **more
                )
            async with response:
                if response.status != 200:
                    raise ApiError.from_reply(response.status, await response.read())
                yield response
        except ApiError as error:
            if error.status == 400 or "has no such file" in str(error):
                raise UserError(str(error).partition(": ")[2]) from None
            raise UnreachableError(
                f"the operator at {where} answered: {error}; check --url, or ask the platform team for it"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnreachableError(
                f"no answer from the operator at {where} ({str(error) or 'timed out'}); check --url"
            ) from None

    async def preflight(self, spec: Json) -> Json:
        async with self._open("POST", "preflight", data=orjson.dumps(spec)) as response:
            answer: Json = orjson.loads(await response.read())
            return answer

    async def download(self, plural: str, name: str, artifact: Artifact, folder: Path) -> None:
        """The file appears only if it matches the size and checksum in status."""
        if not SERVED.fullmatch(artifact.name):
            raise UserError(f"the status of {name} lists {artifact.name!r}, which is not a file that runs have")
        digest, size = hashlib.sha256(), 0
        try:
            async with self._open("GET", f"{plural}/{name}/{artifact.name}") as response:
                with files.appearing(folder / artifact.name) as file:
                    async for chunk in response.content.iter_chunked(1 << 16):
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
        except NETWORK_ERRORS as error:
            raise UserError(f"cannot write {folder / artifact.name}: {getattr(error, 'strerror', error)}") from None
