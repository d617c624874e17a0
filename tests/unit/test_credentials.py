"""Credentials over time, at a terminal, in a pod and in kopf. tests/e2e/test_like_kubectl.py covers each field."""

import asyncio
import json
import os
import pty
import select
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import aiohttp
import kopf
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kueuebench.api.errors import UserError
from kueuebench.controller import framework
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.kube import credentials, in_cluster, tls
from kueuebench.kube.client import connect
from kueuebench.kube.errors import ApiError
from tests.loopback import (
    CA,
    Server,
    encoded,
    exec_credential,
    get_version,
    kubeconfig,
    shell_plugin,
    tls_server,
    write,
)

RUNNER = "system:serviceaccount:team-a:benchmark-runner"


@pytest.fixture
def clock(monkeypatch):
    """The time that credentials age by."""
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(credentials, "time", clock)
    return clock


def tokens(server):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in server.requests]


def counting_plugin(folder, **status):
    """Its tokens are 1, 2, 3 and so on."""
    reply = exec_credential(token="N", **status)
    return shell_plugin(f"echo >> {folder}/calls; echo '{reply}' | sed s/N/$(grep -c '' {folder}/calls)/")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no kubeconfig at"),
        ("", "has no contexts"),
        ("just words", "is not a kubeconfig"),
        ("users:\n\t- token: hush", "line 2: "),
        ("contexts: {name: here}", "contexts: this must be a list"),
        ("contexts: [{name: a}, {name: b}]", "current-context is not set; pass --context with one of a, b"),
        ("{current-context: x, contexts: [{name: a}]}", "there is no context x; pass --context with one of a"),
        ("{current-context: a, contexts: [{name: a}, {name: a}]}", "a is there 2 times"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: c}}]}", "cluster: there is no cluster c"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(UserError, match=message) as refusal:
        get_version(tmp_path / "config")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("address", ["127.0.0.1:6443", "localhost:6443", "https://ada:hush@127.0.0.1", "https://"])
def test_a_server_that_is_no_plain_address_is_refused(tmp_path, address):
    with pytest.raises(UserError, match="cluster c: server: ") as refusal:
        get_version(write(tmp_path / "config", kubeconfig(address)))
    assert "hush" not in str(refusal.value)


def test_what_has_no_effect_is_named(server, tmp_path, caplog):
    user = shell_plugin(f"echo '{exec_credential(token='t')}'", arguments=["x"]) | {"as-group": "one"}
    get_version(write(tmp_path / "config", kubeconfig(server.url, user, {"proxyUrl": "x"})))
    get_version(write(tmp_path / "config", kubeconfig(server.url, context={"user": "gone"})))
    assert [message.split(": ")[1:3] for message in caplog.messages] == [
        ["cluster c", "proxyUrl"],
        ["user u", "as-group"],
        ["user u", "exec.arguments"],
        ["context here", "user"],
    ]


async def test_a_replaced_token_is_taken_up_but_never_another_clusters(server, tmp_path, clock):
    switched = kubeconfig(server.url, {"token": "second"}) | {"current-context": "there"}
    switched["users"].append({"name": "v", "user": {"token": "of another user"}})
    switched["contexts"].append({"name": "there", "context": {"cluster": "c", "user": "v"}})
    file = write(tmp_path / "config", kubeconfig(server.url, {"token": "first"}))
    async with connect(file) as client:
        await client.raw("GET", "/version")
        for document in (switched, "half written", kubeconfig("https://127.0.0.1:1", {"token": "of another cluster"})):
            write(file, document)
            clock.now += 61
            await client.raw("GET", "/version")
    assert tokens(server) == ["first", "second", "second", "second"]


@pytest.mark.parametrize(("expires", "expected"), [(True, ["1", "1", "2"]), (False, ["1", "1", "1"])])
async def test_a_plugin_is_asked_again_only_when_its_token_expires(server, tmp_path, clock, expires, expected):
    expiry = datetime.fromtimestamp(clock.now + 3600, UTC).isoformat() if expires else None
    user = counting_plugin(tmp_path, expirationTimestamp=expiry)
    async with connect(write(tmp_path / "config", kubeconfig(server.url, user))) as client:
        for step in (0, 3000, 595):
            clock.now += step
            await client.raw("GET", "/version")
    assert tokens(server) == expected


async def test_a_plugin_whose_tokens_are_all_rejected_does_not_prompt_over_and_over(server, tmp_path, clock):
    def reject_three_times(request):
        clock.now += 2
        return 401 if len(server.requests) <= 3 else 200, {}

    server.answer = reject_three_times
    async with connect(write(tmp_path / "config", kubeconfig(server.url, counting_plugin(tmp_path)))) as client:
        await client.raw("GET", "/version")
    assert tokens(server) == ["1", "2", "2", "2"]


