"""Runs a kubeconfig's credential plugin. Its stderr is the user's, and so is its stdin where it may prompt."""

import asyncio
import base64
import math
import os
import shutil
import subprocess
from contextlib import suppress
from typing import Literal

import orjson
from pydantic import AwareDatetime

from kueuebench.api import loading
from kueuebench.api.base import Model
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.kube.kubeconfig import Entry, Selection
from kueuebench.kube.login import Login, bearer
from kueuebench.kube.stanzas import Exec, User

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_STDIN = 0


class _Status(Model):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None


class _ExecCredential(Model):
    api_version: str
    kind: Literal["ExecCredential"]
    status: _Status


def _cluster_info(selection: Selection) -> Json:
    cluster = selection.cluster.stanza
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(selection.authorities()).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((entry.extension for entry in cluster.extensions if entry.name == _CLUSTER_EXTENSION), None)
    return {key: value for key, value in info.items() if value} | {"config": config}


def _is_interactive(user: Entry[User], plugin: Exec) -> bool:
    has_terminal = os.isatty(_STDIN)
    if plugin.interactive_mode == "Always" and not has_terminal:
        raise user.error(
            "exec.interactiveMode",
            "it is Always, and standard input is not a terminal; run the command in one, or set IfAvailable",
        )
    return has_terminal and plugin.interactive_mode != "Never"


async def _output(selection: Selection, plugin: Exec) -> bytes:
    user = selection.user
    spec: Json = {"interactive": _is_interactive(user, plugin)}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(selection)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = dict(os.environ) | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = orjson.dumps(request, option=orjson.OPT_NON_STR_KEYS).decode()
    # A bare name is looked up on our own PATH, as kubectl does, and not on one that `env` sets.
    command = shutil.which(user.path(plugin.command) if os.sep in plugin.command else plugin.command)
    if command is None:
        fix = plugin.install_hint.strip() or "install it, or give its path"
        raise user.error("exec.command", f"{plugin.command} was not found, or is not executable; {fix}")
    try:
        process = await asyncio.create_subprocess_exec(
            command,
            *plugin.args,
            env=environment,
            stdin=None if spec["interactive"] else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        raise user.error("exec.command", f"cannot start {command}: {error}") from None
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        raise user.error(
            "exec",
            f"the credential plugin {plugin.command} failed with exit code {process.returncode}; "
            "see what it printed above, and log in again",
        )
    return output


async def log_in(selection: Selection, plugin: Exec) -> Login:
    user, output = selection.user, await _output(selection, plugin)
    try:
        reply = loading.validate(_ExecCredential, orjson.loads(output))
    except (orjson.JSONDecodeError, UserError) as error:
        raise user.error(
            "exec", f"{plugin.command} did not print an ExecCredential in JSON ({error}); check its args"
        ) from None
    if reply.api_version != plugin.api_version:
        raise user.error(
            "exec.apiVersion",
            f"it is {plugin.api_version}, but {plugin.command} answers with {reply.api_version}; make them agree",
        )
    status = reply.status
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (certificate or status.token):
        raise user.error(
            "exec", f"{plugin.command} must give a token, or both clientCertificateData and clientKeyData; log in again"
        )
    return Login(
        bearer(user, "exec", status.token) if status.token else None,
        certificate.encode(),
        key.encode(),
        status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf,
    )
