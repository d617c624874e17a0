"""Reads a build log: Ginkgo's failures, and the lines that tell how the job as a whole went."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry, Role
from kueuebench.diagnose.logs.layout import LogFile
from kueuebench.diagnose.logs.signatures import SIGNATURES, Signature, signature, union
from kueuebench.diagnose.suite import gotest, pasted, races
from kueuebench.diagnose.suite.failure import LOCATION, MAX_FAILURES, Failure, key_of
from kueuebench.diagnose.suite.races import Race

EACH_END = 600
"""Lines kept from each end of a failure's text. Between them, only what rules look for and objects' fields are."""
_MAX_FIELDS = 6000
_FIELD = r"^ *(- )?[a-z]\w*:( |$)|^ *- [\w./-]+$|^ +<[*\[]"
"""A line of a printed object, other than of its managedFields. Without these, one object would run into the next."""
_KEPT_PER_KIND = 20
_Span = tuple[int, int]
"""The first and the last line."""
_Kept = defaultdict[Signature, list[tuple[int, bytes]]]
_STATE = r"\[(FAILED|PANICKED!?|TIMEDOUT|INTERRUPTED|ABORTED)\]"
_PASSED = re.compile(r"\s*\u2022 \[(\d+(?:\.\d+)?) seconds\]")
_HEADER = re.compile(rf"\s*(?:\S+ |\[[^\]]+\] )?{_STATE} \[(\d+(?:\.\d+)?) seconds\]")
_MESSAGE = re.compile(rf"\s*{_STATE} (?!in \[)")
_MARK = re.compile(rf"\s*{_STATE} in \[")
_END = re.compile(r"\s*In \[[^\]]+\] at: ")
_SEPARATOR = re.compile(r"-{30}\s*$")
_PLACE = re.compile(r"(?:\[([^\]]+)\] )?(\S+\.go:\d+)")
_STRUCTURE = r"-{30}|^```|(FAILED|PANICKED!?|TIMEDOUT|INTERRUPTED|ABORTED)\]|\d seconds\]"
# The scripts echo each command that they retry, with the errors that it is to be retried for.
_ECHOED = re.compile(r"--continue-if |grep -q")
_COMPARISON = r"^\s{0,4}(Expected|(not )?to [a-z]|The function passed to )"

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
COMPLAINT = signature(r"^(ERROR|[Ee]rror|Error from server[^:]*|FATAL|fatal): ", "build")
# Other tools' last words. They tell what a job's failure was, and are no sign of its cause.
REMARK = signature(
    r"^(go: .*: |go tool |npm (error|ERR!) code|ctr: |rm: |level=error |Failed to |Internal error )"
    r"|\tERROR\t.*runner/main\.go",
    "build",
)
GINKGO_RAN = signature(r"Ginkgo (ran \d|timed out)", "build")
FENCE = signature(r"^```", "build")
PARALLEL = signature(r"Running in parallel across", "build")
GO_TEST_FAILED = signature(gotest.MARK, "build")
RACE_ACCESS = signature(races.ACCESS, "build", "race")


@dataclass
class BuildLog:
    failures: list[Failure] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    """The first and last lines of each signature."""
    tail: list[Entry] = field(default_factory=list)
    """Those of them after the last sign of progress."""
    races: list[Race] = field(default_factory=list)


def _title(entries: list[Entry]) -> tuple[list[Entry], str | None, int]:
    """The lines of a spec's name, where the spec is defined, and how many lines those take.

    Where its set-up failed, that has a place of its own, and the spec's is the one marked It.
    """
    title = entries[: next((index for index, entry in enumerate(entries) if not entry.text.strip()), 2)]
    places = [(index, found) for index, entry in enumerate(title) if (found := _PLACE.fullmatch(entry.text.strip()))]
    if not places:
        return title[:2], None, len(title[:2])
    spec = next((found[2] for _, found in places if found[1] == "It"), places[0][1][2])
    # Before 2.5, Ginkgo gave each container a line and a place of its own.
    placed = dict(places)
    end = next(index for index in range(places[0][0], len(title) + 1) if placed.keys().isdisjoint((index, index + 1)))
    return [entry for index, entry in enumerate(title[:end]) if index not in placed], spec, end


def _passed(entries: list[Entry]) -> Failure | None:
    """In parallel, Ginkgo prints how long a spec took before its name. Otherwise that comes last."""
    position, head = next(((i, head) for i, e in enumerate(entries) if (head := _PASSED.match(e.text))), (0, None))
    body = entries[1:] if position == 0 else entries[:position]
    names, spec, length = _title([*body[:2], Entry("", 0, "", ("",), "test")])
    if head is None or spec is None or not names:
        return None
    return Failure(names[0].text.strip(), "PASSED", output=body[length:], header=names[0], spec=spec).digest()


def _failure(entries: list[Entry]) -> Failure | None:
    position, head = next(
        ((index, head) for index, entry in enumerate(entries) if (head := _HEADER.match(entry.text))), (0, None)
    )
    if head is None:
        return None
    after = entries[position + 1 :]
    names, spec, length = _title(after)
    starts = (i for mark in (_MESSAGE, pasted.UNMARKED) for i in range(length, len(after)) if mark.match(after[i].text))
    begins = next(starts, len(after))
    ends = next((index for index in range(begins, len(after)) if _END.match(after[index].text)), len(after))
    output = entries[:position] + after[length:begins]
    located_by = after[ends] if ends < len(after) else next((e for e in output if _MARK.match(e.text)), None)
    location = LOCATION.search(located_by.text) if located_by else None
    failed_at = lines.ginkgo_time(located_by.text) if located_by else None
    state = head[1].rstrip("!")
    return Failure(
        name=" ".join(entry.text.strip() for entry in names) or entries[position].text,
        state=state,
        # A panic's value and stack follow the line that ends other messages.
        message=after[begins : ends + 60 if state == "PANICKED" else ends],
        output=output,
        header=names[0] if names else entries[position],
        spec=spec,
        location=location[0] if location else None,
        located_by=located_by,
        started_at=failed_at and failed_at - float(head[2]),
        failed_at=failed_at,
    ).digest()


def _read_spans(path: Path, name: str, spans: list[_Span], notes: list[str]) -> list[list[Entry]]:
    wanted = rf"{union(SIGNATURES)}|{_STRUCTURE}|STEP:|Created namespace|\.go:\d+.* @ "
    found: list[list[Entry]] = [[] for _ in spans]
    fields: Counter[int] = Counter()
    for block in reading.blocks(path, notes):
        for (first, last), entries in zip(spans, found, strict=True):
            inside = range(max(first - block.first, 0), min(last + 1 - block.first, len(block.lines)))
            if not inside:
                continue
            middle = range(first + EACH_END - block.first, last - EACH_END - block.first)
            chosen = {index for index in (*inside[:EACH_END], *inside[-EACH_END - 1 :]) if index not in middle}
            if middle:
                # With the lines after it, which give a failure's name and the start of its message.
                marks = [index + more for index in block.matching(f"{_STRUCTURE}|{_COMPARISON}") for more in range(8)]
                others = block.matching(wanted)[-EACH_END:] if len(entries) - fields[first] < 4 * EACH_END else []
                chosen.update(index for index in marks[:EACH_END] + others if index in inside)
                added = [index for index in block.matching(_FIELD) if index in inside and index not in chosen]
                del added[_MAX_FIELDS - fields[first] :]
                chosen.update(added)
                fields[first] += len(added)
            entries += [Entry.of(name, block.first + index, block.lines[index], "test") for index in sorted(chosen)]
        if block.first + len(block.lines) > max(last for _, last in spans):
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


class _Blocks:
    """Follows the blocks between Ginkgo's rules of dashes, or an issue's fences."""

    def __init__(self) -> None:
        self.begins = 1
        self.last_rule = 0
        self.failed: list[tuple[_Span, _Span | None]] = []
        """Each with the block of the spec before it."""
        self.passed: list[_Span] = []
        self._last_spec: _Span | None = None
        self._ending: str | None = None

    def take(self, block: reading.Block, indexes: list[int]) -> None:
        for index in indexes:
            text = lines.ANSI.sub("", block.lines[index][-500:].decode(errors="replace"))
            line = block.first + index
            if _SEPARATOR.search(text) or text.startswith("```"):
                self.close(line - 1)
                self.begins = line + 1
                self.last_rule = self.last_rule if text.startswith("```") else line
            elif _HEADER.match(text):
                if self._ending == "failed":
                    self.close(line - 1)
                    self.begins = line
                self._ending = "failed"
            elif _PASSED.match(text):
                self._ending = self._ending or "passed"
            elif "Running Suite:" in text:
                self._last_spec = None

    def close(self, last: int) -> None:
        span = (self.begins, last)
        if self._ending == "failed" and len(self.failed) <= MAX_FAILURES:
            self.failed.append((span, self._last_spec))
        elif self._ending == "passed":
            self.passed.append(span)
        if self._ending:
            self._last_spec = span
        self._ending = None


def _failures(path: Path, name: str, blocks: _Blocks, notes: list[str], *, is_serial: bool) -> list[Failure]:
    """In parallel, the block before a spec's is of whichever process ended one last."""
    spans = sorted({span for own, before in blocks.failed for span in (own, before if is_serial else None) if span})
    texts = dict(zip(spans, _read_spans(path, name, spans, notes), strict=True)) if spans else {}
    specs = {span: _failure(text) or _passed(text) for span, text in texts.items()}
    failures = []
    for own, before in blocks.failed:
        if failure := specs[own]:
            failure.previous = specs[before] if before and is_serial else None
            failures.append(failure)
    return failures


