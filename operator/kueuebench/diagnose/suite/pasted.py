"""Reads failures from text that was pasted from Prow's page or an issue, where Ginkgo's own framing is gone."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.suite import gotest, titles
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, Failure
from kueuebench.diagnose.suite.titles import Title

MAX_LINES = 30_000
UNNAMED = "An unnamed test"
_FEW_LINES = 12
_STATES = "FAILED|PANICKED|TIMEDOUT|INTERRUPTED"
_MARKED = re.compile(rf"[\s`]*(?:\{{\s*\w* +)?(?=\[({_STATES})!?\] (?!in \[|\[\d))")
# Older pages print the message twice, with this between.
_AGAIN = re.compile(rf" (?:failed|panicked|timedout|interrupted) \[({_STATES})!?\] ")
_BRACE = re.compile(r"[\s`]*\{")
UNMARKED = re.compile(
    r"[\s`]*\{?\s*(?=(?:Timed out|Failed|Told to stop trying) after \d|Expected\s*$"
    r"|Expected (?:success|object|an error|\w+Error,|(?:not )?to contain metric)|Error matcher expects"
    r"|Unexpected error:|The (?:function|matcher) passed to |Test Panicked)|\{(?=\s*&?[\w.\[\]]+\{$)"
)
_OF_GO_TEST = re.compile(r"\s*[\w.-]+_test\.go:\d+: |\s*WARNING: DATA RACE")
_GO_TEST = re.compile(r"(?:(\S*/\S+):? )?(Test[A-Z_][^\s`]*)")
_LAST = re.compile(r"\s*In \[[^\]]+\] at: ")
_FENCE = re.compile(r"\s*```")
_NEXT = re.compile(rf"\s*```|-{{30}}|.*Suite: .*\[[A-Z]|\{{(?:Timed out| failed)|\s*\[(?:{_STATES})\] ")
_OVER = re.compile(r"\}\s*$|\*\*\w.*\*\*|\s*/\S+\.go:\d+$")
_SUMMARY = re.compile(r"\s*\[(?:FAIL|PANICKED!|TIMEDOUT|INTERRUPTED)\] (.*\[[A-Z].*)")
_QUOTE_MARK = re.compile(r"^> ?")


def _end(entries: list[Entry], start: int) -> int:
    """The line that says where it failed. Without one, it is the first that cannot be the message's."""
    ends = (i for i in range(start + 1, len(entries)) if _LAST.match(entries[i].text) or _NEXT.match(entries[i].text))
    end = next(ends, len(entries))
    if end < len(entries) and _LAST.match(entries[end].text):
        return end
    return next((index for index in range(start + 1, end) if _OVER.match(entries[index].text)), end)


def _first_copy(entries: list[Entry], skip: int) -> list[Entry]:
    message = [replace(entries[0], text=entries[0].text[skip:]), *entries[1:]]
    for index, entry in enumerate(message):
        if again := _AGAIN.search(entry.text):
            return [*message[:index], replace(entry, text=entry.text[: again.start()])]
    # A paste can end between the two copies.
    if _BRACE.match(entries[0].text) and not _MARKED.match(entries[0].text):
        message[-1] = replace(message[-1], text=message[-1].text.removesuffix(" failed"))
    return message


def _failure(before: list[Entry], message: list[Entry], rest: list[Entry], state: str) -> Failure:
    failure = Failure(UNNAMED, state, message, is_excerpt=True)
    if named := titles.marked(before):
        failure.name, failure.header = named[-1]
    failure.output = [entry for entry in before if re.search(r'STEP: |"msg"=|\t\{"', entry.text)]
    if rest and not _NEXT.match(rest[0].text) and (place := LOCATION.search(rest[0].text)):
        failure.located_by, failure.location = rest[0], place[0]
        failure.failed_at = lines.ginkgo_time(rest[0].text)
        if state == "PANICKED":
            failure.message += rest[1 : _end(rest, 0)]
    return failure.digest()


def _beginning(entries: list[Entry], index: int, repeated: dict[str, str], needs_mark: bool) -> tuple[int, str] | None:
    """If a message begins in this line: its column, and the test's state."""
    text = entries[index].text
    if marked := _MARKED.match(text):
        return marked.end(), marked[1]
    brace = _BRACE.match(text)
    if brace and (state := repeated.get(_AGAIN.split(text[brace.end() :])[0].strip())):
        return brace.end(), state
    is_prose = text.strip() == "Expected" and "<" not in "".join(e.text for e in entries[index + 1 : index + 2])
    if not (needs_mark or is_prose) and (unmarked := UNMARKED.match(text)):
        return unmarked.end(), "PANICKED" if "Test Panicked" in text else "FAILED"
    again = _AGAIN.search(text)
    return (again.end(), again[1]) if again else None


