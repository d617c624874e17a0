"""Finds a spec's name in what people write around a failure."""

import re
from itertools import pairwise
from typing import NamedTuple

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.suite.failure import LOCATION, NODE

_MAX_LENGTH = 1000
_ASKS_FOR_NAME = re.compile(r"Which tests? (?:is|are) (?:flak|fail)", re.IGNORECASE)
_NO_ANSWER = re.compile(r"\s*(?:\*\*.*\*\*.*:|#|https?://|(?:pull|periodic)-|/kind|\{|\[FAILED\])")
_UNSAID = re.compile(r"[\s`]*$|\s*<!--|\s*```\w*$")
# Prow puts the suite, and its node image, before the name.
_SUITE = re.compile(r"^.*Suite(?:: (?:\S+: )?|\.)(?=\[)")
_MARKUP = re.compile(r"\s*expand_(?:less|more).*|\]\(http.*|</?(?:summary|details|b|code)>|\*\*|\t.*\ds$")
_LEAD = re.compile(r"^[\s>*#-]*(?:\[FAIL\] )?(?:\[?(?i:fl[ae]k)[^\]:]{0,30}[\]:]:? ?)?")
_QUOTED = re.compile(r'`([^`]+)`|"(.+)"')
_READS_AS_A_SPEC = re.compile(r"\w.* (?:when|[Ss]hould) \w+ ")


class Title(NamedTuple):
    name: str
    entry: Entry


def _quoted(text: str) -> list[str]:
    return [found[1] or found[2] for found in _QUOTED.finditer(text)]


def _title(entry: Entry) -> Title:
    text = _MARKUP.sub("", entry.text.strip())
    text = next((part for part in _quoted(text) if NODE.search(part)), text)
    return Title(_LEAD.sub("", _SUITE.sub("", text)).strip(" `.\t"), entry)


def marked(entries: list[Entry]) -> list[Title]:
    """The lines that name a spec as Ginkgo does, with its [It] or the part that failed."""
    short = (entry for entry in entries if len(entry.text) < _MAX_LENGTH and NODE.search(entry.text))
    return [_title(e) for e in short if not LOCATION.search(e.text) and not re.search(r"\] (at:|PASSED)", e.text)]


def in_prose(entries: list[Entry]) -> Title | None:
    """The answer to the issue form's question, or else a quotation or a heading that reads as a spec's name."""
    said = [entry for entry in entries if len(entry.text) < _MAX_LENGTH and not _UNSAID.match(entry.text)]
    for entry, after in pairwise(said):
        if _ASKS_FOR_NAME.search(entry.text) and not _NO_ANSWER.match(after.text):
            return _title(after)
    for entry in (entry for entry in said if not entry.text[0].isspace() and "{" not in entry.text):
        headings = [_title(entry).name] if entry.text.startswith("# ") else []
        if name := next(filter(_READS_AS_A_SPEC.match, _quoted(entry.text) + headings), None):
            return Title(name.rstrip("."), entry)
    return None
