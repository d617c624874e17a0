"""Plain HTTP requests, with no credentials."""

import http.client
import shutil
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from kueuebench import __version__
from kueuebench.api.errors import UserError
from kueuebench.artifacts import files

TIMEOUT_SECONDS = 60
MAX_PAGE_BYTES = 32 << 20


class NotFoundError(UserError):
    pass


@contextmanager
def _opened(url: str) -> Iterator[http.client.HTTPResponse]:
    if not url.startswith(("http://", "https://")):
        raise UserError(f"{url} is not an http or https address")
    try:
        request = urllib.request.Request(url, headers={"User-Agent": f"kueuebench/{__version__}"})
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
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
    with _opened(url) as response, files.appearing(path) as file:
        shutil.copyfileobj(response, file)
        if response.length:
            raise http.client.IncompleteRead(b"", response.length)
