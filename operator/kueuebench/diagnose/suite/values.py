"""Reads a value as Gomega prints it, in Go's notation or as YAML. It may be cut short anywhere, or have gaps."""

import re
from typing import NamedTuple

from kueuebench.diagnose.logs.entry import Entry

MAX_TEXT = 600
TYPE = re.compile(r"<([^<>|\s][^<>|]*?)(?: \| [^<>]*)?>:? ?")
_STRING = r'"(?:\\.|[^"\\])*"'
_TOKEN = re.compile(
    rf"(?P<type>{TYPE.pattern})|(?P<key>(?:{_STRING}|[A-Za-z_][\w./-]*):(?=\s|[\"{{\[<&]|$))"
    rf"|(?P<word>{_STRING}|\[\][\w.*]+|[^\s{{}}\[\],]+)|(?P<open>[{{\[])|(?P<close>[}}\]])|(?P<comma>,)"
)
_YAML_LINE = re.compile(r'( *)((?:- )*)(?:("[^"]*"|[^\s":][^\s:]*):(?: |$))?(.*)')
_YAML_START = re.compile(r"(?:- )?(?:apiVersion|kind|metadata|items|spec|status|action|count|deprecatedCount):")
_BARE_START = re.compile(r"(?:apiVersion: \S+|metadata:)$")
_TOP_KEY = re.compile(r"([a-z]\w*):(?: |$)")
_LENGTH = re.compile(r"\s*<[^<>]* \| len:(\d+)")


class Leaf(NamedTuple):
    path: tuple[str, ...]
    """Keys, and places in lists."""
    value: str
    entry: Entry


def indent(entry: Entry) -> int:
    return len(entry.text) - len(entry.text.lstrip())


def shortened(text: str, most: int = MAX_TEXT) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}\u2026"


def as_text(entries: list[Entry]) -> str:
    """On one line, without types and addresses."""
    text = " ".join(entry.text.strip() for entry in entries[:200])
    text = re.sub(rf"({_STRING})|{TYPE.pattern}", lambda found: found[1] or "", text)
    return shortened(re.sub(r"(?<=[{\[]) |, (?=[}\]])", "", text))


def length(entries: list[Entry]) -> int | None:
    """Of a list or a map, which its type gives even where its elements are cut off."""
    found = _LENGTH.match(entries[0].text) if entries else None
    return int(found[1]) if found else None


def _end_of_typed(entries: list[Entry], start: int) -> int:
    margin = indent(entries[start])
    for index in range(start + 1, len(entries)):
        depth = indent(entries[index]) - margin
        if depth < 0 or (depth == 0 and entries[index].text.lstrip()[0] not in "}]"):
            return index
    return len(entries)


def _end_of_bare(entries: list[Entry], start: int) -> int:
    """An object's keys are sorted, so one that is out of order begins the next object."""
    margin, last_key = indent(entries[start]), ""
    for index in range(start, len(entries)):
        depth, text = indent(entries[index]) - margin, entries[index].text.strip()
        if depth > 0 or (depth == 0 and text.startswith("- ")):
            continue
        key = _TOP_KEY.match(text)
        if depth < 0 or not key or key[1] <= last_key:
            return index
        last_key = key[1]
    return len(entries)


def blocks(message: list[Entry]) -> list[tuple[str, list[Entry]]]:
    """Each value that is printed, with its type's name. Kueue's AssertMsg prints YAML with no type before it."""
    entries = [entry for entry in message if entry.text.strip()]
    found = []
    start = 0
    while start < len(entries):
        text, end = entries[start].text.strip(), start + 1
        if typed := TYPE.match(text):
            end = _end_of_typed(entries, start)
            found.append((typed[1].rpartition(".")[2], entries[start:end]))
        elif _BARE_START.match(text):
            end = _end_of_bare(entries, start)
            found.append(("", entries[start:end]))
        start = end
    return found


def _of_go(entries: list[Entry]) -> list[Leaf]:
    leaves = []
    path: list[str] = []
    places = [0]
    key: str | None = None
    words: list[str] = []

    def flush(entry: Entry) -> None:
        nonlocal key
        if words:
            leaves.append(Leaf((*path, key or str(places[-1])), " ".join(words).strip('"'), entry))
            places[-1] += 1
        key = None
        words.clear()

    for entry in entries:
        for token in _TOKEN.finditer(entry.text):
            if token["key"] and key is None and not words:
                key = token["key"][:-1].strip('"')
            elif token["key"] or token["word"]:
                words.append(token[0])
            elif token["open"]:
                path.append(key or str(places[-1]))
                places[-1] += 1
                places.append(0)
                key = None
                words.clear()
            elif not token["type"]:
                flush(entry)
                if token["close"] and path:
                    path.pop()
                    places.pop()
        flush(entry)
    # The first step of each path is only the value's place among the top-level ones.
    return [leaf._replace(path=leaf.path[1:]) for leaf in leaves]


def _yaml_lines(entries: list[Entry]) -> list[tuple[str, Entry]]:
    """The first line stands behind the type, so its indentation is worked out from the second."""
    first, *others = entries
    text = TYPE.sub("", first.text.strip(), count=1)
    depth = 2 * text.startswith("- ") + 2 * text.endswith(":")
    margin = max(0, indent(others[0]) - depth) if others else 0
    return [(" " * margin + text, first), *((entry.text, entry) for entry in others)]


def _of_yaml(entries: list[Entry]) -> list[Leaf]:
    leaves: list[Leaf] = []
    stack: list[tuple[int, str]] = []
    """Each open key or item with its column. An item's is odd, so that it lies between its list's key and its own."""
    scalar_column: int | None = None
    for text, entry in _yaml_lines(entries):
        found = _YAML_LINE.match(text.rstrip())
        assert found
        spaces, dashes, key, value = found.groups("")
        column = len(spaces)
        if scalar_column is not None and column > scalar_column:
            leaves[-1] = leaves[-1]._replace(value=f"{leaves[-1].value} {text.strip()}".strip("\"'"))
            continue
        for _ in range(len(dashes) // 2):
            before = [name for at, name in stack if at == column + 1 and name.isdecimal()]
            stack = [*(step for step in stack if step[0] <= column), (column + 1, str(int(*before) + len(before)))]
            column += 2
        if key:
            stack = [*(step for step in stack if step[0] < column), (column, key.strip('"'))]
        scalar_column = (column if key else column - 1) if value else None
        if value:
            leaves.append(Leaf(tuple(name for _, name in stack), value.strip("\"'"), entry))
    return [leaf for leaf in leaves if "managedFields" not in leaf.path]


def leaves(entries: list[Entry]) -> list[Leaf]:
    entries = [entry for entry in entries if entry.text.strip()]
    if not entries:
        return []
    is_yaml = _YAML_START.match(TYPE.sub("", entries[0].text.strip(), count=1))
    return _of_yaml(entries) if is_yaml else _of_go(entries)


def format_path(path: tuple[str, ...]) -> str:
    return "".join(f"[{step}]" if step.isdecimal() else f".{step}" for step in path).removeprefix(".")