async def test_a_plugins_new_certificate_is_used_for_reads_and_writes(server, tmp_path, clock):
    def issue(name):
        issued = CA.issue_cert(name)
        reply = exec_credential(
            clientCertificateData=issued.cert_chain_pems[0].bytes().decode(),
            clientKeyData=issued.private_key_pem.bytes().decode(),
            expirationTimestamp=datetime.fromtimestamp(clock.now + 60, UTC).isoformat(),
        )
        (tmp_path / "reply").write_text(reply)

    issue("first.test")
    file = write(tmp_path / "config", kubeconfig(server.url, shell_plugin(f"cat {tmp_path}/reply")))
    async with connect(file) as client:
        runner = client.acting_as(RUNNER)
        for _ in range(2):
            await client.raw("GET", "/version")
            await runner.raw("POST", "/jobs", {})
            clock.now += 60
            issue("second.test")
    assert [request.certificate for request in server.requests] == ["first.test"] * 2 + ["second.test"] * 2


def at_a_terminal(*args, answers):
    """Runs Python on a terminal, and types the next answer whenever a line ends in a prompt. Gives what was shown."""
    ours, theirs = pty.openpty()
    environment, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        [sys.executable, *args], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        # Reading fails once the other end has closed.
        with suppress(OSError):
            while select.select([ours], [], [], 60)[0] and (data := os.read(ours, 4096)):
                shown += data
                if shown.endswith(b"Code: "):
                    os.write(ours, answers.pop(0) + b"\n")
        child.kill()
    os.close(ours)
    return shown.decode()


def prompting_plugin(**fields):
    script = f"printf 'Code: ' >&2; read code; echo '{exec_credential(token='N')}' | sed s/N/typed-$code/"
    return shell_plugin(script, **fields)


@pytest.mark.parametrize(("mode", "token"), [("IfAvailable", "typed-42"), ("Always", "typed-42"), ("Never", "typed-")])
def test_a_plugin_prompts_at_a_terminal(server, tmp_path, mode, token):
    server.answer = lambda request: (404, {"message": "not found", "details": {"name": "x"}})
    file = write(tmp_path / "config", kubeconfig(server.url, prompting_plugin(interactiveMode=mode)))
    command = ["-m", "kueuebench", "fetch", "run/x", "-o", tmp_path, "--kubeconfig", file]
    shown = at_a_terminal(*command, answers=[b"42"])
    assert shown.startswith("Code: ") and "there is no BenchmarkRun x" in shown and tokens(server) == [token]


def test_a_prompt_during_a_run_is_not_drawn_over(server, tmp_path):
    """The watch ends, and its renewal is rejected until the second code is typed."""
    run = {"metadata": {"name": "x", "namespace": "default", "uid": "1", "resourceVersion": "1"}, "status": {}}
    deleted = {"type": "DELETED", "object": run}

    def answer(request):
        if request.method == "POST":
            return 201, run
        if "watch" not in request.path:
            return 200, {"metadata": run["metadata"], "items": [run]}
        if request.headers["Authorization"] == "Bearer typed-2":
            return 200, f"{json.dumps(deleted)}\n"
        return (200, "") if sum("watch" in seen.path for seen in server.requests) == 1 else (401, {})

    server.answer = answer
    file = write(tmp_path / "config", kubeconfig(server.url, prompting_plugin()))
    shown = at_a_terminal("-m", "kueuebench", "run", "--queue", "q", "--kubeconfig", file, answers=[b"1", b"2"])
    _, between, after = shown.split("Code: ")
    hide_cursor, show_cursor = "\x1b[?25l", "\x1b[?25h"
    assert between.rindex(show_cursor) > between.rindex(hide_cursor) and after.startswith(f"2\r\n{hide_cursor}")
    assert "was deleted before it ended" in after


