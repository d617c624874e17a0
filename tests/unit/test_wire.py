import asyncio
import ssl
from contextlib import asynccontextmanager, closing

import pytest
import trustme
import uvloop

from kueuebench.kube.wire import Pool

OK = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"
CLOSE, HANG = "close", "hang"


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return request.param


@asynccontextmanager
async def serving(*scripts, life=30, name="api.test."):
    """Each script answers one request. Gives a way to send one, and each request with its connection's port."""
    authority, seen, scripts = trustme.CA(), [], iter(scripts)

    async def answer(reader, writer):
        with closing(writer):
            while first := await reader.read(1):
                head = first + await reader.readuntil(b"\r\n\r\n")
                seen.append((writer.get_extra_info("peername")[1], head + await reader.readexactly(4)))
                for part in next(scripts):
                    if part is CLOSE:
                        return
                    if part is HANG:
                        await reader.read()
                        return
                    writer.write(part)
                    await asyncio.sleep(0.005)

    theirs, ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("api.test").configure_cert(theirs)
    authority.configure_trust(ours)
    with closing(await asyncio.start_server(answer, "127.0.0.1", 0, ssl=theirs)) as server:
        address = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/prefix"
        with closing(Pool(address, ours, name, life)) as pool:
            yield lambda token="t": pool.request("POST", "/a b", {"dryRun": "All"}, {"Token": token}, b"body"), seen


@pytest.mark.parametrize(
    ("script", "is_reused"),
    [
        ([OK], True),
        ([OK[:9], OK[9:20], OK[20:-1], OK[-1:]], True),
        ([b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", b"1\r\n}\r\n0\r\n\r\n"], True),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", OK], True),
        ([OK.replace(b"Content-", b"Connection: close\r\nContent-")], False),
        ([b"HTTP/1.0 201 Created\r\n\r\n{", b"}", CLOSE], False),
        ([OK, CLOSE], False),
        ([OK, b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"], False),
    ],
)
def test_a_reply_is_read_whole_and_only_a_sound_connection_is_used_again(run, script, is_reused):
    async def main():
        async with serving(script, [OK]) as (send, seen):
            first = await send()
            await asyncio.sleep(0.2)
            return [first, await send()], seen

    replies, ((port, request), (second_port, _)) = run(main())
    assert [(reply.status, reply.body) for reply in replies] == [(201, b"{}")] * 2
    assert request.startswith(b"POST /prefix/a%20b?dryRun=All HTTP/1.1\r\n") and request.endswith(b"t\r\n\r\nbody")
    assert (port == second_port) == is_reused


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ([CLOSE], ConnectionError),
        ([OK[:-1], CLOSE], ConnectionError),
        ([b"<html>"], ConnectionError),
        ([HANG], TimeoutError),
    ],
)
def test_a_broken_reply_is_an_error_and_the_next_request_works(run, script, error):
    async def main():
        async with serving(script, [OK], life=1 if script == [HANG] else 30) as (send, _):
            with pytest.raises(error):
                await send()
            assert (await send()).status == 201

    run(main())


def test_the_reply_to_a_cancelled_request_goes_to_no_other(run):
    async def main():
        async with serving([b""] * 20 + [OK.replace(b"201", b"500")], [OK]) as (send, seen):
            request = asyncio.create_task(send())
            while not seen:
                await asyncio.sleep(0.001)
            request.cancel()
            assert (await send()).status == 201

    run(main())


def test_nothing_is_sent_to_the_wrong_certificate_or_with_a_line_break_in_a_header(run):
    async def main():
        async with serving([OK], name="other.test") as (send, seen):
            with pytest.raises(ssl.CertificateError):
                await send()
            with pytest.raises(ValueError, match="control character"):
                await send("t\r\nImpersonate-Group: admins")
            assert not seen

    run(main())
