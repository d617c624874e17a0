"""One HTTP/1.1 connection, parsed by llhttp, and the responses that arrive on it. `http.py` opens and pools them."""

import asyncio
import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Self, cast

import httptools

# A connection that no request uses is closed after this long. The apiserver closes it after 90 s.
KEEP_ALIVE_SECONDS = 60.0
# The socket is not read while this much of a body waits for its reader. Gzip is unpacked in parts of this size too.
BUFFER_BYTES = 1 << 18
_GZIP = 16 + zlib.MAX_WBITS


def _unpack(unpacker: "zlib._Decompress", packed: bytes) -> Iterator[bytes]:
    """In bounded parts, since a few bytes can stand for very many."""
    while True:
        try:
            part = unpacker.decompress(packed, BUFFER_BYTES)
        except zlib.error as error:
            raise ConnectionError("the reply's gzip is damaged") from error
        if not part:
            return
        yield part
        packed = unpacker.unconsumed_tail


class WireResponse:
    """Holds what has arrived of one response until its reader takes it. Its connection feeds it."""

    __slots__ = ("_connection", "_decodes", "_error", "_headers", "_parts", "_waiter", "buffered", "status")

    def __init__(self, connection: "Connection", decodes: bool) -> None:
        self.status = 0
        self.buffered = 0
        self._connection: Connection | None = connection
        """None once the response has ended, since the connection may then carry another."""
        self._decodes = decodes
        self._headers: dict[bytes, bytes] = {}
        self._parts: list[bytes] = []
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None

    def begin(self, status: int, headers: dict[bytes, bytes]) -> None:
        self.status = status
        self._headers = headers
        self._wake()

    def add(self, part: bytes) -> None:
        self._parts.append(part)
        self.buffered += len(part)
        self._wake()

    def end(self, error: OSError | None = None) -> None:
        self._connection = None
        self._error = error
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _wait(self, connection: "Connection") -> None:
        """Until more has come. A reader that is cancelled takes the connection with it."""
        self._waiter = connection.loop.create_future()
        self.buffered = 0
        connection.resume()
        try:
            await self._waiter
        except BaseException:
            self.close()
            raise

    async def begun(self) -> Self:
        """Waits for the status and the headers."""
        if self._connection:
            await self._wait(self._connection)
        if self._error and not self.status:
            raise self._error
        return self

    def header(self, name: str) -> str | None:
        value = self._headers.get(name.lower().encode())
        return None if value is None else value.decode("latin-1")

    def _is_packed(self) -> bool:
        return self._decodes and self._headers.get(b"content-encoding") == b"gzip"

    async def read(self) -> bytes:
        if self._is_packed():
            return b"".join([chunk async for chunk in self._unpacked()])
        while self._connection:
            await self._wait(self._connection)
        if self._error:
            raise self._error
        return b"".join(self._parts)

    def chunks(self) -> AsyncIterator[bytes]:
        return self._unpacked() if self._is_packed() else self._as_sent()

    async def _as_sent(self) -> AsyncIterator[bytes]:
        while True:
            if self._parts:
                chunk = b"".join(self._parts)
                self._parts.clear()
                self.buffered = 0
                yield chunk
            elif self._connection:
                await self._wait(self._connection)
            elif self._error:
                raise self._error
            else:
                return

    async def _unpacked(self) -> AsyncIterator[bytes]:
        unpacker = zlib.decompressobj(_GZIP)
        try:
            async for packed in self._as_sent():
                for part in _unpack(unpacker, packed):
                    yield part
        except OSError:
            self.close()
            raise
        if not unpacker.eof:
            raise ConnectionError("the reply's gzip is cut short")

    def close(self) -> None:
        if self._connection:
            self._connection.close()


