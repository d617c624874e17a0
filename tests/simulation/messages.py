"""Requests and replies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import orjson

_RESOURCE = re.compile(
    r"/(?:api/(?P<core>v1)|apis/(?P<grouped>[^/]+/[^/]+))(?:/namespaces/(?P<namespace>[^/]+)(?=/))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>[^/]+))?"
)
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass(slots=True)
class Request:
    """One request, with its path taken apart."""

    at: float
    """The loop's time when it was sent."""
    user: str | None
    """Who is impersonated."""
    method: str
    path: str
    params: Mapping[str, str]
    headers: dict[str, str]
    """By names in lower case."""
    body: bytes | None
    api_version: str | None = None
    plural: str | None = None
    namespace: str | None = None
    name: str | None = None
    subresource: str | None = None

    @classmethod
    def parse(cls, at, method, path, params, headers, body):
        named = {name.lower(): value for name, value in headers}
        request = cls(at, named.get("impersonate-user"), method, path, dict(params or {}), named, body)
        match = _RESOURCE.fullmatch(path)
        if match:
            request.api_version = match["core"] or match["grouped"]
            request.plural = match["plural"]
            request.namespace = match["namespace"]
            request.name = match["name"]
            request.subresource = match["subresource"]
        return request

    @property
    def verb(self):
        """As in RBAC."""
        if self.method == "GET" and self.plural and not self.name:
            return "watch" if self.params.get("watch") in ("true", "1") else "list"
        return _VERBS[self.method]

    @property
    def resource(self):
        """As in RBAC: `jobs`, or `workloads/status`."""
        return f"{self.plural}/{self.subresource}" if self.subresource else self.plural

    @property
    def dry_run(self):
        return "dryRun" in self.params

    def json(self):
        return orjson.loads(self.body or b"{}")

    def matches(self, **wanted):
        """Whether its attributes have these values, as in `matches(verb="create", resource="jobs")`."""
        return all(getattr(self, name) == value for name, value in wanted.items())


class Reply:
    """A `Response` whose body is all there."""

    def __init__(self, status, body, retry_after=None):
        self.status = status
        self._body = body.encode() if isinstance(body, str) else orjson.dumps(body)
        self._headers = {} if retry_after is None else {"retry-after": str(retry_after)}

    def header(self, name):
        return self._headers.get(name.lower())

    async def read(self):
        return self._body

    async def chunks(self):
        yield self._body

    def close(self):
        pass


class StatusError(Exception):
    """A refusal, which the apiserver sends as a Status."""

    def __init__(self, code, reason, message, name=None, plural=None):
        super().__init__(message)
        self.code = code
        self.status = {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}
        if name:
            self.status["details"] = {"name": name, "kind": plural}

    def reply(self, retry_after=None):
        return Reply(self.code, self.status, retry_after)
