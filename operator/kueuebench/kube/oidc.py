"""A kubeconfig's `auth-provider: oidc`: its ID token, which is refreshed and saved when it has expired."""

import asyncio
import base64
import ssl
import time
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson

from kueuebench.api.names import Json
from kueuebench.kube import errors, kubeconfig, tls, token_store
from kueuebench.kube.kubeconfig import Entry
from kueuebench.kube.login import EXPIRY_MARGIN_SECONDS, Login, bearer
from kueuebench.kube.proxies import proxy_for
from kueuebench.kube.stanzas import Oidc, User

_CONFIG = "auth-provider.config"
_TIMEOUT = aiohttp.ClientTimeout(total=20)


def _login(user: Entry[User], id_token: str) -> Login:
    """The signature is the apiserver's to check. Only the expiry is read here."""
    field = f"{_CONFIG}.id-token"
    try:
        _header, payload, _signature = id_token.split(".")
        expires_at = float(orjson.loads(base64.urlsafe_b64decode(payload + "=="))["exp"])
    except (ValueError, KeyError, TypeError):
        raise user.error(field, "this is not a JWT with an expiry; remove it, or log in again") from None
    return Login(bearer(user, field, id_token), expires_at=expires_at)


def _unexpired(user: Entry[User], config: Oidc) -> Login | None:
    login = _login(user, config.id_token) if config.id_token else None
    return login if login and login.expires_at > time.time() + EXPIRY_MARGIN_SECONDS else None


def _issuer_tls(user: Entry[User], config: Oidc) -> ssl.SSLContext:
    field = f"{_CONFIG}.idp-certificate-authority"
    try:
        return tls.trusting_pem(
            config.idp_certificate_authority_data or user.read(field, config.idp_certificate_authority)
        )
    except ssl.SSLError:
        raise user.error(field, "it holds no certificate; give the issuer's CA in PEM form") from None


def _reason(failure: BaseException) -> str:
    """aiohttp's own words for a proxy's refusal would show the proxy's password."""
    if isinstance(failure, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {failure.status} {failure.message}"
    return errors.reason(failure)


async def _ask(session: aiohttp.ClientSession, method: str, url: str, **options: Any) -> tuple[int, Json]:
    async with session.request(method, url, proxy=proxy_for(url), **options) as response:
        try:
            answer = orjson.loads(await response.read())
        except orjson.JSONDecodeError:
            answer = None
        return response.status, answer if isinstance(answer, dict) else {}


async def _exchange(user: Entry[User], config: Oidc) -> Json:
    """Spends the refresh token, and gives the issuer's answer."""
    connector = aiohttp.TCPConnector(ssl=_issuer_tls(user, config))
    async with aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT) as session:
        discovery = config.idp_issuer_url.rstrip("/") + "/.well-known/openid-configuration"
        status, metadata = await _ask(session, "GET", discovery)
        if not isinstance(endpoint := metadata.get("token_endpoint"), str):
            raise user.error(
                f"{_CONFIG}.idp-issuer-url", f"{discovery} names no token_endpoint (HTTP {status}); check the address"
            )
        # Some issuers want the client named in a header, and some in the form. kubectl tries them in this order.
        grant = {"grant_type": "refresh_token", "refresh_token": config.refresh_token}
        basic = aiohttp.encode_basic_auth(quote_plus(config.client_id), quote_plus(config.client_secret))
        status, answer = await _ask(session, "POST", endpoint, data=grant, headers={"Authorization": basic})
        if 400 <= status < 500:
            grant["client_id"] = config.client_id
            if config.client_secret:
                grant["client_secret"] = config.client_secret
            again = await _ask(session, "POST", endpoint, data=grant)
            # If the first try got as far as the token, its reason is the true one.
            if again[0] == 200 or answer.get("error") != "invalid_grant":
                status, answer = again
    if status != 200:
        why = answer.get("error_description") or answer.get("error") or f"HTTP {status}"
        fix = "log in again" if status < 500 else "try again later"
        raise user.error(f"{_CONFIG}.refresh-token", f"{config.idp_issuer_url} refused it ({why}); {fix}")
    return answer


def _refresh(stale: Entry[User]) -> Login:
    with token_store.locked(stale):
        # Another command may have refreshed it since the file was read.
        user = kubeconfig.find_user(stale.file, stale.name)
        if user is None or user.stanza.auth_provider is None:
            raise stale.error("auth-provider", "it is no longer in the file; run the command again")
        config = user.stanza.auth_provider.config
        if login := _unexpired(user, config):
            return login
        for field in ("refresh-token", "idp-issuer-url", "client-id"):
            if not getattr(config, field.replace("-", "_")):
                raise user.error(
                    f"{_CONFIG}.{field}", "it is missing, and the id-token is absent or has expired; log in again"
                )
        token_store.check_writable(user)
        try:
            answer = asyncio.run(_exchange(user, config))
        except ssl.CertificateError as error:
            raise user.error(
                f"{_CONFIG}.idp-certificate-authority", f"the issuer is not trusted ({error}); name its CA here"
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise user.error(
                f"{_CONFIG}.idp-issuer-url",
                f"no answer from {config.idp_issuer_url} ({_reason(error)}); check it and the network",
            ) from None
        # A new refresh token is saved even when no ID token came with it: the old one is spent.
        tokens = {
            name.replace("_", "-"): str(answer[name]) for name in ("id_token", "refresh_token") if answer.get(name)
        }
        token_store.save(user, tokens)
    if "id-token" not in tokens:
        raise user.error(f"{_CONFIG}.id-token", "the issuer sent no new one; log in again, with the scope openid")
    return _login(user, tokens["id-token"])


async def log_in(user: Entry[User], config: Oidc) -> Login:
    """A refresh has a thread of its own, so that no cancellation comes between spending a token and saving the next."""
    return _unexpired(user, config) or await asyncio.to_thread(_refresh, user)
