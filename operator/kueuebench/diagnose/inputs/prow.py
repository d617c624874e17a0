"""Downloads a Prow job: first what it says of itself, and then only the logs that its failures need."""

import html
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit

from kueuebench.api.errors import UserError
from kueuebench.diagnose import rules
from kueuebench.diagnose.case import CLUSTER_ROLES, files_for
from kueuebench.diagnose.inputs import web
from kueuebench.diagnose.logs import layout
from kueuebench.diagnose.logs.layout import LogFile, Tree
from kueuebench.diagnose.rules.registry import CONVINCING
from kueuebench.diagnose.suite import job as jobs

AT_ONCE = 8
# A job's folder ends with its build number; a link may go on to a file in it.
_JOB = re.compile(
    r"/(?:(view/(?:gs|gcs))|(gcs))/([^/]+)/((?:pr-logs/pull/(?:[^/]+/)?[^/]+|.*?logs)/[^/]+/\d+|.*?/\d{9,})(?:/|$)"
)
_LINK = re.compile(r'href="([^"]+)"')


@dataclass(frozen=True)
class Address:
    bucket: str
    prefix: str
    gcsweb: str | None = None
    """The server whose pages list it, in place of the storage API."""

    @classmethod
    def of(cls, url: str) -> "Address | None":
        parts = urlsplit(url)
        found = _JOB.match(unquote(parts.path))
        if not found or not layout.is_plain(f"{found[3]}/{found[4]}"):
            return None
        return cls(found[3], found[4], f"{parts.scheme}://{parts.netloc}" if found[2] else None)


def _from_api(address: Address, storage: str) -> dict[str, str]:
    query = {"prefix": f"{address.prefix}/", "fields": "items(name),nextPageToken"}
    found, listing = {}, f"{storage}/storage/v1/b/{quote(address.bucket)}/o"
    while True:
        page = web.document(f"{listing}?{urlencode(query)}")
        try:
            for name in (item["name"] for item in page.get("items", [])):
                if name.startswith(query["prefix"]):
                    found[name.removeprefix(query["prefix"])] = f"{storage}/{quote(f'{address.bucket}/{name}')}"
        except (AttributeError, KeyError, TypeError):
            raise UserError(f"{listing} is not a bucket's listing; check --storage-url") from None
        if page.get("nextPageToken") in (None, "", query.get("pageToken")):
            return found
        query["pageToken"] = page["nextPageToken"]


def _from_pages(address: Address, storage: str) -> Iterator[tuple[str, str]]:
    path = quote(f"{address.bucket}/{address.prefix}/")
    top, stored = f"{address.gcsweb}/gcs/{path}", f"{storage}/{path}"
    waiting, seen = [top], {top}
    while waiting:
        url = waiting.pop()
        for link in (urljoin(url, html.unescape(href)) for href in _LINK.findall(web.page(url))):
            base = next((base for base in (top, stored) if link.startswith(base)), None)
            if base is None or link in seen:
                continue
            seen.add(link)
            name = unquote(link.removeprefix(base).partition("?")[0])
            if name and not name.endswith("/"):
                yield name, link
            elif base == top and not name.endswith("/containers/") and name.count("/") < 12:
                waiting.append(link)


def fetch(address: Address, storage: str, into: Path, say: Callable[[str], None], *, with_junit: bool) -> Path:
    """`with_junit` is for a job that is one of several, whose rates need the JUnit files."""
    urls = dict(_from_pages(address, storage)) if address.gcsweb else _from_api(address, storage)
    plain = [name for name in urls if layout.is_plain(name)]
    listed = [file for name in plain if (file := layout.classify(name))]
    # A report may have any name. What it is shows once it is here.
    unknown = [name for name in plain if name.endswith(".json") and layout.may_be_read(name)]
    listed += [LogFile(name, "report", "") for name in unknown if not layout.classify(name)]
    if not listed:
        raise UserError(f"gs://{address.bucket}/{address.prefix} holds no logs; check the address, or it has expired")
    folder = into.joinpath(*address.prefix.split("/")[-2:])
    # The files of a job that had finished do not change.
    is_final = (folder / "finished.json").is_file()

    def get(wanted: list[LogFile]) -> None:
        names = sorted(file.name for file in wanted if not (is_final and (folder / file.name).is_file()))
        if names:
            say(f"Downloading {len(names)} files to {folder}")
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda name: web.download(urls[name], folder / name), names))

    finished = [file for file in listed if file.name == "finished.json"]
    get([file for file in listed if file.role in ("build", "metadata", "report", "race") and file not in finished])
    get([file for file in listed if file.role == "junit" and with_junit])
    get(finished)
    job = jobs.read(Tree.of_folder(folder), [])
    if not job.passed and not job.failures:
        get([file for file in listed if file.role == ("junit" if job.suite_started else "create")])
        job = jobs.read(Tree.of_folder(folder), [])
    if job.failures:
        get(list({file for failure in job.failures for file in files_for(failure, listed)}))
    elif not job.passed and not any(found.score >= CONVINCING for found in rules.of_job(job)):
        get([file for file in listed if file.role in CLUSTER_ROLES])
    return folder
