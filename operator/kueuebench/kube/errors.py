"""What a request can end in."""

from typing import Self

import orjson


def reason(failure: BaseException) -> str:
    """Why no answer came. A TimeoutError has no words of its own."""
    return str(failure) or "timed out"


class ApiError(Exception):
    """A request that failed. Callers decide by its attributes; its text is for people."""

    def __init__(
        self,
        status: int,
        message: str,
        retry_after: int = 0,
        *,
        reason: str = "",
        kind: str = "",
        names_an_object: bool = False,
        timed_out: bool = False,
        text: str = "",
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, 0 if no answer came, or 495 if the server's certificate is not trusted."""
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""
        self.reason = reason
        """That of the apiserver's Status object, such as AlreadyExists or Conflict. Empty if it sent none."""
        self.kind = kind
        """The resource that the Status object is about, such as `namespaces` for a POST into one that is missing."""
        self.names_an_object = names_an_object
        """A 404 that does is about that object. One that does not says that the whole path is not served."""
        self.timed_out = timed_out
        """We gave up waiting for an answer."""
        self.text = text
        """The start of a reply that is plain text, and no Status object."""

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: str = "") -> Self:
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        try:
            reply = orjson.loads(body)
            message = str(reply["message"])
            details = dict(reply.get("details") or {})
        except (ValueError, KeyError, TypeError):
            if body.lstrip().startswith(b"<"):
                return cls(status, f"HTTP {status}", seconds)
            text = body[:300].decode(errors="replace").strip()
            return cls(status, f"HTTP {status}: {text}", seconds, text=text)
        return cls(
            status,
            message,
            seconds,
            reason=str(reply.get("reason", "")),
            kind=str(details.get("kind", "")),
            names_an_object="name" in details,
        )

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429, 500, 502, 503, 504)