def test_a_plugin_that_needs_a_terminal_is_refused_without_one(server, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    with pytest.raises(UserError, match=r"exec\.interactiveMode: it is Always"):
        get_version(write(tmp_path / "config", kubeconfig(server.url, prompting_plugin(interactiveMode="Always"))))


@pytest.mark.parametrize("allowed", [True, False])
async def test_as_acts_for_a_runner_only_if_that_user_could(server, tmp_path, allowed):
    server.answer = lambda request: (200, {"status": {"allowed": allowed}})
    user = {"token": "secret", "as": "bob", "as-groups": ["one"]}
    async with connect(write(tmp_path / "config", kubeconfig(server.url, user))) as client:
        runner = client.acting_as(RUNNER)
        if allowed:
            await runner.raw("POST", "/jobs", {})
            await runner.raw("GET", "/jobs")
        else:
            with pytest.raises(ApiError, match=f"bob.* `as`, cannot impersonate {RUNNER}"):
                await runner.raw("POST", "/jobs", {})
    seen = [
        (request.headers.get_all("Impersonate-User"), request.headers["Impersonate-Group"])
        for request in server.requests
    ]
    assert seen == [(["bob"], "one")] + [([RUNNER], None)] * (2 if allowed else 0)
    assert server.requests[0].json()["spec"]["resourceAttributes"] == {
        "verb": "impersonate",
        "resource": "serviceaccounts",
        "namespace": "team-a",
        "name": "benchmark-runner",
    }


@pytest.fixture
def pod(server, tmp_path, monkeypatch):
    account = tmp_path / "serviceaccount"
    account.mkdir()
    CA.cert_pem.write_to_path(account / "ca.crt")
    (account / "token").write_text("first")
    (account / "namespace").write_text("ours")
    monkeypatch.setattr(in_cluster, "SERVICE_ACCOUNT", account)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    return account


async def test_in_a_pod_the_service_account_is_used_and_its_token_rotates(server, pod, clock):
    async with connect() as client:
        await client.raw("GET", "/version")
        (pod / "token").write_text("second")
        clock.now += 61
        await client.raw("GET", "/version")
    assert tokens(server) == ["first", "second"] and client.credentials.namespace == "ours"


def test_in_a_pod_a_kubeconfig_goes_first_and_a_missing_token_is_named(server, pod, tmp_path):
    file = write(tmp_path / "config", kubeconfig(server.url))
    assert get_version().namespace == "ours" and tokens(server) == ["secret"]
    file.unlink()
    with pytest.raises(UserError, match="there is no context here"):
        get_version(context="here")
    (pod / "token").unlink()
    with pytest.raises(UserError, match="automountServiceAccountToken"):
        get_version()


def authority_without_key_identifiers():
    """Gives its certificate, and one that it issued for api.test."""
    key_pem = trustme.CA().private_key_pem
    key, now = serialization.load_pem_private_key(key_pem.bytes(), None), datetime.now(UTC)

    def issue(subject, extension):
        names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("old-ca", subject)]
        builder = x509.CertificateBuilder(*names, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        return (
            builder.add_extension(extension, True).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )

    leaf = issue("api", x509.SubjectAlternativeName([x509.DNSName("api.test")]))
    return trustme.Blob(issue("old-ca", x509.BasicConstraints(True, None))), trustme.LeafCert(key_pem.bytes(), leaf, [])


def intermediate_authority():
    authority = trustme.CA().create_child_ca()
    return authority.cert_pem, authority.issue_cert("api.test")


@pytest.fixture(params=[intermediate_authority, authority_without_key_identifiers])
def odd_authority(request, monkeypatch):
    """Gives a CA that Go accepts, and a server of its. Python is made as strict as it is from 3.13 on."""
    authority, certificate = request.param()
    default = ssl.create_default_context

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    with Server(certificate) as server:
        monkeypatch.setattr(ssl, "create_default_context", strict)
        yield authority, server


async def test_trusting_accepts_what_go_accepts(odd_authority, tmp_path):
    authority, server = odd_authority
    authority.write_to_path(cafile := str(tmp_path / "ca.crt"))

    async def shake_hands(context):
        _, writer = await asyncio.open_connection(*server.server_address, ssl=context, server_hostname="api.test")
        writer.close()

    await shake_hands(tls.trusting(cafile))
    for context in (ssl.create_default_context(cafile=cafile), tls.trusting(None)):
        with pytest.raises(ssl.CertificateError):
            await shake_hands(context)


async def kopf_login(client):
    registry = kopf.OperatorRegistry()
    framework.register_login(registry, client.credentials, KopfWatches())
    (handler,) = [handler for handler in registry._activities.get_all_handlers() if handler.id.endswith(".login")]
    return await handler.fn()


async def test_kopf_does_not_carry_the_token_to_where_a_redirect_points(tmp_path):
    with Server() as elsewhere, tls_server(answer=lambda request: (302, "", ("Location", elsewhere.url))) as server:
        async with connect(write(tmp_path / "config", kubeconfig(server.url))) as client:
            login = await kopf_login(client)
            async with login.aiohttp_session as session:
                with pytest.raises(aiohttp.ClientError, match="redirect"):
                    await session.get(f"{login.server}/kopfs")
    assert server.requests and not elsewhere.requests


def test_an_error_in_a_kubeconfig_repeats_no_value(server, tmp_path):
    file = write(tmp_path / "config", kubeconfig(server.url, shell_plugin("", args="--client-secret=hunter2")))
    with pytest.raises(UserError, match=r"exec\.args: must be a valid list$"):
        get_version(file)


async def test_kopf_connects_as_we_do(odd_authority, tmp_path):
    authority, server = odd_authority
    with Server() as proxy:
        cluster = {
            "certificate-authority-data": encoded(authority),
            "tls-server-name": "api.test",
            "proxy-url": proxy.url,
        }
        user = {"token": "secret", "as": "bob", "as-groups": ["one", "two"]}
        async with connect(write(tmp_path / "config", kubeconfig(server.url, user, cluster))) as client:
            await client.raw("GET", "/ours")
            login = await kopf_login(client)
            async with login.aiohttp_session as session:
                await session.get(f"{login.server}/kopfs")
    for request in server.requests:
        assert (request.headers["Authorization"], request.headers["Impersonate-User"]) == ("Bearer secret", "bob")
        assert request.headers.get_all("Impersonate-Group") == ["one", "two"]
    assert [request.path for request in server.requests] == ["/ours", "/kopfs"]
    assert [(request.method, request.headers["Authorization"]) for request in proxy.requests] == [("CONNECT", None)] * 2
