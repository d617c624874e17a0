"""The transport that speaks HTTP, to the apiserver and to any other server.

It is our own because every library costs too much CPU for each Workload; `make bench BENCH=clients` compares them.
"""

import asyncio
import base64
import re
import socket
import ssl
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, urlencode, urlsplit

import aiohappyeyeballs

from kueuebench.kube.transport import Headers, Response
from kueuebench.kube.wire import Connection

CONNECT_SECONDS = 10
DNS_SECONDS = 10
NEXT_ADDRESS_SECONDS = 0.25
_PLAIN_PATH = re.compile(r"[-\w./:]*", re.ASCII)


class _Address(NamedTuple):
    """Where a server or a proxy listens."""

    host: str
    port: int
    is_tls: bool
    authority: str
    """The host with its port, if the URL has one, as a Host header holds them."""
    basic_auth: str | None
    """The URL's user and password, as a header's value."""

    @classmethod
    def of(cls, address: str) -> Self:
        try:
            url = urlsplit(address)
            host = (url.hostname or "").encode("idna").decode()
            port = url.port
        except ValueError as error:
            raise ConnectionError(f"the address is not valid: {error}") from None
        if not host or url.scheme not in ("http", "https"):
            raise ConnectionError("the address is not valid: it must start with https:// or http:// and a host")
        is_tls = url.scheme == "https"
        authority = f"[{host}]" if ":" in host else host
        if port:
            authority += f":{port}"
        basic_auth = None
        if url.username:
            secret = f"{unquote(url.username)}:{unquote(url.password or '')}"
            basic_auth = "Basic " + base64.b64encode(secret.encode()).decode()
        return cls(host, port or (443 if is_tls else 80), is_tls, authority, basic_auth)

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _lines(headers: Headers) -> bytes:
    if not all(name.isprintable() and value.isprintable() for name, value in headers):
        raise ValueError("a request's header holds a control character; check the token")
    return "".join(f"{name}: {value}\r\n" for name, value in headers).encode()


class HttpTransport:
    """Kept-alive connections to one server, as many as there are requests at once. It follows no redirect."""

    def __init__(
        self, server: str, tls: Callable[[], ssl.SSLContext], server_name: str | None, proxy: str | None
    ) -> None:
        """`tls` gives the current context. `server_name` is what the certificate must name, if not the host."""
        self._server = _Address.of(server)
        self._proxy = _Address.of(proxy) if proxy else None
        self._server_name = (server_name or self._server.host).rstrip(".")
        url = urlsplit(server)
        self._prefix = quote(url.path, safe="/:%")
        self._query = quote(url.query, safe="=&+%")
        if self._proxy and not self._server.is_tls:
            self._prefix = f"http://{self._server.authority}{self._prefix}"
        self._current_tls = tls
        self._tls = tls()
        self._open: dict[Connection, ssl.SSLContext] = {}
        self._idle: dict[Connection, None] = {}
        self._addresses: list[aiohappyeyeballs.AddrInfoType] = []
        self._resolved_until = 0.0
        self._encoded = lru_cache(maxsize=256)(self._encode)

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
        lines, decodes = self._encoded(tuple(headers))
        length = "" if body is None and method == "GET" else f"Content-Length: {len(body or b'')}\r\n"
        start = f"{method} {self._target(path, params)} HTTP/1.1\r\n{length}"
        connection = self._reuse() or await self._connect(min(CONNECT_SECONDS, idle_timeout))
        request = b"".join((start.encode(), lines, b"\r\n", body or b""))
        return await connection.send(request, idle_timeout, decodes=decodes).begun()

    def _target(self, path: str, params: Mapping[str, str] | None) -> str:
        if not _PLAIN_PATH.fullmatch(path):
            path = quote(path, safe="/:")
        target = self._prefix + path or "/"
        if params or self._query:
            target += "?" + "&".join(filter(None, (self._query, urlencode(params or {}))))
        return target

    def _encode(self, headers: Headers) -> tuple[bytes, bool]:
        """The header lines, and whether the reply is ours to decode."""
        given = {name.lower() for name, _ in headers}
        sent = [("Host", self._server.authority), *headers]
        decodes = "accept-encoding" not in given
        if decodes:
            sent.append(("Accept-Encoding", "gzip"))
        if self._server.basic_auth and "authorization" not in given:
            sent.append(("Authorization", self._server.basic_auth))
        if self._proxy and self._proxy.basic_auth and not self._server.is_tls:
            sent.append(("Proxy-Authorization", self._proxy.basic_auth))
        return _lines(sent), decodes

    def _reuse(self) -> Connection | None:
        """A connection keeps the client certificate that it was opened with, so a new one needs new connections."""
        tls = self._current_tls()
        if tls is not self._tls:
            self._tls = tls
            for connection in list(self._idle):
                connection.close()
        while self._idle:
            connection, _ = self._idle.popitem()
            if connection.is_open:
                return connection
        return None

    def _release(self, connection: Connection) -> None:
        if self._open.get(connection) is self._tls:
            self._idle[connection] = None
        else:
            connection.close()

    def _forget(self, connection: Connection) -> None:
        self._open.pop(connection, None)
        self._idle.pop(connection, None)

    async def _connect(self, timeout: float) -> Connection:
        tls = self._tls
        connection = Connection(self._release, self._forget)
        async with asyncio.timeout(timeout):
            if self._proxy is None:
                await self._dial(connection, self._server, tls, self._server_name)
            elif self._server.is_tls:
                await self._tunnel(connection, self._proxy, tls)
            else:
                await self._dial(connection, self._proxy, tls, self._proxy.host)
        self._open[connection] = tls
        return connection

    async def _dial(self, connection: Connection, address: _Address, tls: ssl.SSLContext, name: str) -> None:
        loop = asyncio.get_running_loop()
        if not self._addresses or loop.time() > self._resolved_until:
            self._addresses = list(await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM))
            self._resolved_until = loop.time() + DNS_SECONDS
        sock = await aiohappyeyeballs.start_connection(self._addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
        if address.is_tls:
            await loop.create_connection(lambda: connection, sock=sock, ssl=tls, server_hostname=name)
        else:
            await loop.create_connection(lambda: connection, sock=sock)

    async def _tunnel(self, connection: Connection, proxy: _Address, tls: ssl.SSLContext) -> None:
        """As in kubectl, an https:// proxy is trusted by the server's CAs."""
        target = self._server.host_and_port
        headers = [("Host", target)]
        if proxy.basic_auth:
            headers.append(("Proxy-Authorization", proxy.basic_auth))
        request = f"CONNECT {target} HTTP/1.1\r\n".encode() + _lines(headers) + b"\r\n"
        outer = Connection(on_idle=lambda _: None, on_close=lambda _: None)
        await self._dial(outer, proxy, tls, proxy.host)
        try:
            answer = await outer.send(request, CONNECT_SECONDS, decodes=False).begun()
            if answer.status != 200:
                raise ConnectionError(f"the proxy answered {answer.status}")
            await outer.tunnel(connection, tls, self._server_name)
        except BaseException:
            outer.close()
            raise

    def close(self) -> None:
        """Closes every connection, also those with a response under way."""
        for connection in list(self._open):
            connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def transport_to(
    server: str, tls: ssl.SSLContext, server_name: str | None = None, proxy: str | None = None
) -> HttpTransport:
    """For a server other than the apiserver. A request's path is added to `server`, so it may be empty."""
    return HttpTransport(server, lambda: tls, server_name, proxy)
