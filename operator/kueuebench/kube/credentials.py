"""Where the cluster is and who we are: from a kubeconfig, or from the pod's service account."""

import asyncio
import logging
import os
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from kubernetes.aio import client, config
from kubernetes.aio.client.rest import RESTClientObject

from kueuebench.api.errors import UserError

REREAD_SECONDS = 60
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def proxy_for(url: str) -> str | None:
    """The environment's proxy. As in kubectl, it never applies to loopback."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(parts.scheme)


class _Complaints(logging.Handler):
    """The library logs an exec plugin's failure and goes on with no credentials. We want the error."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


class Credentials:
    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        self._context = context
        self._lock = asyncio.Lock()
        self._read_at = 0.0
        self._good_until = 0.0
        self._in_cluster = not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ and not self._has_file()
        self.configuration: Any = None
        self.namespace = "default"

    def _has_file(self) -> bool:
        return any(Path(part).expanduser().is_file() for part in self._kubeconfig.split(os.pathsep))

    @classmethod
    async def load(cls, kubeconfig: Path | None = None, context: str | None = None) -> Self:
        credentials = cls(kubeconfig, context)
        if not credentials._in_cluster and not credentials._has_file():
            raise UserError(f"there is no kubeconfig at {credentials._kubeconfig}; pass --kubeconfig or set KUBECONFIG")
        await credentials._read()
        return credentials

    async def _read(self) -> None:
        configuration, complaints = client.Configuration(), _Complaints()
        logger = logging.getLogger("kubernetes.aio.config.kube_config")
        logger.addHandler(complaints)
        good_for = float(REREAD_SECONDS)
        try:
            if self._in_cluster:
                config.load_incluster_config(configuration, try_refresh_token=False)
                self.namespace = _POD_NAMESPACE.read_text().strip()
            else:
                loader = await config.load_kube_config(
                    self._kubeconfig, self._context, configuration, persist_config=False
                )
                self.namespace = loader.current_context["context"].get("namespace", "default")
                if expiry := getattr(loader, "exec_plugin_expiry", None):
                    good_for = (expiry.timestamp() - time.time()) * 0.9
        except Exception as error:  # the loader lets YAML, OS and type errors through as they are
            raise UserError(f"cannot use the kubeconfig {self._kubeconfig}: {error}") from error
        finally:
            logger.removeHandler(complaints)
        if complaints.messages:
            raise UserError(f"the kubeconfig's credential plugin failed: {complaints.messages[0]}")
        self.configuration, self._read_at = configuration, time.monotonic()
        self._good_until = self._read_at + max(1.0, good_for)

    async def authorization(self, *, rejected: bool = False) -> str | None:
        """The Authorization header. Credentials are read again when they are about to expire, or were rejected."""

        def stale() -> bool:
            return time.monotonic() > (self._read_at + 1 if rejected else self._good_until)

        if stale():
            async with self._lock:
                if stale():
                    await self._read()
        header: str | None = self.configuration.api_key.get("BearerToken")
        return header and header.strip()

    @property
    def server(self) -> str:
        return str(self.configuration.host)

    def tls(self) -> ssl.SSLContext:
        try:
            context: ssl.SSLContext = RESTClientObject(self.configuration).ssl_context
        except (OSError, ValueError) as error:
            raise UserError(f"cannot use the certificates of the kubeconfig {self._kubeconfig}: {error}") from error
        return context
