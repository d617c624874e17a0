"""Plain HTTP requests, with no credentials."""

import base64
import http.client
import shutil
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from kueuebench import __version__
from kueuebench.api.errors import UserError
from kueuebench.artifacts import files
from kueuebench.kube.proxies import proxy_for

TIMEOUT_SECONDS = 60
MAX_PAGE_BYTES = 32 << 20


class NotFoundError(UserError):
    pass


class _Proxies(urllib.request.ProxyHandler):
    """Chooses the proxy as for the cluster, and again after each redirect. urllib's own NO_PROXY knows no ranges."""

    def __init__(self) -> None:
        super().__init__({"http": "", "https": ""})

    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> None:
        if not (chosen := proxy_for(req.full_url)):
            return
        parts = urlsplit(chosen)
        if parts.scheme == "https":
            raise UserError(f"{type.upper()}_PROXY: diagnose cannot use an https:// proxy; name an http:// one")
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            req.add_unredirected_header("Proxy-Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        req.set_proxy(parts.netloc.rpartition("@")[2], "http")


@contextmanager
def _opened(url: str) -> Iterator[http.client.HTTPResponse]:
    if not url.startswith(("http://", "https://")):
        raise UserError(f"{url} is not an http or https address")
    try:
        request = urllib.request.Request(url, headers={"User-Agent": f"kueuebench/{__version__}"})
        with urllib.request.build_opener(_Proxies()).open(request, timeout=TIMEOUT_SECONDS) as response:
            yield response
    except urllib.error.HTTPError as error:
        kind = NotFoundError if error.code == 404 else UserError
        raise kind(f"{url} answered HTTP {error.code}; check the address, or try again later") from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise UserError(
            f"cannot get {url}: {getattr(error, 'reason', error)}; check the address and the network"
        ) from None


def page(url: str) -> str:
    with _opened(url) as response:
        return response.read(MAX_PAGE_BYTES).decode(errors="replace")


def document(url: str) -> Any:
    try:
        return orjson.loads(page(url))
    except orjson.JSONDecodeError:
        raise UserError(f"{url} did not answer with JSON; check the address") from None


def download(url: str, path: Path) -> None:
    with _opened(url) as response, files.atomic_write(path) as file:
        shutil.copyfileobj(response, file)
        if response.length:
            raise http.client.IncompleteRead(b"", response.length)
