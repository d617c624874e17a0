"""The transport that speaks HTTP, to the apiserver and to any other server."""

import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import aiohttp

from kueuebench.kube.transport import Headers, Response

CONNECT_SECONDS = 10


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise TimeoutError from None
    except OSError:
        raise
    except aiohttp.ClientHttpProxyError as refusal:
        # aiohttp's own words would show the proxy's password.
        raise ConnectionError(f"the proxy answered {refusal.status} {refusal.message}") from None
    except aiohttp.ClientError as failure:
        raise ConnectionError(str(failure)) from failure


class _Response:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name)

    async def read(self) -> bytes:
        with _as_os_errors():
            return await self._response.read()

    async def chunks(self) -> AsyncIterator[bytes]:
        with _as_os_errors():
            async for chunk in self._response.content.iter_any():
                yield chunk

    def close(self) -> None:
        self._response.close()


class HttpTransport:
    """Kept-alive connections to one server. It follows no redirect, and keeps no cookie."""

    def __init__(
        self, server: str, tls: Callable[[], ssl.SSLContext], server_name: str | None, proxy: str | None
    ) -> None:
        self._server = server
        self._tls = tls
        self._server_name = server_name
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
        )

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
        with _as_os_errors():
            response = await self._session.request(
                method,
                self._server + path,
                params=params,
                headers=list(headers),
                data=body,
                timeout=aiohttp.ClientTimeout(sock_connect=min(CONNECT_SECONDS, idle_timeout), sock_read=idle_timeout),
                ssl=self._tls(),
                server_hostname=self._server_name,
                allow_redirects=False,
                auto_decompress=all(name != "Accept-Encoding" for name, _ in headers),
            )
        return _Response(response)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()


def transport_to(
    server: str, tls: ssl.SSLContext, server_name: str | None = None, proxy: str | None = None
) -> HttpTransport:
    """For a server other than the apiserver. A request's path is added to `server`, so it may be empty."""
    return HttpTransport(server, lambda: tls, server_name, proxy)
