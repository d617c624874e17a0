"""How kopf is set up. Each setting avoids a write to spec or annotations, or a way for the process to go deaf."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import kopf

from kueuebench.api.names import FINALIZER
from kueuebench.kube.credentials import Credentials, proxy_for

LOGIN_PAUSE_SECONDS = 2


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.finalizer = FINALIZER
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = [0.5, 1, 1, 2, 2, 3, 5, 5, 10, 10, 20]
    return settings


def register_login(registry: kopf.OperatorRegistry, credentials: Credentials) -> None:
    """kopf refuses credentials equal to ones that got a 401. An expiry time makes them differ."""
    last = 0.0

    @kopf.on.login(registry=registry, backoff=LOGIN_PAUSE_SECONDS)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        nonlocal last
        await asyncio.sleep(last + LOGIN_PAUSE_SECONDS - time.monotonic())
        last = time.monotonic()
        scheme, _space, token = (await credentials.authorization(rejected=True) or "").partition(" ")
        configuration = credentials.configuration
        return kopf.ConnectionInfo(
            server=credentials.server,
            ca_path=configuration.ssl_ca_cert,
            insecure=not configuration.verify_ssl,
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            proxy_url=configuration.proxy or proxy_for(credentials.server),
            scheme=scheme or None,
            token=token or None,
            expiration=datetime.now(UTC) + timedelta(minutes=10),
        )
