"""Kept-alive connections for a run's writes, parsed by llhttp. Through aiohttp they took 40% of the operator's CPU."""

import asyncio
import socket
import ssl
import time
from collections.abc import Mapping
from typing import NamedTuple, cast
from urllib.parse import quote, urlencode, urlsplit

import aiohappyeyeballs
import httptools

CONNECT_SECONDS = 10
DNS_SECONDS = 10
NEXT_ADDRESS_SECONDS = 0.25
# A connection ends this long after its last request began, answered or not. The apiserver gives up after 60 s.
LIFE_SECONDS = 65.0


class Reply(NamedTuple):
    status: int
    headers: Mapping[bytes, bytes]
    """By lower-case name."""
    body: bytes


class _Connection(asyncio.Protocol):
    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._runs_to_close = False
        self._deadline = self._loop.time() + pool.life

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_at(self._deadline, self._expire)

    def _expire(self) -> None:
        if self._loop.time() < self._deadline:
            self._timer = self._loop.call_at(self._deadline, self._expire)
        else:
            self.end(TimeoutError())

    async def exchange(self, request: bytes) -> Reply:
        self._reply, self._deadline = self._loop.create_future(), self._loop.time() + self._pool.life
        try:
            if self._transport.is_closing():
                raise ConnectionError("the server closed the connection")
            self._transport.write(request)
            return await self._reply
        except BaseException:
            # Its reply must never be taken for the next request's.
            self._reply.cancel()
            self.end()
            raise

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.end(ConnectionError("the reply is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._runs_to_close = b"content-length" not in self._headers and b"transfer-encoding" not in self._headers

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        reply = Reply(self._parser.get_status_code(), self._headers, b"".join(self._body))
        self._headers, self._body, self._runs_to_close = {}, [], False
        if reply.status < 200:
            return
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)
            if self._parser.should_keep_alive() and not self._transport.is_closing():
                self._pool.idle[self] = None
                return
        self.end()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._runs_to_close and exc is None:
            self.on_message_complete()
        self.end(ConnectionError(str(exc or "the server closed the connection")))

    def end(self, error: OSError | None = None) -> None:
        if error and self._reply and not self._reply.done():
            self._reply.set_exception(error)
        self._pool.idle.pop(self, None)
        self._timer.cancel()
        self._transport.abort()


class Pool:
    """One request at a time on each connection, and as many connections as that takes. Failures are OSErrors."""

    def __init__(self, server: str, tls: ssl.SSLContext, tls_name: str | None, life: float = LIFE_SECONDS) -> None:
        self.life = life
        self.idle: dict[_Connection, None] = {}
        self._server = urlsplit(server)
        self._tls = tls if self._server.scheme == "https" else None
        self._tls_name = (tls_name or self._server.hostname or "").rstrip(".") if self._tls else None
        self._addresses: list[aiohappyeyeballs.AddrInfoType] = []
        self._resolved_until = 0.0

    async def _connect(self) -> _Connection:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(CONNECT_SECONDS):
            if time.monotonic() > self._resolved_until:
                port = self._server.port or (443 if self._tls else 80)
                self._addresses = list(await loop.getaddrinfo(self._server.hostname, port, type=socket.SOCK_STREAM))
                self._resolved_until = time.monotonic() + DNS_SECONDS
            sock = await aiohappyeyeballs.start_connection(self._addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
            _, connection = await loop.create_connection(
                lambda: _Connection(self), sock=sock, ssl=self._tls, server_hostname=self._tls_name
            )
        return connection

    async def request(
        self, method: str, url: str, params: Mapping[str, str] | None, headers: Mapping[str, str], body: bytes
    ) -> Reply:
        target = self._server.path + quote(url, safe="/:") + (f"?{urlencode(params)}" if params else "")
        lines = [f"{method} {target} HTTP/1.1", f"Host: {self._server.netloc}", f"Content-Length: {len(body)}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        if not "".join(lines).isprintable():
            raise ValueError("a request's header holds a control character; check the token")
        connection = self.idle.popitem()[0] if self.idle else await self._connect()
        return await connection.exchange("\r\n".join(lines).encode() + b"\r\n\r\n" + body)

    def close(self) -> None:
        for connection in list(self.idle):
            connection.end()
