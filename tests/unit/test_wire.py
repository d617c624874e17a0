"""Our HTTP transport against scripted bytes on loopback, under both event loops."""

import asyncio
import gc
import gzip
import ssl
import weakref
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field

import pytest
import trustme
import uvloop

from kueuebench.kube import wire
from kueuebench.kube.http import HttpTransport, transport_to

CA = trustme.CA()
CERTIFICATE = CA.issue_cert("api.test")
PROXY_CERTIFICATE = CA.issue_cert("127.0.0.1")
OK = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"
CHUNKED = b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
CLOSE = "close"
HANG = "hang"


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return lambda main: request.param(asyncio.wait_for(main, 60))


def trust():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    CA.configure_trust(context)
    return context


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def reply(body, headers=b""):
    return b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (headers, len(body), body)


def packed(body):
    return reply(body, b"Content-Encoding: gzip\r\n")


@asynccontextmanager
async def listening(handle, certificate):
    """Gives the server's address."""
    context = None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)

    async def serve(reader, writer):
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await handle(reader, writer)

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)) as server:
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@dataclass
class Scripted:
    """Each script answers one request. Its parts are bytes to write, an Event to wait for, CLOSE or HANG."""

    scripts: list
    requests: list = field(default_factory=list)
    ports: list = field(default_factory=list)
    asked: asyncio.Event = field(default_factory=asyncio.Event)
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the client has closed a connection."""

    async def handle(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                self.requests.append(head + await reader.readexactly(4 if head.startswith(b"POST") else 0))
                self.ports.append(writer.get_extra_info("peername")[1])
                self.asked.set()
                for part in self.scripts.pop(0):
                    if part is CLOSE:
                        return
                    if part is HANG:
                        await reader.readexactly(1)
                    elif isinstance(part, asyncio.Event):
                        await part.wait()
                    else:
                        writer.write(part)
                        await writer.drain()
                        await asyncio.sleep(0)
        except (OSError, asyncio.IncompleteReadError):
            self.hung_up.set()


@asynccontextmanager
async def serving(*scripts, name="api.test.", proxy=None, suffix="/prefix"):
    server = Scripted(list(scripts))
    async with (
        listening(server.handle, CERTIFICATE) as url,
        transport_to(url + suffix, trust(), name, proxy) as transport,
    ):
        yield transport, server


async def post(transport, headers=(("Token", "t"),), idle_timeout=30):
    return await transport.send("POST", "/a b", {"dryRun": "All"}, headers, b"body", idle_timeout=idle_timeout)


async def fetch(transport, **options):
    response = await post(transport, **options)
    return response.status, await response.read()


@pytest.mark.parametrize(
    ("script", "is_reused"),
    [
        ([OK], True),
        ([OK[:9], OK[9:20], OK[20:-1], OK[-1:]], True),
        ([CHUNKED + chunk(b"{"), chunk(b"}") + LAST_CHUNK], True),
        ([CHUNKED + chunk(b"{}") + b"0\r\nContent-Encoding: gzip\r\n\r\n"], True),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", OK], True),
        ([OK.replace(b"Content-", b"Connection: close\r\nContent-")], False),
        ([b"HTTP/1.0 201 Created\r\n\r\n{", b"}", CLOSE], False),
        ([OK + b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"], False),
        ([OK + b"HTTP/1.1 4"], False),
    ],
)
def test_a_reply_is_read_whole_and_only_a_sound_connection_is_used_again(run, script, is_reused):
    async def main():
        async with serving(script, [OK]) as (transport, server):
            assert [await fetch(transport), await fetch(transport)] == [(201, b"{}")] * 2
            assert server.requests[0].startswith(b"POST /prefix/a%20b?dryRun=All HTTP/1.1\r\n")
            assert b"\r\nToken: t\r\n" in server.requests[0] and server.requests[0].endswith(b"\r\n\r\nbody")
            assert (server.ports[0] == server.ports[1]) == is_reused

    run(main())


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ([CLOSE], ConnectionError),
        ([OK[:-1], CLOSE], ConnectionError),
        ([CHUNKED + chunk(b"{}"), CLOSE], ConnectionError),
        ([b"<html>"], ConnectionError),
        ([packed(b"not gzip")], ConnectionError),
        ([packed(gzip.compress(b"{}")[:-4])], ConnectionError),
        ([HANG], TimeoutError),
        ([CHUNKED + chunk(b"{"), HANG], TimeoutError),
    ],
)
def test_a_broken_reply_is_an_error_and_the_next_request_works(run, script, error):
    async def main():
        async with serving([OK], script, [OK]) as (transport, _):
            await fetch(transport)
            with pytest.raises(error):
                await fetch(transport, idle_timeout=0.05 if HANG in script else 30)
            assert await fetch(transport) == (201, b"{}")

    run(main())


def test_the_reply_to_a_cancelled_request_goes_to_no_other(run):
    async def main():
        cancelled = asyncio.Event()
        async with serving([cancelled, OK.replace(b"201", b"500")], [OK]) as (transport, server):
            request = asyncio.create_task(fetch(transport))
            await server.asked.wait()
            request.cancel()
            await asyncio.wait([request])
            cancelled.set()
            await server.hung_up.wait()
            assert await fetch(transport) == (201, b"{}")

    run(main())


def test_nothing_is_sent_to_the_wrong_certificate_or_with_a_line_break_in_a_header(run):
    async def main():
        async with serving([OK], name="other.test") as (transport, server):
            with pytest.raises(ssl.CertificateError):
                await post(transport)
            with pytest.raises(ValueError, match="control character"):
                await post(transport, [("Token", "t\r\nImpersonate-Group: admins")])
            assert not server.requests

    run(main())


def test_a_stream_gives_each_part_as_it_arrives_and_all_that_came_before_a_break(run):
    async def main():
        first_read = asyncio.Event()
        async with serving([CHUNKED + chunk(b"one"), first_read, chunk(b"two"), CLOSE]) as (transport, _):
            parts = []
            with pytest.raises(ConnectionError):
                async for part in (await post(transport)).chunks():
                    parts.append(part)
                    first_read.set()
            assert parts == [b"one", b"two"]

    run(main())


def test_closing_a_response_ends_its_stream_but_not_the_next_request_on_its_connection(run):
    async def main():
        closed = asyncio.Event()
        async with serving([OK], [CHUNKED, closed, chunk(b"more"), HANG]) as (transport, server):
            first = await post(transport)
            await first.read()
            second = await post(transport)
            first.close()
            closed.set()
            assert await anext(second.chunks()) == b"more" and server.ports[0] == server.ports[1]
            second.close()
            await server.hung_up.wait()

    run(main())


def test_gzip_is_unpacked_in_bounded_parts_unless_the_caller_asked_for_an_encoding(run):
    body = bytes(10 * wire.BUFFER_BYTES + 1)
    small = gzip.compress(body)

    async def main():
        async with serving(*[[packed(small)]] * 3) as (transport, server):
            assert await fetch(transport) == (200, body)
            parts = [part async for part in (await post(transport)).chunks()]
            assert b"".join(parts) == body and max(map(len, parts)) <= wire.BUFFER_BYTES
            assert await fetch(transport, headers=[("Accept-Encoding", "gzip")]) == (200, small)
            assert [request.count(b"Accept-Encoding: gzip") for request in server.requests] == [1, 1, 1]

    run(main())


@pytest.mark.parametrize("ending", [[LAST_CHUNK], [LAST_CHUNK, CLOSE]])
def test_a_slow_reader_holds_a_download_back_and_gets_all_of_it(run, ending):
    part, count = bytes(1 << 20), 16

    async def main():
        async with serving([CHUNKED, *[chunk(part)] * count, *ending]) as (transport, _):
            sizes = []
            async for arrived in (await post(transport)).chunks():
                sizes.append(len(arrived))
                # Enough turns of the loop for the server to write everything, if nothing held it back.
                for _ in range(10 * count):
                    await asyncio.sleep(0)
            assert sum(sizes) == count * len(part) and max(sizes) < 2 * len(part)

    run(main())


def test_a_new_certificate_gets_new_connections_and_lets_a_request_finish(run):
    async def main():
        rotated = asyncio.Event()
        server, contexts = Scripted([[CHUNKED, rotated, LAST_CHUNK], [OK], [OK], [OK]]), [trust()]
        async with (
            listening(server.handle, CERTIFICATE) as url,
            HttpTransport(url, lambda: contexts[-1], "api.test", None) as transport,
        ):
            under_way = await post(transport)
            await fetch(transport)
            contexts.append(trust())
            await fetch(transport)
            rotated.set()
            assert await under_way.read() == b""
            await fetch(transport)
        assert len(set(server.ports[:3])) == 3 and server.ports[3] == server.ports[2]

    run(main())


def test_an_idle_connection_is_closed(run, monkeypatch):
    async def main():
        async with serving([OK], [OK]) as (transport, server):
            with monkeypatch.context() as patch:
                patch.setattr(wire, "KEEP_ALIVE_SECONDS", 0.05)
                await fetch(transport)
            await server.hung_up.wait()
            assert await fetch(transport) == (201, b"{}") and server.ports[0] != server.ports[1]

    run(main())


def test_a_closed_connection_is_freed_without_the_garbage_collector(run, request):
    """Each scrape opens one, and the operator collects rarely, so they would add up over a long run."""

    async def main():
        async with serving([OK]) as (transport, server):
            await fetch(transport)
            (connection,) = map(weakref.ref, transport._open)
            transport.close()
            await server.hung_up.wait()
            assert connection() is None

    gc.disable()
    request.addfinalizer(gc.enable)
    run(main())


def test_a_whole_url_is_asked_for_as_it_is(run):
    async def main():
        async with serving([OK], suffix="/debug/a%20b?seconds=10") as (transport, server):
            await transport.send("GET", "", None, (), None, idle_timeout=30)
            assert server.requests[0].startswith(b"GET /debug/a%20b?seconds=10 HTTP/1.1\r\nHost: 127.0.0.1:")

    run(main())


@pytest.mark.parametrize("url", ["kueue.test/metrics", "ftp://kueue.test", "https://kueue.test:port", "https://[::1"])
def test_an_address_that_is_none_is_a_connection_error(url):
    with pytest.raises(ConnectionError, match="the address is not valid"):
        transport_to(url, trust())


@pytest.mark.parametrize("certificate", [None, PROXY_CERTIFICATE], ids=["http", "https"])
def test_a_proxy_gets_its_login_and_a_tunnel_that_is_used_again(run, certificate):
    connects = []

    async def copy(reader, writer):
        with closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def tunnel(reader, writer):
        connects.append(await reader.readuntil(b"\r\n\r\n"))
        port = int(connects[-1].split()[1].rpartition(b":")[2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def main():
        large = bytes(8 * wire.BUFFER_BYTES)
        async with listening(tunnel, certificate) as proxy:
            login = proxy.replace("://", "://ada:p%40ss@")
            async with serving([OK], [reply(large)], proxy=login) as (transport, server):
                assert [await fetch(transport), await fetch(transport)] == [(201, b"{}"), (200, large)]
            async with serving([OK], proxy=login, name="other.test") as (transport, _):
                with pytest.raises(ssl.CertificateError):
                    await fetch(transport)
        assert len(connects) == 2 and b"\r\nProxy-Authorization: Basic YWRhOnBAc3M=\r\n" in connects[0]
        assert b"Token" not in connects[0] and b"Proxy-Authorization" not in server.requests[0]

    run(main())


def test_plain_http_is_asked_of_the_proxy_by_its_whole_url(run):
    async def main():
        proxy = Scripted([[OK]])
        async with listening(proxy.handle, None) as url:
            login = url.replace("://", "://ada:p%40ss@")
            async with transport_to("http://api.invalid:8001", trust(), proxy=login) as transport:
                assert await fetch(transport) == (201, b"{}")
        assert proxy.requests[0].startswith(b"POST http://api.invalid:8001/a%20b?dryRun=All HTTP/1.1\r\n")
        assert b"\r\nProxy-Authorization: Basic YWRhOnBAc3M=\r\n" in proxy.requests[0]

    run(main())
