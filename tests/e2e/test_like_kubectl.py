"""kubectl and kueuebench are given the same kubeconfig, and a loopback server must see the same request from both."""

import json
import os
import subprocess

import pytest
import trustme

from kueuebench.api.errors import UserError
from kueuebench.kube.errors import ApiError
from tests.issuer import Issuer
from tests.loopback import (
    CA,
    EXEC_API,
    Server,
    encoded,
    exec_credential,
    get_version,
    kubeconfig,
    shell_plugin,
    tls_server,
    write,
)

ADA = CA.issue_cert("ada.test")
CERTIFICATE = {
    "client-certificate-data": encoded(ADA.cert_chain_pems[0]),
    "client-key-data": encoded(ADA.private_key_pem),
}
NO_CA = {"certificate-authority-data": None}
PLUGIN = shell_plugin(f"echo '{exec_credential(token='issued')}'")
SECRET = {"authorization": ["Bearer secret"]}


@pytest.fixture
def folder(tmp_path):
    """Holds the files that kubeconfigs name. It is not the working directory."""
    CA.cert_pem.write_to_path(tmp_path / "ca.crt")
    ADA.cert_chain_pems[0].write_to_path(tmp_path / "ada.crt")
    ADA.private_key_pem.write_to_path(tmp_path / "ada.key")
    (tmp_path / "token").write_text("filed\n")
    (tmp_path / "login").write_text(f"#!/bin/sh\necho '{exec_credential(token='beside')}'\n")
    (tmp_path / "login").chmod(0o755)
    (tmp_path / "issued.json").write_text(
        exec_credential(
            clientCertificateData=ADA.cert_chain_pems[0].bytes().decode(),
            clientKeyData=ADA.private_key_pem.bytes().decode(),
            token="too",
        )
    )
    return tmp_path


@pytest.fixture
def kubectl(sandbox):
    def run(file, *args):
        command = [sandbox.kubectl, *(["--kubeconfig", file] if file else []), *(args or ["get", "--raw", "/version"])]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)

    return run


def identity(request):
    names = {name.lower() for name in request.headers}
    found = {name: request.headers.get_all(name) for name in names if name.startswith(("authorization", "impersonate"))}
    return found | ({"certificate": request.certificate} if request.certificate else {})


@pytest.fixture
def both(kubectl):
    """The requests that a server gets from kubectl, and then from us."""

    def ask(server, file, *args):
        done = kubectl(file, *args)
        assert done.returncode == 0, done.stderr
        theirs = server.requests[-1]
        get_version(file)
        assert server.requests[-1] is not theirs
        return theirs, server.requests[-1]

    return ask


USERS = {
    "token": ({"token": "secret"}, SECRET),
    "tokenFile": ({"tokenFile": "token"}, {"authorization": ["Bearer filed"]}),
    "tokenFile before token": ({"token": "secret", "tokenFile": "token"}, {"authorization": ["Bearer filed"]}),
    "token for an absent tokenFile": ({"token": "secret", "tokenFile": "absent"}, SECRET),
    "password": ({"username": "ada", "password": "pä:ss"}, {"authorization": ["Basic YWRhOnDDpDpzcw=="]}),
    "certificate data": (CERTIFICATE, {"certificate": "ada.test"}),
    "certificate files": ({"client-certificate": "ada.crt", "client-key": "./ada.key"}, {"certificate": "ada.test"}),
    "certificate and token": (CERTIFICATE | {"token": "secret"}, SECRET | {"certificate": "ada.test"}),
    "blank fields": ({"token": "secret", "username": "", "exec": None, "as-user-extra": None}, SECRET),
    "as": (
        {
            "token": "secret",
            "as": "bob",
            "as-uid": "7",
            "as-groups": ["one", "two"],
            "as-user-extra": {"example.com/scope": ["a", "b"]},
        },
        SECRET
        | {
            "impersonate-user": ["bob"],
            "impersonate-uid": ["7"],
            "impersonate-group": ["one", "two"],
            "impersonate-extra-example.com%2fscope": ["a", "b"],
        },
    ),
    "exec": (PLUGIN, {"authorization": ["Bearer issued"]}),
    "exec beside the file": (shell_plugin("", command="./login"), {"authorization": ["Bearer beside"]}),
    "exec with env": (
        shell_plugin('echo "$REPLY"', env=[{"name": "REPLY", "value": exec_credential(token="from-env")}]),
        {"authorization": ["Bearer from-env"]},
    ),
    "exec v1beta1": (
        shell_plugin(
            PLUGIN["exec"]["args"][1].replace("/v1", "/v1beta1"), apiVersion=f"{EXEC_API}beta1", interactiveMode=None
        ),
        {"authorization": ["Bearer issued"]},
    ),
    "exec with a certificate and a token": (
        shell_plugin('cat "$FOLDER/issued.json"'),
        {"authorization": ["Bearer too"], "certificate": "ada.test"},
    ),
    "token before exec": (PLUGIN | {"token": "secret"}, SECRET),
    "certificate before exec": (PLUGIN | CERTIFICATE, {"certificate": "ada.test"}),
}


