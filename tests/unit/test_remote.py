"""When the operator cannot be reached, the advice fits the way that was tried."""

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from kueuebench.api.errors import UserError
from kueuebench.api.names import RUNS, SERVICE_ANNOTATION, URL_ANNOTATION
from kueuebench.api.run import Artifact
from kueuebench.artifacts import server
from kueuebench.cli.remote import Remote, UnreachableError
from kueuebench.kube.client import connect
from tests.loopback import Server, kubeconfig, tls_server, write


@pytest.fixture
def preflight(tmp_path):
    async def ask(flag=None, annotation=None, proxy_status=200):
        def answer(request):
            if "/proxy/" in request.path:
                return proxy_status, {"message": "no"}
            annotations = {URL_ANNOTATION: annotation} if annotation else {}
            return 200, {"metadata": {"annotations": annotations}, "status": {"token": "t"}}

        with tls_server(answer=answer) as apiserver:
            async with connect(write(tmp_path / "config", kubeconfig(apiserver.url)), retry_for=0) as client:
                return await Remote(client, "team-a", flag).preflight({})

    return ask


@pytest.mark.parametrize("answer", [None, (502, "<html>")])
async def test_an_address_is_traced_to_the_flag_or_the_annotation(preflight, answer):
    with Server(answer=lambda request: answer) as operator:
        with pytest.raises(UnreachableError, match=f"{operator.url}.*; check --url"):
            await preflight(flag=operator.url)
        with pytest.raises(UnreachableError, match=f"{operator.url}.* {URL_ANNOTATION} of .* team-a") as failure:
            await preflight(annotation=operator.url)
    assert "--url" not in str(failure.value)


async def test_an_annotation_that_is_no_address(preflight):
    with pytest.raises(UnreachableError, match=f"does not start with https://.* {URL_ANNOTATION}"):
        await preflight(annotation="kueuebench.test")


@pytest.mark.parametrize(
    ("status", "advice"),
    [(403, "the right to use the service proxy"), (404, SERVICE_ANNOTATION), (503, "whether the operator is running")],
)
async def test_the_service_proxy(preflight, status, advice):
    with pytest.raises(UnreachableError, match=f"the service kueuebench-system/.*{advice}") as failure:
        await preflight(proxy_status=status)
    assert "check --url" not in str(failure.value)


async def test_an_address_is_trusted_through_an_intermediate_ca(preflight, tmp_path, monkeypatch):
    authority = trustme.CA().create_child_ca()
    with Server(authority.issue_cert("127.0.0.1"), lambda request: (200, {"problems": []})) as operator:
        with pytest.raises(UnreachableError, match="set SSL_CERT_FILE"):
            await preflight(flag=operator.url)
        authority.cert_pem.write_to_path(tmp_path / "ca.crt")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        assert await preflight(flag=operator.url) == {"problems": []}


async def test_a_login_page_is_not_taken_for_the_operator(preflight):
    with (
        Server(answer=lambda request: (200, "<html>Sign in")) as portal,
        pytest.raises(UnreachableError, match=r"login page; check --url"),
    ):
        await preflight(flag=portal.url)


@pytest.fixture
def download(tmp_path):
    """Gives the error of asking for a file."""

    async def ask(flag=None, proxied=None, on_namespace=None):
        def answer(request):
            if "/proxy/" in request.path:
                return proxied
            if request.path.endswith("/namespaces/kueuebench-system"):
                if on_namespace is None:
                    return 403, {"reason": "Forbidden", "message": "you may not get namespaces"}
                return 200, {"metadata": {"annotations": {URL_ANNOTATION: on_namespace}}}
            return 200, {"metadata": {}, "status": {"token": "t"}}

        artifact = Artifact(name="run.json", bytes=1, sha256="")
        with tls_server(answer=answer) as apiserver:
            async with connect(write(tmp_path / "config", kubeconfig(apiserver.url)), retry_for=0) as client:
                with pytest.raises(UserError) as failure:
                    await Remote(client, "team-a", flag).download(RUNS, "first", artifact, tmp_path)
        return failure.value

    return ask


@pytest.fixture
async def operator_url(tmp_path):
    """The real download route, on a folder with no files."""

    async def locate(*_):
        return tmp_path / "empty"

    app = web.Application()
    app.add_routes([server.route(locate)])
    async with TestServer(app) as operator:
        yield str(operator.make_url(""))


async def test_a_missing_file_is_told_from_a_wrong_address(download, operator_url):
    missing = await download(flag=operator_url)
    assert type(missing) is UserError and str(missing).startswith("first has no such file")
    wrong = await download(flag=f"{operator_url}/elsewhere")
    assert type(wrong) is UnreachableError and "check --url" in str(wrong)


@pytest.mark.parametrize(
    ("proxied", "kind"),
    [
        ((404, {"reason": server.NO_SUCH_FILE, "message": "any words"}), UserError),
        ((404, "any words"), UserError),
        ((404, {"reason": "NotFound", "message": "any words: has no such file"}), UnreachableError),
    ],
    ids=["this operator", "an older operator", "the apiserver"],
)
async def test_a_404_through_the_proxy_is_not_judged_by_its_words(download, proxied, kind):
    error = await download(proxied=proxied)
    assert type(error) is kind and "any words" in str(error)


@pytest.mark.parametrize(("status", "reason"), [(403, "Forbidden"), (404, "NotFound"), (503, "ServiceUnavailable")])
async def test_where_the_proxy_fails_the_operators_namespace_may_give_an_address(
    download, operator_url, status, reason
):
    refused = status, {"reason": reason, "message": "no proxy for you"}
    assert "first has no such file" in str(await download(proxied=refused, on_namespace=operator_url))
    assert "no proxy for you" in str(await download(proxied=refused))
    assert "of namespace kueuebench-system" in str(await download(proxied=refused, on_namespace="nonsense"))
