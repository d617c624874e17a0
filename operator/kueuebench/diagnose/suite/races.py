"""Reads the reports of Go's race detector, and the stack of a panic."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from kueuebench.diagnose.logs.entry import Entry

REPORT_LINES = 160
MAX_RACES = 10
ACCESS = r"(?:Previous )?(?:[Aa]tomic )?([Rr]ead|[Ww]rite) at 0x[0-9a-f]+ by "
PLACE = re.compile(r"\s+(\S+\.(?:go|s):\d+)(?: \+0x[0-9a-f]+)?\s*$")
_ACCESS = re.compile(rf"\s*{ACCESS}")
MODULE = "sigs.k8s.io/kueue/"


class Frame(NamedTuple):
    function: str
    place: str
    """As file:line."""
    entry: Entry

    @property
    def short_function(self) -> str:
        return re.sub(r"\([^()]*\)$|\[.*\]", "", self.function).rpartition("/")[2]

    @property
    def short_place(self) -> str:
        return self.place.rpartition("/")[2]


def own_frame(frames: list[Frame]) -> Frame | None:
    """The innermost that is in the project's own code, or else the innermost of all."""
    return next((frame for frame in frames if frame.function.startswith(MODULE)), frames[0] if frames else None)


def stack(entries: list[Entry]) -> list[Frame]:
    """The first in these lines. A frame is a function, and its place on the next line."""
    frames: list[Frame] = []
    function, since_frame = "", 0
    for entry in entries:
        if place := PLACE.match(entry.text):
            frames.append(Frame(function, place[1], entry))
            since_frame = 0
        else:
            function = entry.text.strip()
            since_frame += 1
            if frames and since_frame > 1:
                break
    return frames


@dataclass
class Access:
    verb: str
    entry: Entry
    frames: list[Frame] = field(default_factory=list)

    def __str__(self) -> str:
        frame = own_frame(self.frames)
        return f"a {self.verb} at {frame.short_place}" if frame else f"a {self.verb}"


@dataclass
class Race:
    accesses: list[Access]
    """Two, unless the report is cut short."""

    def __str__(self) -> str:
        first, *others = self.accesses
        return f"{first} races {others[0] if others else 'another access, which is cut off'}"


def read(entries: list[Entry]) -> list[Race]:
    """Each pair of places once."""
    races: list[Race] = []
    for index, entry in enumerate(entries):
        if found := _ACCESS.match(entry.text):
            access = Access(found[1].lower(), entry, stack(entries[index + 1 : index + REPORT_LINES]))
            if "Previous " in entry.text and races and len(races[-1].accesses) == 1:
                races[-1].accesses.append(access)
            else:
                races.append(Race([access]))
    return list({str(race): race for race in reversed(races)}.values())[::-1][:MAX_RACES]