@pytest.mark.parametrize("case", USERS)
def test_a_user(both, server, folder, monkeypatch, case):
    monkeypatch.setenv("FOLDER", str(folder))
    user, expected = USERS[case]
    theirs, ours = both(server, write(folder / "config", kubeconfig(server.url, user)))
    assert identity(ours) == identity(theirs) == expected


def test_the_ways_to_trust_a_server(both, folder):
    intermediate = trustme.CA().create_child_ca()
    pinned = trustme.CA().issue_cert("127.0.0.1")
    for certificate, cluster in [
        (CA.issue_cert("127.0.0.1"), NO_CA | {"certificate-authority": "ca.crt"}),
        (CA.issue_cert("api.test"), {"tls-server-name": "api.test"}),
        (trustme.CA().issue_cert("other.test"), NO_CA | {"insecure-skip-tls-verify": True}),
        (intermediate.issue_cert("127.0.0.1"), {"certificate-authority-data": encoded(intermediate.cert_pem)}),
        (pinned, {"certificate-authority-data": encoded(pinned.cert_chain_pems[0])}),
    ]:
        with Server(certificate) as server:
            theirs, ours = both(server, write(folder / "config", kubeconfig(server.url, cluster=cluster)))
            assert identity(ours) == identity(theirs) == SECRET


def test_a_server_that_neither_trusts(kubectl, folder):
    for certificate in (trustme.CA().issue_cert("127.0.0.1"), CA.issue_cert("other.test")):
        with Server(certificate) as server:
            file = write(folder / "config", kubeconfig(server.url))
            assert "x509" in kubectl(file).stderr
            with pytest.raises(ApiError, match="not trusted"):
                get_version(file)
            assert not server.requests


def test_a_path_prefix(kubectl, server, folder):
    """`get --raw` would replace the prefix."""
    file = write(folder / "config", kubeconfig(f"{server.url}/k8s/clusters/c-1/"))
    kubectl(file, "version")
    get_version(file)
    assert [request.path.partition("?")[0] for request in server.requests] == ["/k8s/clusters/c-1/version"] * 2


@pytest.mark.parametrize("disabled", [False, True])
def test_compression(both, server, folder, disabled):
    file = write(folder / "config", kubeconfig(server.url, cluster={"disable-compression": disabled}))
    assert ["gzip" in request.headers.get("Accept-Encoding", "") for request in both(server, file)] == [
        not disabled
    ] * 2


@pytest.mark.parametrize("start", [Server, tls_server], ids=["http", "https"])
def test_proxy_url_holds_whatever_no_proxy_says(both, server, folder, monkeypatch, start):
    monkeypatch.setenv("NO_PROXY", "*")
    with start() as proxy:
        address = proxy.url.replace("://", "://ada:p%40ss@")
        theirs, ours = both(server, write(folder / "config", kubeconfig(server.url, cluster={"proxy-url": address})))
    assert identity(ours) == identity(theirs) == SECRET
    seen = [(request.path, request.headers["Proxy-Authorization"], identity(request)) for request in proxy.requests]
    assert seen == [(server.url.removeprefix("https://"), "Basic YWRhOnBAc3M=", {})] * 2


def test_what_a_plugin_is_told(both, server, folder):
    script = f'echo "$KUBERNETES_EXEC_INFO" >> {folder}/told; ' + PLUGIN["exec"]["args"][1]
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "c-1"}}
    cluster = NO_CA | {"certificate-authority": "ca.crt", "disable-compression": True, "extensions": [extension]}
    for provide in (False, True):
        user = shell_plugin(script, provideClusterInfo=provide, interactiveMode="Never")
        both(server, write(folder / "config", kubeconfig(server.url, user, cluster)))
    theirs, ours, theirs_in_full, ours_in_full = map(json.loads, (folder / "told").read_text().split())
    assert ours == theirs and ours["spec"] == {"interactive": False}
    assert ours_in_full == theirs_in_full and ours_in_full["spec"]["cluster"]["config"] == {"audience": "c-1"}