def _of_ginkgo(entries: list[Entry], *, needs_mark: bool) -> list[Failure]:
    repeated = {e.text[again.end() :].strip(): again[1] for e in entries if (again := _AGAIN.search(e.text))}
    repeated.pop("", None)
    failures: list[Failure] = []
    since = index = 0
    while index < len(entries) and len(failures) <= MAX_FAILURES:
        if beginning := _beginning(entries, index, repeated, needs_mark):
            skip, state = beginning
            end = _end(entries, index)
            failures.append(_failure(entries[since:index], _first_copy(entries[index:end], skip), entries[end:], state))
            since = index = end
        else:
            index += 1
    return failures


def _of_an_ending(entries: list[Entry]) -> list[Failure]:
    """A message whose first lines were not pasted."""
    end = next((i for i, entry in enumerate(entries) if _LAST.match(entry.text) and LOCATION.search(entry.text)), None)
    if end is None:
        return []
    start = max((index + 1 for index in range(end) if _NEXT.match(entries[index].text)), default=0)
    return [_failure(entries[:start], entries[start:end], entries[end:], "FAILED")]


def _of_summary(entries: list[Entry]) -> list[Failure]:
    """Ginkgo's last lines name each failure and its place, and no more."""
    failures = []
    for entry, after in pairwise(entries):
        if (named := _SUMMARY.match(entry.text)) and (place := LOCATION.fullmatch(after.text.strip())):
            failures.append(
                Failure(named[1].strip(), header=entry, location=place[0], located_by=after, is_excerpt=True)
            )
    return failures


def _of_go_test(entries: list[Entry]) -> list[Failure]:
    """A complaint without the line that names its test. The prose before it may."""
    start = next((index for index, entry in enumerate(entries) if _OF_GO_TEST.match(entry.text)), None)
    if start is None:
        return []
    message = entries[start : _end(entries, start)]
    named = [(found, entry) for entry in entries[:start] if (found := _GO_TEST.search(entry.text))]
    if not named:
        return [] if "DATA RACE" in message[0].text else [gotest.failure(UNNAMED, "", None, message)]
    found, header = named[-1]
    return [gotest.failure(found[2], (found[1] or "").strip("`:"), header, message)]


def fenced(entries: list[Entry]) -> list[Entry]:
    """The lines in an issue's blocks of code."""
    fences = [index for index, entry in enumerate(entries) if _FENCE.match(entry.text)]
    return [entry for start, end in zip(fences[::2], fences[1::2], strict=False) for entry in entries[start + 1 : end]]


def _of_a_title(entries: list[Entry]) -> list[Failure]:
    """An issue that names the test, and quotes no more than its error."""
    named = titles.marked(entries)
    quoted = [entry for entry in fenced(entries) if all(entry is not title.entry for title in named)]
    if not named or len(quoted) > _FEW_LINES or not (quoted or "Suite" in named[0].entry.text):
        return []
    return [Failure(named[0].name, message=quoted, header=named[0].entry, is_excerpt=True).digest()]


def _name_the_rest(failures: list[Failure], entries: list[Entry]) -> None:
    """Ginkgo's summary names a failure by its place. A lone one may be named anywhere in the text."""
    summary = {each.location: Title(each.name, each.header) for each in _of_summary(entries) if each.header}
    for failure in (failure for failure in failures if failure.header is None):
        title = summary.get(failure.location)
        if not title and len(failures) == 1:
            title = next(iter(titles.marked(entries)), None)
        if not title and failure is failures[0]:
            title = titles.in_prose(entries)
        if title:
            failure.name, failure.header = title
        elif failure.location:
            failure.name = f"The test at {failure.location.rpartition('/')[2]}"


def lines_of(path: Path, name: str, notes: list[str]) -> list[Entry]:
    """There are none if it is too long to have been pasted."""
    entries: list[Entry] = []
    for block in reading.blocks(path, notes):
        if len(entries) + len(block.lines) > MAX_LINES:
            return []
        entries += [Entry.of(name, block.first + index, line, "test") for index, line in enumerate(block.lines)]
    for entry in entries:
        entry.text = _QUOTE_MARK.sub("", entry.text)
    return entries


def read(entries: list[Entry], *, is_whole_log: bool) -> list[Failure]:
    """In a whole log, a line that only looks like a failure's first is not taken for one."""
    failures = _of_ginkgo(entries, needs_mark=is_whole_log) or _of_an_ending(entries)
    _name_the_rest(failures, entries)
    failures = failures or _of_summary(entries)
    return failures or ([] if is_whole_log else _of_go_test(entries) or _of_a_title(entries))
