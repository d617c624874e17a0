"""The few blocking requests that setting up takes. http.client never consults proxy variables."""

import http.client
import json
import ssl
from contextlib import closing, suppress
from urllib.parse import urlsplit

from kueuebench.api.names import Json
from kueuebench.sandbox import credentials
from kueuebench.sandbox.folder import Folder, State
from kueuebench.setups.kinds import KINDS


class RequestError(Exception):
    def __init__(self, message: str, status: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail
        """The server's own words."""


def collection(item: Json) -> str:
    """Where an object is created. Kinds that no set-up holds have a regular plural."""
    version, kind = item["apiVersion"], item["kind"]
    plural = KINDS[kind].plural if kind in KINDS else f"{kind.lower()}s"
    namespace = item["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


class Client:
    def __init__(self, folder: Folder, state: State) -> None:
        self._server = state.url("apiserver")
        self._token = credentials.token(folder, "admin")
        self._tls = ssl.create_default_context(cafile=folder.pki / "ca.crt")
        # Only etcd asks for it.
        self._tls.load_cert_chain(folder.pki / "tls.crt", folder.pki / "tls.key")

    def probe(self, url: str) -> None:
        """Raises RequestError unless a health endpoint, which needs no token, says yes."""
        self._send("GET", url, None, {}, timeout=3)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        payload = None if body is None else json.dumps(body).encode()
        answer: Json = json.loads(self._send(method, self._server + path, payload, headers, timeout=60))
        return answer

    def items(self, path: str) -> list[Json]:
        return list(self.call("GET", path)["items"])

    def create(self, item: Json, *, strict: bool = False) -> bool:
        """Leaves an object of that name as it is, and then returns False."""
        try:
            self.call("POST", collection(item) + "?fieldValidation=Strict" * strict, item)
        except RequestError as error:
            if error.status == http.client.CONFLICT:
                return False
            raise
        return True

    def delete(self, path: str) -> bool:
        """False if there is no such object. One with a finalizer stays for a while."""
        try:
            self.call("DELETE", path)
        except RequestError as error:
            if error.status == http.client.NOT_FOUND:
                return False
            raise
        return True

    def apply(self, item: Json) -> None:
        if not self.create(item):
            self.call("PATCH", f"{collection(item)}/{item['metadata']['name']}", item)

    def _send(self, method: str, url: str, body: bytes | None, headers: dict[str, str], timeout: float) -> bytes:
        parts = urlsplit(url)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=self._tls)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=timeout)
        )
        try:
            with closing(connection):
                connection.request(method, parts.path + (f"?{parts.query}" if parts.query else ""), body, headers)
                response = connection.getresponse()
                answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise RequestError(f"{method} {url}: {error}") from error
        if response.status >= 300:
            detail = answer.decode(errors="replace")
            with suppress(ValueError, LookupError, TypeError):
                detail = json.loads(detail)["message"]
            raise RequestError(f"{method} {url}: {response.status} {detail[:600]}", response.status, detail[:600])
        return answer
