"""Reads a build log: Ginkgo's failures, and the lines that tell how the job as a whole went."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry, Role
from kueuebench.diagnose.logs.signatures import SIGNATURES, Signature, signature, union
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, Failure

EACH_END = 600
"""Lines kept from each end of a failure's text. Between them, only lines that some rule looks for are kept."""
_KEPT_PER_KIND = 20
_Kept = defaultdict[Signature, list[tuple[int, bytes]]]
_STATE = r"\[(FAILED|PANICKED!?|TIMEDOUT|INTERRUPTED|ABORTED)\]"
_HEADER = re.compile(rf"(?:\S+ |\[[^\]]+\] )?{_STATE} \[(\d+(?:\.\d+)?) seconds\]")
_MESSAGE = re.compile(rf"\s*{_STATE} (?!in \[)")
_MARK = re.compile(rf"\s*{_STATE} in \[")
_END = re.compile(r"\s*In \[[^\]]+\] at: ")
_SEPARATOR = re.compile(r"-{30}\s*$")
_STRUCTURE = r"-{30}|(FAILED|PANICKED!?|TIMEDOUT|INTERRUPTED|ABORTED)\]"

SUITE_STARTED = signature(r"Running Suite:", "build")
PASSED = signature(r"SUCCESS!|Test Suite Passed|EXIT_VALUE=0", "build")
FAILED = signature(
    r"FAIL!|Test Suite Failed|--- FAIL|make(\[\d+\])?: \*\*\*|EXIT_VALUE=[1-9]|WARNING: DATA RACE"
    r"|Process did not finish|Entrypoint received interrupt|Ginkgo timed out",
    "build",
)
# After one of these, whatever went wrong before it has been got over.
PROGRESS = signature(r"retry \[\d+/\d+\]: |Creating cluster |serverside-applied|condition met", "build")
COMMIT = signature(r'(GIT_COMMIT="?|GitCommit=)([0-9a-f]{40})', "build")
NODES = signature(r"Deleted nodes: \[", "build")


@dataclass
class BuildLog:
    failures: list[Failure] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    """The first and last lines of each signature."""
    tail: list[Entry] = field(default_factory=list)
    """Those of them after the last sign of progress."""


def _failure(entries: list[Entry]) -> Failure | None:
    position, head = next(
        ((index, head) for index, entry in enumerate(entries) if (head := _HEADER.match(entry.text))), (0, None)
    )
    if head is None:
        return None
    after = entries[position + 1 :]
    title = after[: next((index for index, entry in enumerate(after) if not entry.text.strip()), 2)]
    names = [entry for entry in title if not LOCATION.fullmatch(entry.text.strip())]
    places = [entry.text.strip() for entry in title if entry not in names]
    begins = next((index for index, entry in enumerate(after) if _MESSAGE.match(entry.text)), len(after))
    ends = next((index for index in range(begins, len(after)) if _END.match(after[index].text)), len(after))
    output = entries[:position] + after[len(title) : begins]
    located_by = after[ends] if ends < len(after) else next((e for e in output if _MARK.match(e.text)), None)
    location = LOCATION.search(located_by.text) if located_by else None
    failed_at = lines.ginkgo_time(located_by.text) if located_by else None
    state = head[1].rstrip("!")
    return Failure(
        name=" ".join(entry.text.strip() for entry in names) or entries[position].text,
        state=state,
        # A panic's value and stack follow the line that ends other messages.
        message=after[begins : ends + 8 if state == "PANICKED" else ends],
        output=output,
        header=names[0] if names else entries[position],
        spec=places[-1] if places else None,
        location=location[0] if location else None,
        located_by=located_by,
        started_at=failed_at and failed_at - float(head[2]),
        failed_at=failed_at,
    ).digest()


def _read_spans(path: Path, name: str, spans: list[tuple[int, int]], notes: list[str]) -> list[list[Entry]]:
    wanted = rf"{union(SIGNATURES)}|{_STRUCTURE}|STEP:|Created namespace|\.go:\d+.* @ "
    found: list[list[Entry]] = [[] for _ in spans]
    for block in reading.blocks(path, notes):
        for (first, last), entries in zip(spans, found, strict=True):
            inside = range(max(first - block.first, 0), min(last + 1 - block.first, len(block.lines)))
            if not inside:
                continue
            middle = range(first + EACH_END - block.first, last - EACH_END - block.first)
            chosen = {index for index in (*inside[:EACH_END], *inside[-EACH_END - 1 :]) if index not in middle}
            if middle:
                # With the lines after it, which give a failure's name and the start of its message.
                marks = [index + more for index in block.matching(_STRUCTURE) for more in range(8)]
                others = block.matching(wanted)[-EACH_END:] if len(entries) < 4 * EACH_END else []
                chosen.update(index for index in marks[:EACH_END] + others if index in inside)
            entries += [Entry.of(name, block.first + index, block.lines[index], "test") for index in sorted(chosen)]
        if block.first + len(block.lines) > spans[-1][1]:
            break
    return found


def _keep(block: reading.Block, found: list[int], kinds: list[Signature], kept: _Kept) -> None:
    """The first and last few lines of each kind. Sorting them in RE2 keeps a log that is full of them quick to read."""
    chosen = reading.Block(0, [block.lines[index] for index in found])
    for kind in kinds if found else ():
        hits = [found[index] for index in chosen.matching(kind.pattern.pattern)]
        ends = sorted({*hits[:_KEPT_PER_KIND], *hits[-_KEPT_PER_KIND:]})
        kept[kind] += [(block.first + index, block.lines[index][:MAX_KEPT]) for index in ends]
        del kept[kind][_KEPT_PER_KIND:-_KEPT_PER_KIND]


def read(path: Path, name: str, notes: list[str], role: Role = "build") -> BuildLog:
    spans: list[tuple[int, int]] = []
    kept: _Kept = defaultdict(list)
    begins, failing, progress, end = 1, False, 0, 0
    own = [kind for kind in SIGNATURES if role in kind.roles]
    others = [kind for kind in SIGNATURES if kind not in own]
    for block in reading.blocks(path, notes):
        end = block.first + len(block.lines) - 1
        found = block.matching(f"{union(own)}|{_STRUCTURE}")
        structure = block.matching(_STRUCTURE, found)
        for index in structure:
            text = lines.ANSI.sub("", block.lines[index][-500:].decode(errors="replace"))
            if _SEPARATOR.search(text):
                spans += [(begins, block.first + index - 1)] if failing and len(spans) <= MAX_FAILURES else []
                begins, failing = block.first + index + 1, False
            elif _HEADER.match(text):
                failing = True
        _keep(block, found, own, kept)
        progress = max(begins - 1, *(line for kind in (PROGRESS, SUITE_STARTED) for line, _ in kept[kind][-1:]), 0)
        # The signatures of the cluster's logs count only in the tail.
        tail = list(range(max(0, progress + 1 - block.first), len(block.lines)))
        _keep(block, block.matching(union(others), tail), others, kept)
    spans += [(begins, end)] if failing else []
    by_line = sorted({line: data for same in kept.values() for line, data in same}.items())
    entries = [Entry.of(name, line, data, role) for line, data in by_line]
    failures = [_failure(text) for text in _read_spans(path, name, spans, notes)] if spans else []
    return BuildLog(list(filter(None, failures)), entries, [entry for entry in entries if entry.line > progress])
