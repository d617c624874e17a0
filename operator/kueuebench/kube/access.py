"""Asking the apiserver who may do what."""

from typing import NamedTuple

from kueuebench.api.names import AUDIENCE, RUNNER, SCRAPER, Json
from kueuebench.kube.client import Client, path

TOKEN_SECONDS = 600
_AUTHENTICATION = "authentication.k8s.io/v1"
_AUTHORIZATION = "authorization.k8s.io/v1"


class Right(NamedTuple):
    """A verb on a resource, as RBAC grants it."""

    verb: str
    group: str
    resource: str
    """With its subresource after a slash."""
    namespace: str | None = None
    name: str | None = None

    def attributes(self) -> Json:
        resource, _, subresource = self.resource.partition("/")
        return self._asdict() | {"resource": resource, "subresource": subresource}

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" ({self.group})" if self.group else "")


async def _is_allowed(client: Client, spec: Json, user: Json | None) -> bool:
    kind = "SelfSubjectAccessReview"
    if user:
        kind = "SubjectAccessReview"
        spec = spec | {"user": user["username"]} | {key: user[key] for key in ("uid", "groups", "extra") if key in user}
    review = {"apiVersion": _AUTHORIZATION, "kind": kind, "spec": spec}
    reply = await client.request("POST", path(_AUTHORIZATION, f"{kind.lower()}s"), review)
    return bool(reply["status"]["allowed"])


async def may(client: Client, right: Right, user: Json | None = None) -> bool:
    """Whether `user`, as a TokenReview describes one, has the right. Without a user: whether the client has."""
    return await _is_allowed(client, {"resourceAttributes": right.attributes()}, user)


async def may_get_url(client: Client, url: str, user: Json) -> bool:
    """The same for a URL that is no resource, such as /metrics."""
    return await _is_allowed(client, {"nonResourceAttributes": {"path": url, "verb": "get"}}, user)


async def token_owner(client: Client, token: str, *, audience: str | None = AUDIENCE) -> Json | None:
    """Whose token it is, if it was made for that audience. None is the apiserver's own.

    By default only ours is accepted, so that no caller need send a token that could be replayed elsewhere.
    """
    if not token or not token.isascii():
        return None
    spec: Json = {"token": token}
    if audience:
        spec["audiences"] = [audience]
    review = {"apiVersion": _AUTHENTICATION, "kind": "TokenReview", "spec": spec}
    status = (await client.request("POST", path(_AUTHENTICATION, "tokenreviews"), review))["status"]
    if not status.get("authenticated") or (audience and audience not in status.get("audiences", [])):
        return None
    user: Json = status["user"]
    return user


async def _token(client: Client, namespace: str, account: str, audiences: list[str]) -> str:
    request = {
        "apiVersion": _AUTHENTICATION,
        "kind": "TokenRequest",
        "spec": {"audiences": audiences, "expirationSeconds": TOKEN_SECONDS},
    }
    reply = await client.request("POST", path("v1", "serviceaccounts", namespace, account) + "/token", request)
    return str(reply["status"]["token"])


async def runner_token(client: Client, namespace: str) -> str:
    """A token of the namespace's runner that only the operator's server accepts."""
    return await _token(client, namespace, RUNNER, [AUDIENCE])


async def scraper_token(client: Client, namespace: str) -> str:
    """A token that may read metrics and nothing else. Kueue takes only the apiserver's own audience."""
    return await _token(client, namespace, SCRAPER, [])
