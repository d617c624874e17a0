"""One pass over the cluster's logs, which hands each case the lines that bear on it, in bounded memory."""

import re
from collections import Counter
from dataclasses import dataclass, field

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import describe, lines, reading
from kueuebench.diagnose.logs.entry import MAX_KEPT, Entry
from kueuebench.diagnose.logs.layout import KUEUE_NAMESPACE, LogFile, Tree
from kueuebench.diagnose.logs.signatures import CONTAINER_DIED, CONTAINER_STARTED, SIGNATURES, Signature, union

# Of the lines of one kind about one object, this many are kept from each end of before, during and after the wait.
EACH_END = 16
BYTES_PER_ROLE = 8 << 20
ENTRY_BYTES = 400
MAX_CONTAINERS = 500
LOOK_BACK_SECONDS = 600
LOOK_AHEAD_SECONDS = 180
_CONTAINER_ID = re.compile(r"[0-9a-f]{64}")
_Key = tuple[Signature, str | None, int, str | None]


def _naming(names: set[str]) -> str:
    return rf"(?:^|[^-a-z0-9])({'|'.join(map(re.escape, sorted(names)))})(?:[^-a-z0-9]|$)"


@dataclass
class _Shelf:
    case: Case
    kept: dict[_Key, list[Entry]] = field(default_factory=dict)


class _Pass:
    def __init__(self, tree: Tree, cases: list[Case], near: float, notes: list[str]) -> None:
        self._tree, self._near, self._notes = tree, near, notes
        self._shelves = [_Shelf(case) for case in cases]
        self._names = {KUEUE_NAMESPACE, *(name for case in cases for name in case.failure.namespaces)}
        self._everything = any(case.is_whole_cluster for case in cases)
        self._pod_of_container: dict[str, str] = {}
        self._spent: Counter[tuple[str, bool]] = Counter()

    def _entry(self, file: LogFile, block: reading.Block, index: int) -> Entry:
        entry = Entry.of(file.name, block.first + index, block.lines[index], file.role, self._near)
        entry.node = file.node
        if parts := block.parts.get(index):
            entry.raw = tuple(part[:MAX_KEPT].decode(errors="replace") for part in parts[:4])
        return entry

    def _identify(self, entry: Entry, kind: Signature) -> None:
        """containerd knows a container by its ID alone; the kubelet, which is read first, says whose that is."""
        entry.subject = lines.subject(entry.text)
        if kind in (CONTAINER_STARTED, CONTAINER_DIED):
            found = _CONTAINER_ID.search(entry.text)
            if found and entry.subject and len(self._pod_of_container) < MAX_CONTAINERS:
                self._pod_of_container[found[0]] = entry.subject
        elif entry.role == "containerd" and not entry.subject:
            pods = map(self._pod_of_container.get, _CONTAINER_ID.findall(entry.text))
            entry.subject = next(filter(None, pods), None)

    def _keep(self, shelf: _Shelf, entry: Entry, kind: Signature, named: set[str]) -> None:
        case, at = shelf.case, entry.at
        own = case.is_whole_cluster or KUEUE_NAMESPACE in named or not named.isdisjoint(case.failure.namespaces)
        if not (own or kind.anywhere) or (at and at > case.failed_at + LOOK_AHEAD_SECONDS):
            return
        if at and not own and entry.subject and at < case.wait_start - LOOK_BACK_SECONDS:
            return
        period = 0 if not at or at < case.wait_start else 1 if at <= case.failed_at else 2
        key, account = (kind, entry.node, period, entry.subject), (entry.role, own)
        if self._spent[account] > BYTES_PER_ROLE:
            case.crowded.add(account)
            key = key if key in shelf.kept else (kind, None, period, None)
        kept = shelf.kept.setdefault(key, [])
        kept.append(entry)
        self._spent[account] += len(entry.text) + ENTRY_BYTES
        if len(kept) > (2 if self._spent[account] > 2 * BYTES_PER_ROLE else 2 * EACH_END):
            self._spent[account] -= len(kept.pop(len(kept) // 2).text) + ENTRY_BYTES

    def read(self, file: LogFile) -> None:
        shelves = [shelf for shelf in self._shelves if file in shelf.case.files]
        if file.role == "describe":
            for entry in describe.entries(self._tree, file, self._notes):
                for shelf in shelves:
                    shelf.case.entries.append(entry)
            return
        kinds = [kind for kind in SIGNATURES if file.role in kind.roles]
        wanted, anywhere = union(kinds), union([kind for kind in kinds if kind.anywhere])
        naming = _naming(self._names | (set(self._pod_of_container) if file.role == "containerd" else set()))
        names, last = re.compile(_naming(self._names)), None
        for block in reading.blocks(self._tree.path(file), self._notes, cri=file.pod is not None):
            found = block.matching(wanted) if kinds else []
            if not self._everything:
                found = block.matching(f"{naming}|{anywhere}" if anywhere else naming, found)
            for index in found:
                entry = self._entry(file, block, index)
                if kind := next((kind for kind in kinds if entry in kind), None):
                    self._identify(entry, kind)
                    named = {entry.subject.partition("/")[0]} if entry.subject else set(names.findall(entry.text))
                    for shelf in shelves:
                        self._keep(shelf, entry, kind, named)
            tail = (self._entry(file, block, index) for index in reversed(range(len(block.lines))[-50:]))
            last = next((entry for entry in tail if entry.at), last)
        for shelf in shelves if last else []:
            shelf.case.last_lines[file.name] = last  # type: ignore[assignment]

    def finish(self) -> None:
        for shelf in self._shelves:
            shelf.case.entries += [entry for kept in shelf.kept.values() for entry in kept]
            shelf.case.entries.sort(key=lambda entry: (entry.time, entry.file, entry.line))
            for role, _ in sorted(shelf.case.crowded):
                self._notes.append(f"The {role} logs are about too many objects to follow each, so some were left out.")


def gather(tree: Tree, cases: list[Case], near: float, notes: list[str]) -> None:
    one_pass = _Pass(tree, cases, near, notes)
    needed = {file for case in cases for file in case.files}
    for file in sorted(needed, key=lambda file: (file.role != "kubelet", file.name)):
        one_pass.read(file)
    one_pass.finish()
