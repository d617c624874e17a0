"""The Prow links of a GitHub issue, and single files of Kueue's repository."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

from kueuebench.api.errors import UserError
from kueuebench.diagnose.inputs import web
from kueuebench.diagnose.inputs.prow import Address
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.source import Find

REPOSITORY = "kubernetes-sigs/kueue"
PAGE = 100
MAX_PAGES = 10
_ISSUE = re.compile(r"/([\w.-]+/[\w.-]+)/issues/(\d+)/?")
_URL = re.compile(r"""https?://[^\s<>()\[\]"'`]+""")


def issue_path(url: str) -> str | None:
    found = _ISSUE.fullmatch(urlsplit(url).path)
    return f"repos/{found[1]}/issues/{found[2]}" if found else None


def _texts(issue: str) -> Iterator[str]:
    try:
        opening = web.document(issue)
        yield opening.get("body") or ""
        for number in count(1) if opening.get("comments") else ():
            comments = web.document(f"{issue}/comments?per_page={PAGE}&page={number}")
            yield from (comment.get("body") or "" for comment in comments)
            if len(comments) < PAGE or number == MAX_PAGES:
                return
    except (AttributeError, TypeError):
        raise UserError(f"{issue} is not an issue of GitHub's API; check --github-api-url") from None


def prow_links(issue: str) -> dict[Address, str]:
    """In order. Anyone can write a link, so only its bucket and folder are used, and never its host."""
    links: dict[Address, str] = {}
    for url in (url.rstrip(".,;") for text in _texts(issue) for url in _URL.findall(text)):
        if address := Address.of(url):
            links.setdefault(Address(address.bucket, address.prefix), url)
    return links


def source(job: Job, raw: str, into: Path, notes: list[str]) -> Find:
    def find(name: str) -> Path | None:
        for commit in dict.fromkeys(filter(None, (job.commit, job.pull_head))):
            path = into / "source" / commit / name
            try:
                if not path.is_file():
                    web.download(f"{raw}/{REPOSITORY}/{commit}/{quote(name)}", path)
            except web.NotFoundError:
                continue
            except UserError as error:
                notes.append(f"The test's code could not be downloaded: {error}.")
                return None
            if commit != job.commit:
                notes.append(
                    f"The code shown is the pull request's, at {commit[:12]}. Prow tested its merge with the base "
                    "branch, whose line numbers may differ."
                )
            return path
        return None

    return find
