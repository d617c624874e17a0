"""Where the cluster is and who we are, kept fresh: from a kubeconfig, or from the pod's service account."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlsplit

from kueuebench.api.errors import UserError
from kueuebench.kube import exec_plugin, in_cluster, kubeconfig, login, oidc, proxies, tls
from kueuebench.kube.kubeconfig import Entry, Selection
from kueuebench.kube.login import EXPIRY_MARGIN_SECONDS, Login
from kueuebench.kube.stanzas import Exec, User

REREAD_SECONDS = 60
# However often the apiserver answers 401, credentials are renewed no more often than this.
RENEWAL_PAUSE_SECONDS = 1
# A plugin whose second answer is rejected too is left alone for this long, since it may prompt each time.
PLUGIN_PAUSE_SECONDS = 30
logger = logging.getLogger(__name__)


def _impersonation(user: Entry[User]) -> list[tuple[str, str]]:
    stanza = user.stanza
    headers = [("Impersonate-User", stanza.as_user)] if stanza.as_user else []
    if stanza.as_uid:
        headers.append(("Impersonate-Uid", stanza.as_uid))
    headers += [("Impersonate-Group", group) for group in stanza.as_groups]
    for key, values in stanza.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise user.error("as", "it, or a field that goes with it, holds a line break or a tab; remove that")
    return headers


def _plugin(user: User) -> Exec | None:
    """As in kubectl, a plugin is run only if the user has no other credentials."""
    return None if user.has_header or user.has_certificate else user.exec


def _tls(selection: Selection, authorities: bytes, current: Login) -> ssl.SSLContext:
    cluster, user = selection.cluster, selection.user
    try:
        context = tls.unverified() if cluster.stanza.insecure_skip_tls_verify else tls.trusting_pem(authorities)
    except ssl.SSLError:
        field = "certificate-authority" if cluster.stanza.certificate_authority else "certificate-authority-data"
        raise cluster.error(field, "it holds no certificate; give the cluster's CA in PEM form") from None
    if current.certificate:
        try:
            tls.present(context, current.certificate, current.key)
        except OSError as error:
            raise user.error(
                "exec" if _plugin(user.stanza) else "client-certificate and client-key",
                f"the certificate and key cannot be used ({error}); give a pair in PEM form, with no passphrase",
            ) from None
    return context


class Credentials:
    tls: ssl.SSLContext
    """Replaced by another when the CA or the client certificate changes."""

    def __init__(self, files: list[Path], selection: Selection) -> None:
        cluster = selection.cluster.stanza
        self.server = cluster.server
        self.namespace = selection.context.stanza.namespace or in_cluster.namespace() or "default"
        self.tls_server_name = cluster.tls_server_name or None
        self.headers = {"Accept-Encoding": "identity"} if cluster.disable_compression else {}
        self.impersonation = _impersonation(selection.user)
        if cluster.proxy_url:
            self.proxy: str | None = proxies.checked(cluster.proxy_url, selection.cluster.where("proxy-url"))
        else:
            self.proxy = proxies.proxy_for(self.server)
        self.lend_terminal: Callable[[], AbstractContextManager[None]] = nullcontext
        """Entered while a plugin runs. Whoever draws on the terminal sets it, or would draw over a prompt."""
        self._files = files
        self._selection = selection
        self._login = Login()
        self._certificates: tuple[bytes, bytes] | None = None
        self._lock = asyncio.Lock()
        # By the wall clock, which unlike the monotonic one goes on while a laptop sleeps.
        self._renew_at = 0.0
        self._renew_if_rejected_at = 0.0

    @classmethod
    async def load(cls, flag: Path | None = None, context: str | None = None) -> Self:
        """`flag` is the value of --kubeconfig."""
        files = kubeconfig.search_path(flag)
        selection = kubeconfig.select(files, context)
        if selection is None and not flag and in_cluster.is_pod():
            files, selection = [], in_cluster.select()
        if selection is None:
            listed = os.pathsep.join(map(str, files))
            if any(file.exists() for file in files):
                raise UserError(f"the kubeconfig {listed} has no contexts; add one, or pass --kubeconfig with another")
            raise UserError(f"there is no kubeconfig at {listed}; pass --kubeconfig or set KUBECONFIG")
        for warning in selection.warnings():
            logger.warning("%s", warning)
        credentials = cls(files, selection)
        if not credentials._is_private and selection.user.stanza.model_fields_set:
            logger.warning("%s: no credentials are sent over http://; use https://", selection.cluster.where("server"))
        await credentials._renew(rejected=False)
        return credentials

    @property
    def _is_private(self) -> bool:
        """kubectl sends no credentials over plain HTTP. We do within the machine, for a local debugging proxy."""
        server = urlsplit(self.server)
        return server.scheme == "https" or (proxies.is_loopback(server.hostname or "") and not self.proxy)

    async def authorization(self, *, rejected: bool = False) -> str | None:
        """The Authorization header. Credentials are renewed when they are about to expire, or were rejected."""

        def is_stale() -> bool:
            return time.time() > self._renew_at or (rejected and time.time() > self._renew_if_rejected_at)

        if is_stale():
            async with self._lock:
                if is_stale():
                    self._reread()
                    await self._renew(rejected)
        return self._login.authorization

    def _reread(self) -> None:
        """Takes up a token that was replaced in the file. Credentials meant for another server are never taken."""
        if not any(file.is_file() for file in self._files):
            return
        try:
            latest = kubeconfig.select(self._files, self._selection.context.name)
        except UserError as error:
            logger.warning("Going on with the kubeconfig as it was: %s", error)
            return
        if latest and latest.cluster.stanza.server == self.server:
            self._selection = latest

    async def _log_in(self) -> Login:
        user = self._selection.user
        if not self._is_private:
            return Login()
        if plugin := _plugin(user.stanza):
            with self.lend_terminal():
                return await exec_plugin.log_in(self._selection, plugin)
        written = login.written(user)
        if user.stanza.auth_provider and not user.stanza.has_header:
            issued = await oidc.log_in(user, user.stanza.auth_provider.config)
            return replace(issued, certificate=written.certificate, key=written.key)
        return written

    async def _renew(self, rejected: bool) -> None:
        current, authorities = await self._log_in(), self._selection.authorities()
        if (authorities, current.certificate) != self._certificates:
            self.tls = _tls(self._selection, authorities, current)
            self._certificates = (authorities, current.certificate)
        self._login, now = current, time.time()
        self._renew_at = max(current.expires_at - EXPIRY_MARGIN_SECONDS, now + RENEWAL_PAUSE_SECONDS)
        self._renew_if_rejected_at = now + RENEWAL_PAUSE_SECONDS
        if not _plugin(self._selection.user.stanza):
            self._renew_at = min(self._renew_at, now + REREAD_SECONDS)
        elif rejected:
            self._renew_if_rejected_at = now + PLUGIN_PAUSE_SECONDS
