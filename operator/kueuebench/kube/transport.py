"""How a request reaches the apiserver. The client adds identity and retries, and a test puts a simulation here."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Protocol

Headers = Sequence[tuple[str, str]]


class Response(Protocol):
    """An answer whose status and headers have arrived. Whoever gets one reads it to its end, or closes it."""

    @property
    def status(self) -> int: ...

    def header(self, name: str) -> str | None: ...

    async def read(self) -> bytes:
        """The whole body."""

    def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives."""

    def close(self) -> None: ...


class Transport(Protocol):
    async def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: Headers,
        body: bytes | None,
        *,
        idle_timeout: float,
    ) -> Response:
        """Sends once. Silence for `idle_timeout` seconds raises TimeoutError, and any other failure an OSError.

        A caller that sets Accept-Encoding gets the body as the server encoded it. For others it is decoded.
        """
