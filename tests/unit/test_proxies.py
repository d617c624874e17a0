"""The choice of a proxy. No test here connects to anything but its own servers on loopback."""

import os

import pytest

from kueuebench.api.errors import UserError
from kueuebench.diagnose.inputs import web
from kueuebench.kube.errors import ApiError
from kueuebench.kube.proxies import proxy_for
from tests.loopback import Server, get_version, kubeconfig, tls_server, write

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.1 127.8.0.1 [::1] [::ffff:127.0.0.1]", "api.test 127.example.test"),
        ("10.0.0.0/8", "10.96.0.1 10.0.0.1:6443", "11.0.0.1 ten.test [fd00::1]"),
        ("10.1.2.3/16", "10.1.9.9", "10.2.0.1"),
        ("fd00::/8", "[fd00::1]:6443", "[fe00::1] 10.0.0.1"),
        ("10.0.0.1", "10.0.0.1:6443", "10.0.0.11 110.0.0.1"),
        ("0.1", "", "10.0.0.1"),
        ("10.0.0.1:6443", "10.0.0.1:6443", "10.0.0.1"),
        ("fd00:0::1", "[fd00::1]", "[fd00::2]"),
        ("[fd00::1]:6443", "[fd00::1]:6443", "[fd00::1]"),
        ("api.test:443", "api.test api.test:443 eu.api.test", "api.test:6443"),
        ("corp.test", "corp.test api.corp.test", "mycorp.test"),
        (".corp.test", "api.corp.test", "corp.test"),
        ("*.corp.test", "api.corp.test", "corp.test"),
        ("CORP.Test", "Api.Corp.TEST", "other.test"),
        (" a.test , ,b.test,300.0.0.0/8,:443", "a.test b.test", "c.test c.test."),
        ("a.test,*", "c.test 10.0.0.1", ""),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), PROXY)
    assert {host: proxy_for(f"https://{host}/api") for host in expected} == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.test"}, PROXY),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": "proxy.test:3128"}, PROXY),
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "api.test"}, None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "other.test", "no_proxy": "api.test"}, PROXY),
        ({"HTTPS_PROXY": "socks5://proxy.test", "NO_PROXY": "api.test"}, None),
    ],
)
def test_which_variable_counts(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("https://api.test") == expected


@pytest.mark.parametrize(
    ("proxy", "message"),
    [
        ("socks5://ada:hush@proxy.test:1080", "socks5://proxy.test:1080 is a SOCKS proxy.*kubectl proxy"),
        ("socks5h://proxy.test", "socks5h://proxy.test is a SOCKS proxy"),
        ("http://ada:hush@proxy.test:port", "this is not a proxy's address"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_refused_by_name(monkeypatch, tmp_path, proxy, message):
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(UserError, match=f"^https_proxy: {message}") as from_variable:
        proxy_for("https://api.test")
    with pytest.raises(UserError, match=f"cluster c: proxy-url: {message}") as from_file:
        get_version(write(tmp_path / "config", kubeconfig("https://127.0.0.1:1", cluster={"proxy-url": proxy})))
    assert "hush" not in f"{from_variable.value} {from_file.value}"


def test_a_proxy_that_refuses_is_named_without_its_password(tmp_path):
    with tls_server() as server, Server(answer=lambda request: (407, "")) as proxy:
        cluster = {"proxy-url": proxy.url.replace("://", "://ada:hush@")}
        with pytest.raises(ApiError, match=f"through the proxy {proxy.url}: the proxy answered 407") as refusal:
            get_version(write(tmp_path / "config", kubeconfig(server.url, cluster=cluster)))
    assert "hush" not in str(refusal.value)


def test_the_environments_proxy_carries_requests_to_the_cluster(monkeypatch, tmp_path):
    with Server(answer=lambda request: (403, "")) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with pytest.raises(ApiError, match="the proxy answered 403"):
            get_version(write(tmp_path / "config", kubeconfig("https://api.invalid:6443")))
    assert [(request.method, request.path) for request in proxy.requests] == [("CONNECT", "api.invalid:6443")]


def test_credentials_do_not_leave_the_machine_unencrypted(monkeypatch, tmp_path, caplog):
    with Server() as server:
        monkeypatch.setenv("HTTP_PROXY", server.url)
        get_version(write(tmp_path / "config", kubeconfig(server.url)))
        assert not caplog.text
        get_version(write(tmp_path / "config", kubeconfig("http://api.invalid")))
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer secret", None]
    assert "cluster c: server: no credentials are sent over http://" in caplog.text


def test_diagnose_downloads_by_the_same_rules(monkeypatch):
    with Server(answer=lambda request: (200, "direct")) as site, Server(answer=lambda request: (200, "via")) as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url.replace("://", "://ada:p%40ss@"))
        assert (web.page(site.url), web.page("http://logs.invalid/log")) == ("direct", "via")
        proxy.answer = lambda request: (403, "")
        with pytest.raises(UserError, match="403"):
            web.page("https://logs.invalid/log")
    assert [(request.path, request.headers["Proxy-Authorization"]) for request in proxy.requests] == [
        ("http://logs.invalid/log", "Basic YWRhOnBAc3M="),
        ("logs.invalid:443", "Basic YWRhOnBAc3M="),
    ]
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(UserError, match=r"HTTPS_PROXY: .* SOCKS"):
        web.page("https://logs.invalid/log")