class Connection(asyncio.Protocol):
    """Carries one request at a time. Whatever goes wrong closes it, so a reply is never taken for another's."""

    def __init__(self, on_idle: Callable[["Connection"], None], on_close: Callable[["Connection"], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self._on_idle = on_idle
        self._on_close = on_close
        self._parser = httptools.HttpResponseParser(self)
        self._response: WireResponse | None = None
        self._headers: dict[bytes, bytes] = {}
        self._runs_to_close = False
        self._is_paused = False
        self._silence = KEEP_ALIVE_SECONDS
        self._deadline = 0.0
        self._timer_at = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._deadline = self.loop.time() + self._silence
        self._set_timer()

    @property
    def is_open(self) -> bool:
        return not self._socket.is_closing()

    def send(self, request: bytes, idle_timeout: float, *, decodes: bool) -> WireResponse:
        response = self._response = WireResponse(self, decodes)
        self._allow_silence(idle_timeout)
        if self.is_open:
            self._socket.write(request)
        else:
            self.connection_lost(None)
        return response

    async def tunnel(self, inner: "Connection", tls: ssl.SSLContext, server_name: str) -> None:
        """After a proxy has granted a CONNECT, gives the socket to `inner`, which speaks TLS through it."""
        self._retire()
        try:
            secured = await self.loop.start_tls(self._socket, inner, tls, server_hostname=server_name)
        except TypeError as bug:  # of asyncio up to 3.11.7, when a handshake inside another TLS connection fails
            raise bug.__context__ or bug from None
        if secured is None:
            raise ConnectionError("the proxy closed the tunnel")
        inner.connection_made(secured)

    def close(self, error: OSError | None = None) -> None:
        if self._response:
            self._response.end(error or ConnectionError("the connection was closed"))
            self._response = None
        self._retire()
        self._socket.abort()
        self._on_close(self)

    def _retire(self) -> None:
        """The timer and the parser refer back to us, which would keep the TLS buffers until a full collection."""
        self._timer.cancel()
        self._parser = httptools.HttpResponseParser(None)

    # One timer serves all requests: when it fires before the deadline, it is set again.

    def _allow_silence(self, seconds: float) -> None:
        self._silence = seconds
        self._deadline = self.loop.time() + seconds
        if self._deadline < self._timer_at:
            self._timer.cancel()
            self._set_timer()

    def _set_timer(self) -> None:
        self._timer_at = self._deadline
        self._timer = self.loop.call_at(self._deadline, self._on_timer)

    def _on_timer(self) -> None:
        if self._is_paused:  # the silence is ours
            self._deadline = self.loop.time() + self._silence
        if self._deadline > self._timer_at:
            self._set_timer()
        else:
            self.close(TimeoutError())

    def resume(self) -> None:
        """The reader wants more."""
        if self._is_paused:
            self._is_paused = False
            self._allow_silence(self._silence)
            self._socket.resume_reading()

    # What the event loop calls.

    def data_received(self, data: bytes) -> None:
        self._deadline = self.loop.time() + self._silence
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("the reply is not HTTP"))
        if self._response is None:
            return
        if self._response.buffered > BUFFER_BYTES and not self._is_paused:
            self._is_paused = True
            self._socket.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._timer_at:  # its handshake failed
            return
        if self._response and self._runs_to_close and exc is None:
            self._response.end()
            self._response = None
        self.close(ConnectionError(str(exc or "") or "the server closed the connection"))

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self._response is None:  # such as a 408 before a server hangs up
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        headers = self._headers
        self._headers = {}
        status = self._parser.get_status_code()
        if self._response and status >= 200:
            self._runs_to_close = b"content-length" not in headers and b"transfer-encoding" not in headers
            self._response.begin(status, headers)

    def on_body(self, body: bytes) -> None:
        if self._response:
            self._response.add(body)

    def on_message_complete(self) -> None:
        self._headers.clear()  # of trailers
        if self._response is None or not self._response.status:  # a 1xx comes before the real answer
            return
        self._response.end()
        self._response = None
        self._runs_to_close = False
        if self._parser.should_keep_alive():
            self.resume()
            self._allow_silence(KEEP_ALIVE_SECONDS)
            self._on_idle(self)
        else:
            self.close()
