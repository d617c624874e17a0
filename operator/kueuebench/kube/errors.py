"""What a request can end in."""

import orjson


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if no answer came. `retry_after` is the seconds that the server asked for."""

    def __init__(self, status: int, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: str = "") -> "ApiError":
        try:
            message = str(orjson.loads(body)["message"])
        except (orjson.JSONDecodeError, KeyError, TypeError):
            is_page = body.lstrip().startswith(b"<")
            message = f"HTTP {status}" + ("" if is_page else f": {body[:300].decode(errors='replace').strip()}")
        return cls(status, message, int(retry_after) if retry_after.isdecimal() else 0)

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429, 500, 502, 503, 504)
