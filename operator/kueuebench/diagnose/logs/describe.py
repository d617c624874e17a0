"""Reads `kubectl describe pods`, which outlives the logs of a restarted container."""

import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from kueuebench.diagnose.logs import reading
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.layout import KUEUE_NAMESPACE, LogFile, Tree

_WANTED = r"^(Name|Node):|^\s+(Reason|Finished):"
MAX_ENTRIES = 500


def _time(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None


def _lines(tree: Tree, file: LogFile, notes: list[str]) -> Iterator[Entry]:
    for block in reading.blocks(tree.path(file), notes):
        for index in block.matching(_WANTED):
            yield Entry.of(file.name, block.first + index, block.lines[index], "describe")


def entries(tree: Tree, file: LogFile, notes: list[str]) -> list[Entry]:
    """Each pod's Node line, and its Reason lines with the time at which that container finished."""
    found: list[Entry] = []
    pod = None
    for entry in _lines(tree, file, notes):
        key, _, value = (part.strip() for part in entry.text.partition(":"))
        if key == "Name":
            pod = f"{KUEUE_NAMESPACE}/{value}"
        elif key == "Finished":
            if found and found[-1].subject == pod and not found[-1].node:
                found[-1].at = _time(value)
        elif len(found) < MAX_ENTRIES:
            entry.subject = pod
            entry.node = re.split(r"[/<]", value)[0] or None if key == "Node" else None
            found.append(entry)
    return found
