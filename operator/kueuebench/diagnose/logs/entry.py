"""A line that was kept, and how it is quoted."""

import re
from dataclasses import dataclass
from typing import Literal

from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.model import Citation

Role = Literal[
    "build",
    "create",
    "race",
    "report",
    "junit",
    "metadata",
    "describe",
    "kubelet",
    "containerd",
    "scheduler",
    "controller-manager",
    "apiserver",
    "etcd",
    "kueue",
    "controller",
    "pod",
    "test",
]
MAX_QUOTE = 280
MAX_KEPT = 32_000
_CONTEXT = 100
# A quotation spans no colour code, control character or undecodable byte, so it is in the line however that is read.
_BREAK = re.compile(rf"{lines.ANSI.pattern}|[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ufffd]")


def quote(raw: str, focus: str = "") -> str:
    """The part of a line around `focus`, or else its longest clean part."""
    parts = _BREAK.split(raw)
    part = next((part for part in parts if focus and focus in part), None) or max(parts, key=len)
    position = max(0, part.find(focus))
    start = 0 if len(part) <= MAX_QUOTE else max(0, position - _CONTEXT)
    return part[start : start + MAX_QUOTE].strip()


@dataclass(slots=True, eq=False)
class Entry:
    file: str
    line: int
    text: str
    """What rules search: without colour or escapes, and with partial lines joined."""
    raw: tuple[str, ...]
    """As it stands in the file, from `line` on."""
    role: Role
    at: float | None = None
    node: str | None = None
    subject: str | None = None
    """The pod or Workload that it is about, as namespace/name."""
    start: int = 0

    @classmethod
    def of(cls, file: str, line: int, data: bytes, role: Role, near: float | None = None) -> "Entry":
        raw = data[:MAX_KEPT].decode(errors="replace").removesuffix("\r")
        text = lines.ANSI.sub("", raw) if "\x1b" in raw or "[0m" in raw or "[38;5;" in raw else raw
        # Text that is copied from a web page has spaces that do not break.
        text = text.replace("\xa0", " ")
        at, start = (None, 0) if near is None else lines.parse(text, near)
        return cls(file, line, text, (raw,), role, at, start=start)

    @property
    def time(self) -> float:
        """For sorting: lines with no time come first."""
        return self.at or 0

    @property
    def when(self) -> str:
        return f"at {lines.clock(self.at)}" if self.at else "at an unknown time"

    def cite(self, pattern: re.Pattern[str] | None = None) -> Citation:
        found = pattern.search(self.text) if pattern else None
        focus = (found[0] if found else self.text[self.start :].strip())[:40]
        # The envelope says nothing that the citation does not.
        raws = (self.raw[0].removeprefix(self.text[: self.start]) or self.raw[0], *self.raw[1:])
        # Escapes can keep the whole of it from standing in the file.
        for wanted in (focus, focus[:12]):
            for offset, raw in enumerate(raws):
                if wanted in raw and (found or self.start):
                    return Citation(file=self.file, line=self.line + offset, text=quote(raw, wanted))
        return Citation(file=self.file, line=self.line, text=quote(self.raw[0]))
