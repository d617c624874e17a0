"""What a request can end in."""

import orjson


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def from_reply(cls, status: int, body: bytes) -> "ApiError":
        try:
            return cls(status, str(orjson.loads(body)["message"]))
        except (orjson.JSONDecodeError, KeyError, TypeError):
            is_page = body.lstrip().startswith(b"<")
            return cls(
                status, f"HTTP {status}" + ("" if is_page else f": {body[:300].decode(errors='replace').strip()}")
            )

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429, 500, 502, 503, 504)