def _races(path: Path, name: str, accesses: list[int], notes: list[str]) -> list[Race]:
    if not accesses:
        return []
    texts = _read_spans(path, name, [(line, line + races.REPORT_LINES) for line in accesses], notes)
    by_line = {entry.line: entry for text in texts for entry in text}
    return races.read([by_line[line] for line in sorted(by_line)])


def read(path: Path, name: str, notes: list[str], role: Role = "build") -> BuildLog:
    blocks = _Blocks()
    kept: _Kept = defaultdict(list)
    progress = end = 0
    own = [kind for kind in SIGNATURES if role in kind.roles]
    others = [kind for kind in SIGNATURES if kind not in own]
    for block in reading.blocks(path, notes):
        end = block.first + len(block.lines) - 1
        found = block.matching(f"{union(own)}|{_STRUCTURE}")
        blocks.take(block, block.matching(f"{_STRUCTURE}|Running Suite:", found))
        _keep(block, found, own, kept)
        started = (line for kind in (PROGRESS, SUITE_STARTED) for line, _ in kept[kind][-1:])
        progress = max(blocks.last_rule, *started, 0)
        # The signatures of the cluster's logs count only in the tail.
        tail = list(range(max(0, progress + 1 - block.first), len(block.lines)))
        _keep(block, block.matching(union(others), tail), others, kept)
    blocks.close(end)
    by_line = sorted({line: data for same in kept.values() for line, data in same}.items())
    entries = [Entry.of(name, line, data, role) for line, data in by_line]
    return BuildLog(
        failures=_failures(path, name, blocks, notes, is_serial=not kept[PARALLEL]),
        entries=entries,
        tail=[entry for entry in entries if entry.line > progress and not _ECHOED.search(entry.text)],
        races=_races(path, name, [line for line, _ in kept[RACE_ACCESS][:_KEPT_PER_KIND]], notes),
    )


def passing(path: Path, file: LogFile, key: str) -> Failure | None:
    """A run of that test which passed. Colour can part a spec's own words from those of its containers."""
    blocks = _Blocks()
    naming: list[int] = []
    end = 0
    for block in reading.blocks(path, []):
        end = block.first + len(block.lines) - 1
        blocks.take(block, block.matching(_STRUCTURE))
        naming += [block.first + index for index in block.matching(rf"\Q{' '.join(key.split()[-2:])}\E")]
    blocks.close(end)
    named = set(naming)
    spans = [span for span in blocks.passed if not named.isdisjoint((span[0], span[0] + 1))][:MAX_FAILURES]
    specs = map(_passed, _read_spans(path, file.name, spans, []) if spans else [])
    return next((spec for spec in specs if spec and key_of(spec.name) == key), None)
