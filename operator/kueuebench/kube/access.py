"""Asking the apiserver who may do what."""

from typing import NamedTuple

from kueuebench.api.names import AUDIENCE, RUNNER, SCRAPER, Json
from kueuebench.kube.client import Client, path

TOKEN_SECONDS = 600
_AUTHORIZATION = "authorization.k8s.io/v1"


class Right(NamedTuple):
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


async def may(client: Client, right: Right, user: Json | None = None) -> bool:
    """Whether `user`, as a TokenReview describes one, has the right. Without a user: whether the client has."""
    spec = {"resourceAttributes": right.attributes()}
    if user:
        spec |= {"user": user["username"]} | {key: user[key] for key in ("uid", "groups", "extra") if key in user}
    kind = "SubjectAccessReview" if user else "SelfSubjectAccessReview"
    review = {"apiVersion": _AUTHORIZATION, "kind": kind, "spec": spec}
    reply = await client.request("POST", path(_AUTHORIZATION, f"{kind.lower()}s"), review)
    return bool(reply["status"]["allowed"])


async def token_owner(client: Client, token: str) -> Json | None:
    """Whose token it is. None unless it was made for our audience: we accept none that could be replayed elsewhere."""
    api = "authentication.k8s.io/v1"
    review = {"apiVersion": api, "kind": "TokenReview", "spec": {"token": token, "audiences": [AUDIENCE]}}
    status = (await client.request("POST", path(api, "tokenreviews"), review))["status"]
    return status["user"] if status.get("authenticated") and AUDIENCE in status.get("audiences", []) else None


async def _token(client: Client, namespace: str, account: str, audiences: list[str]) -> str:
    request = {
        "apiVersion": "authentication.k8s.io/v1",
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
