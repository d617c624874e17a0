"""What a request can end in."""

import aiohttp
import orjson


def reason(failure: BaseException) -> str:
    """Why no answer came. aiohttp's own words for a proxy's refusal would show the proxy's password."""
    if isinstance(failure, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {failure.status} {failure.message}"
    return str(failure) or "timed out"


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if no answer came. `retry_after` is the seconds that the server asked for."""

    def __init__(self, status: int, message: str, retry_after: int = 0, *, names_an_object: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.names_an_object = names_an_object
        """A 404 that does is about that object. One that does not says that the whole path is not served."""

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: str = "") -> "ApiError":
        try:
            reply = orjson.loads(body)
            message, names_an_object = str(reply["message"]), "name" in (reply.get("details") or {})
        except (orjson.JSONDecodeError, KeyError, TypeError):
            is_page, names_an_object = body.lstrip().startswith(b"<"), False
            message = f"HTTP {status}" + ("" if is_page else f": {body[:300].decode(errors='replace').strip()}")
        return cls(status, message, int(retry_after) if retry_after.isdecimal() else 0, names_an_object=names_an_object)

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429, 500, 502, 503, 504)
