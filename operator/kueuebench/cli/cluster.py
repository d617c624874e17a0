"""A command's connection to the cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.cli.remote import checked_name
from kueuebench.kube.client import Client, connect
from kueuebench.kube.errors import ApiError

T = TypeVar("T")
RETRY_SECONDS = 5
_FIXES = {
    0: "check the kubeconfig and the network",
    401: "log in again",
    403: "check -n, or ask for that right; `kubectl auth whoami` shows your user and groups",
    495: "check the kubeconfig's certificate-authority, server and tls-server-name",
}


def with_client(kubeconfig: Path | None, context: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    async def session() -> T:
        async with connect(kubeconfig, context, retry_for=RETRY_SECONDS) as client:
            return await work(client)

    try:
        return asyncio.run(session())
    except ApiError as error:
        raise UserError(f"{error}; {_FIXES[error.status]}" if error.status in _FIXES else str(error)) from None


def check_namespaces_agree(flag: str | None, document: Document) -> None:
    written = document.metadata.get("namespace")
    if flag and written and flag != written:
        raise UserError(f"{document.name} is in namespace {written}, not {flag}; drop -n or change metadata.namespace")


def namespace_of(client: Client, flag: str | None, document: Document | None = None) -> str:
    if document:
        check_namespaces_agree(flag, document)
    written = document.metadata.get("namespace") if document else None
    return checked_name("namespace", flag or written or client.credentials.namespace)
