"""YAML and JSON text, read as kubectl reads it, within limits on what it expands to."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from kueuebench.api.errors import UserError

MEBIBYTE = 1024 * 1024
MAX_DEPTH = 50
MAX_DIGITS = 400
"""More than any float has, and few enough for Python to print."""


@dataclass(frozen=True)
class Limits:
    """On one file. Its text may grow eightfold as aliases are expanded."""

    mebibytes: int
    aliases: int
    values: int

    @property
    def bytes(self) -> int:
        return self.mebibytes * MEBIBYTE

    @property
    def expanded(self) -> str:
        return (
            f"{self.aliases:,} aliases, or with aliases expanded {self.values:,} values, "
            f"{8 * self.mebibytes} MiB of text or {MAX_DEPTH} levels"
        )

    def __str__(self) -> str:
        return f"{self.mebibytes} MiB and {self.expanded}"


LIMITS = Limits(mebibytes=1, aliases=1000, values=200_000)
"""For manifests of our kinds, settings and kubeconfigs."""
EXPORT_LIMITS = Limits(mebibytes=64, aliases=100_000, values=5_000_000)
"""For what may hold a whole cluster's Nodes, or Kueue's CRDs."""

_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\u00a0": "replace the no-break space there with an ordinary one",
    "```": "remove the Markdown fence",
    "{{": "render the template first, as `helm template` does",
}
_TAG = "tag:yaml.org,2002:"
_INT = r"[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)"
_FLOAT = r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?"
# An escaped backslash is matched too, so that what follows it is not taken for an escape.
_SURROGATE_PAIR = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def _refusal(problem: str, place: yaml.Node | yaml.Event) -> yaml.MarkedYAMLError:
    mark: Any = place.start_mark
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.CSafeLoader):
    """Reads scalars as kubectl does, and refuses a repeated key, which would silently drop a setting."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._flattened: set[yaml.MappingNode] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """The first time, the mapping is still as written. A merge key then adds keys that may rightly repeat."""
        if node in self._flattened:
            return
        self._flattened.add(node)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise _refusal(f"{key.value[:80]} is set twice; keep one", key)
                seen.add(key.value)
        super().flatten_mapping(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML assumes that a value suits its tag, and fails in many ways where it does not."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            value = repr(node.value[:80]) if isinstance(node, yaml.ScalarNode) else "this value"
            tag = node.tag.replace(_TAG, "!!")
            raise _refusal(f"{value} is not a valid {tag}; correct it, or quote it with no tag", node) from None


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int:
    if len(node.value) > MAX_DIGITS:
        raise _refusal(f"this number is over the limit of {MAX_DIGITS} digits; shorten it, or put it in quotes", node)
    return loader.construct_yaml_int(node)


def _float(loader: _Loader, node: yaml.ScalarNode) -> int | float | str:
    """kubectl sends 1e3 and 2.0 as integers, and what is too large for a float as text."""
    value = loader.construct_yaml_float(node)
    if not math.isfinite(value):
        return str(node.value)
    if value.is_integer() and abs(value) < 2**63:
        return int(value)
    return value


def _unknown_tag(_: _Loader, node: yaml.Node) -> None:
    raise _refusal(f"the tag {node.tag.replace(_TAG, '!!')[:80]} is unknown; remove it, or quote the value", node)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, test) for tag, test in tests if not tag.endswith((":timestamp", ":int", ":float", ":value"))]
    for first, tests in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(f"{_INT}$"), list("-+0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}float", re.compile(f"{_FLOAT}$"), list("-+0123456789."))
_Loader.add_constructor(f"{_TAG}int", _integer)
_Loader.add_constructor(f"{_TAG}float", _float)
_Loader.add_constructor(None, _unknown_tag)


@dataclass
class _Size:
    """Of a node and all that is in it, with aliases expanded."""

    nodes: int = 1
    characters: int = 0
    depth: int = 0


def _check_size(text: str, limits: Limits) -> None:
    """Adds up what aliases would expand to, without expanding them."""
    total = _Size(nodes=0)
    aliases = 0
    anchored: dict[str | None, _Size] = {}
    # For each collection that is open: its anchor, the totals before it, and the depth of its deepest item so far.
    unclosed: list[tuple[str | None, _Size]] = []
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        depth = 0
        if isinstance(event, yaml.ScalarEvent):
            total.nodes += 1
            total.characters += len(event.value)
            if event.anchor:
                anchored[event.anchor] = _Size(characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
            size = anchored.get(event.anchor, _Size())
            total.nodes += size.nodes
            total.characters += size.characters
            depth = size.depth
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, _Size(total.nodes, total.characters)))
            total.nodes += 1
            # An alias of it from within would expand without end.
            anchored[event.anchor] = _Size(nodes=limits.values)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            depth = before.depth + 1
            anchored[anchor] = _Size(total.nodes - before.nodes, total.characters - before.characters, depth)
        if unclosed:
            _, parent = unclosed[-1]
            parent.depth = max(parent.depth, depth)
        if (
            aliases > limits.aliases
            or total.nodes > limits.values
            or total.characters > 8 * limits.bytes
            or len(unclosed) + depth > MAX_DEPTH
        ):
            raise _refusal(f"the file is past the limit of {limits.expanded}; write less, or split it", event)


def _joined(escape: re.Match[str]) -> str:
    if not escape[1]:
        return escape[0]
    character: str = json.loads(f'"{escape[1]}"')
    return character


def _as_yaml(text: str) -> str:
    """JSON is YAML, except for tabs as indentation and for an emoji escaped as two surrogates."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    return _SURROGATE_PAIR.sub(_joined, text.replace("\t", " "))


def _hint(text: str, line: int) -> str:
    near = "".join(text.splitlines()[max(0, line - 2) : line])
    if _SURROGATE_ESCAPE.search(near):
        return r"; a \uD800 to \uDFFF is half of a character, so write the character itself"
    for culprit, hint in _HINTS.items():
        if culprit in near:
            return f"; {hint}"
    return ""


def documents(text: str, source: str, limits: Limits = LIMITS) -> list[Any]:
    """The documents that are not empty."""
    # Files joined with `cat` keep a byte order mark at the start of each part.
    text = _as_yaml(text.replace("\n\ufeff", "\n"))
    control = yaml.reader.Reader.NON_PRINTABLE.search(text)
    if control:
        line = text.count("\n", 0, control.start()) + 1
        raise UserError(f"{source}, line {line}: YAML cannot hold the character {control[0]!r}; remove it")
    try:
        _check_size(text, limits)
        return [document for document in yaml.load_all(text, Loader=_Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{source}, line {line}: {error.problem}{_hint(text, line)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not YAML: {str(error).splitlines()[0]}") from None
