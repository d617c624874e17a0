"""Reads failures from text that was pasted from Prow's page or an issue, where Ginkgo's own framing is gone."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.suite import gotest
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, NODE, Failure

MAX_LINES = 30_000
UNNAMED = "An unnamed test"
_STATES = "FAILED|PANICKED|TIMEDOUT|INTERRUPTED"
_MARKED = re.compile(rf"\s*(?:\{{\s*\w* +)?(?=\[({_STATES})!?\] (?!in \[|\[\d))")
# Older pages print the message twice, with this between.
_AGAIN = re.compile(rf" (?:failed|panicked|timedout|interrupted) (?=\[({_STATES})!?\] )")
_UNMARKED = re.compile(
    r"\s*\{?\s*(?=(?:Timed out|Failed|Told to stop trying) after \d|Expected\s*$|Expected (?:success|object|an error)"
    r"|Unexpected error:|The (?:function|matcher) passed to |Test Panicked)|\{(?=\s*&?[\w.\[\]]+\{$)"
)
_OF_GO_TEST = re.compile(r"\s*[\w.-]+_test\.go:\d+: ")
_GO_TEST = re.compile(r"(?:(\S*/\S+):? )?(Test[A-Z_][^\s`]*)")
_LAST = re.compile(r"\s*In \[[^\]]+\] at: ")
_OVER = re.compile(r"\s*```|\}\s*$|-{30}")
_SUMMARY = re.compile(r"\s*\[(?:FAIL|PANICKED!|TIMEDOUT|INTERRUPTED)\] (.*\[[A-Z].*)")
_ASKS_FOR_NAME = re.compile(r"Which tests? (?:is|are) (?:flak|fail)", re.IGNORECASE)
_DECORATION = re.compile(r"\s*expand_(?:less|more).*|^\W*\[FAIL\] |^[\s>*#-]+")


def _name(before: list[Entry]) -> tuple[str, Entry | None]:
    """The nearest line that is titled as a spec, or else the answer to the issue form's question."""
    titles = [entry for entry in before if NODE.search(entry.text) and not LOCATION.search(entry.text)]
    said = [entry for entry in before if entry.text.strip(" `\t")]
    answers = [after for entry, after in pairwise(said) if _ASKS_FOR_NAME.search(entry.text)]
    if not (titles or answers):
        return UNNAMED, None
    title = (titles or answers)[-1]
    quoted = [part for part in re.split(r'[`"]', title.text) if NODE.search(part)] if title.text.count("`") else []
    name = _DECORATION.sub("", (quoted or [title.text])[0])
    # Prow puts the suite, and its node image, before the name.
    return re.sub(r"^.*Suite: (?:\S+: )?(?=\[)", "", name).strip(" `.\t"), title


def _message(entries: list[Entry], start: int, skip: int) -> tuple[list[Entry], int]:
    """And the index of the line that ends it. Of a message that is printed twice, it is the first copy."""
    message: list[Entry] = []
    is_repeat = False
    for index in range(start, len(entries)):
        entry = entries[index]
        if index > start and (_LAST.match(entry.text) or _OVER.match(entry.text)):
            return message, index
        text = entry.text[skip:] if index == start else entry.text
        again = _AGAIN.search(text)
        if not is_repeat:
            message.append(replace(entry, text=text[: again.start()] if again else text))
        is_repeat = is_repeat or again is not None
    return message, len(entries)


def _failure(before: list[Entry], message: list[Entry], rest: list[Entry], state: str) -> Failure:
    name, header = _name(before)
    failure = Failure(name, state, message, header=header, is_excerpt=True)
    failure.output = [entry for entry in before if re.search(r'STEP: |"msg"=|\t\{"', entry.text)]
    if rest and _LAST.match(rest[0].text) and (place := LOCATION.search(rest[0].text)):
        failure.located_by, failure.location = rest[0], place[0]
        failure.failed_at = lines.ginkgo_time(rest[0].text)
        if state == "PANICKED":
            failure.message += [entry for entry in rest[1:60] if not _OVER.match(entry.text)]
        if header is None:
            failure.name = f"The test at {place[0].rpartition('/')[2]}"
    return failure.digest()


def _of_ginkgo(entries: list[Entry], *, needs_mark: bool) -> list[Failure]:
    failures: list[Failure] = []
    since = index = 0
    while index < len(entries) and len(failures) <= MAX_FAILURES:
        text = entries[index].text
        marked = _MARKED.match(text)
        is_prose = text.strip() == "Expected" and "<" not in "".join(e.text for e in entries[index + 1 : index + 2])
        if begins := marked or (None if needs_mark or is_prose else _UNMARKED.match(text)):
            message, end = _message(entries, index, begins.end())
            state = marked[1] if marked else "PANICKED" if "Test Panicked" in text else "FAILED"
            failures.append(_failure(entries[since:index], message, entries[end:], state))
            since = index = end
        index += 1
    return failures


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
    message, _ = _message(entries, start, 0)
    named = [(found, entry) for entry in entries[:start] if (found := _GO_TEST.search(entry.text))]
    if not named:
        return [gotest.failure(UNNAMED, "", None, message)]
    found, header = named[-1]
    return [gotest.failure(found[2], (found[1] or "").strip("`:"), header, message)]


def read(path: Path, name: str, notes: list[str], *, is_whole_log: bool) -> list[Failure]:
    """In a whole log, a line that only looks like a failure's first is not taken for one."""
    entries: list[Entry] = []
    for block in reading.blocks(path, notes):
        entries += [Entry.of(name, block.first + index, line, "test") for index, line in enumerate(block.lines)]
        if len(entries) > MAX_LINES:
            return []
    failures = _of_ginkgo(entries, needs_mark=is_whole_log) or _of_summary(entries)
    return failures or ([] if is_whole_log else _of_go_test(entries))
