"""When the operator cannot be reached, the advice fits the way that was tried."""

import pytest
import trustme

from kueuebench.api.names import SERVICE_ANNOTATION, URL_ANNOTATION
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