def test_a_token_goes_before_an_auth_provider(both, server, folder):
    with Issuer() as issuer:
        theirs, ours = both(
            server, write(folder / "config", kubeconfig(server.url, issuer.user() | {"token": "secret"}))
        )
    assert identity(ours) == identity(theirs) == SECRET and not issuer.requests


def test_in_a_list_the_first_file_wins_and_paths_start_at_their_own_file(both, server, folder, monkeypatch):
    whole = kubeconfig(server.url, {"tokenFile": "../token"}, NO_CA | {"certificate-authority": "../../ca.crt"})
    other = kubeconfig("https://127.0.0.1:1", {"token": "later", "as": "bob"})
    other["contexts"].append({"name": "there", "context": {"cluster": "absent"}})
    (folder / "empty").touch()
    files = [
        folder / "absent",
        folder / "empty",
        write(folder / "a/config", {"users": whole["users"], "current-context": ""}),
        "",
        write(folder / "b/c/config", {"clusters": whole["clusters"], "current-context": "here"}),
        write(folder / "config", other | {"current-context": "there"}),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    theirs, ours = both(server, None)
    assert identity(ours) == identity(theirs) == {"authorization": ["Bearer filed"]}


REFUSED = {
    "certificate-authority and certificate-authority-data": (None, {"certificate-authority": "ca.crt"}),
    "certificate-authority-data and insecure-skip-tls-verify": (None, {"insecure-skip-tls-verify": True}),
    "certificate-authority: cannot read": (None, NO_CA | {"certificate-authority": "absent"}),
    "certificate-authority: it holds no certificate": (None, NO_CA | {"certificate-authority": "token"}),
    "certificate-authority-data: this is not base64": (None, {"certificate-authority-data": "-----BEGIN"}),
    "proxy-url: this is not a proxy's address": (None, {"proxy-url": "ftp://127.0.0.1:1"}),
    "server: this field is missing": (None, {"server": None}),
    "token and username": ({"token": "secret", "username": "ada"}, None),
    "tokenFile: cannot read": ({"tokenFile": "absent"}, None),
    "token: the token .* line break": ({"token": "one\ntwo"}, None),
    "client-certificate and client-certificate-data": (CERTIFICATE | {"client-certificate": "ada.crt"}, None),
    "add client-key": ({"client-certificate": "ada.crt"}, None),
    "client-certificate and client-key: ": ({"client-certificate": "ca.crt", "client-key": "ada.key"}, None),
    "add `as`": ({"token": "secret", "as-groups": ["one"]}, None),
    "auth-provider.name: .* gke-gcloud-auth-plugin": ({"auth-provider": {"name": "gcp"}}, None),
    "auth-provider and exec": (PLUGIN | {"auth-provider": {"name": "oidc", "config": {}}}, None),
    "exec.apiVersion: must be": (shell_plugin("", apiVersion=f"{EXEC_API}alpha1"), None),
    "exec.apiVersion: it is .*v1beta1, but": ({"exec": PLUGIN["exec"] | {"apiVersion": f"{EXEC_API}beta1"}}, None),
    "exec.command: no-such-login .* Get it from IT": (
        shell_plugin("", command="no-such-login", installHint="Get it from IT"),
        None,
    ),
    "exec.interactiveMode: must be": (shell_plugin("", interactiveMode="Sometimes"), None),
    "exec: .* exit code 3": (shell_plugin("exit 3"), None),
    "exec: sh did not print an ExecCredential": (shell_plugin("echo hello"), None),
    "exec: sh must give a token": (shell_plugin(f"echo '{exec_credential(clientKeyData='k')}'"), None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_kubectl_refuses_is_refused_by_name(kubectl, server, folder, message):
    file = write(folder / "config", kubeconfig(server.url, *REFUSED[message]))
    assert kubectl(file).returncode == 1
    with pytest.raises(UserError, match=f"^kubeconfig {file}: (?s:.*){message}"):
        get_version(file)
    assert not server.requests
