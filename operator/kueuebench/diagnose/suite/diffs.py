"""Which fields differ: by go-cmp's diff, or by two values that a matcher has printed."""

import re
from dataclasses import dataclass

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Difference
from kueuebench.diagnose.suite import values
from kueuebench.diagnose.suite.values import Leaf

MAX_DIFFERENCES = 12
ABSENT = "(absent)"
_CHANGED = re.compile(r"\s*([-+])[ \xa0]\s*(\S.*)")
_KEY = re.compile(r'("[^"]*"|[A-Za-z_]\w*):\s+(.*)')
# A matcher's pattern leaves empty the fields that it is told to ignore.
_UNSET = re.compile(r"|nil|0001-01-01.*")
_HAS_CONDITION = re.compile(r"to have condition type (\S+?)(?:(?:,| and) status (\w+))?(?: and reason (\S+))?$")


@dataclass
class Diff:
    observed: list[Entry]
    expected: list[Entry]
    differences: list[Difference]


def is_changed(entry: Entry) -> bool:
    return _CHANGED.match(entry.text) is not None


def side(entries: list[Entry]) -> str:
    """The text of one side's lines, without their signs."""
    text = " ".join(found[2] for entry in entries[:200] if (found := _CHANGED.match(entry.text)))
    return values.shortened(re.sub(r"(?<=[{\[]) |, (?=[}\]])", "", " ".join(text.split())).rstrip(",")) or ABSENT


def read(entries: list[Entry], observed_sign: str) -> Diff:
    diff = Diff([], [], [])
    sides: dict[str, tuple[list[str], list[str]]] = {}
    path: list[str] = []
    depth = 0
    """Within a value that is on one side alone."""
    field = ""
    for entry in entries:
        changed = _CHANGED.match(entry.text)
        text = (changed[2] if changed else entry.text).strip()
        keyed = _KEY.match(text)
        key = keyed[1].strip('"') if keyed else ""
        opens, closes = text.endswith(("{", "(")), text.startswith(("}", ")"))
        if not changed:
            path = [*path[: len(path) - closes], *[key] * opens]
            if keyed and key in ("Type", "Name") and not opens and path[1:] and not path[-1]:
                # The elements of a list have no keys, so they go by their own names.
                path[-1] = f"[{keyed[2].strip(',').strip(chr(34))}]"
            continue
        is_observed = changed[1] == observed_sign
        (diff.observed if is_observed else diff.expected).append(entry)
        if depth == 0:
            field = ".".join(filter(None, [*path[1:], key])).replace(".[", "[")
            text = keyed[2] if keyed else text
        sides.setdefault(field, ([], []))[not is_observed].append(text)
        depth = max(0, depth + opens - closes)
    for name, texts in list(sides.items())[:MAX_DIFFERENCES]:
        observed, expected = (values.shortened(" ".join(each).rstrip(","), 200) or ABSENT for each in texts)
        if name:
            diff.differences.append(Difference(field=name, observed=observed, expected=expected))
    return diff


def _between(observed: list[Leaf], expected: list[Leaf], *, is_pattern: bool) -> list[Difference]:
    got = {leaf.path: leaf.value for leaf in observed}
    wanted = {leaf.path: leaf.value for leaf in expected if not (is_pattern and _UNSET.fullmatch(leaf.value))}
    return [
        Difference(
            field=values.format_path(path),
            observed=values.shortened(got.get(path, ABSENT), 200),
            expected=values.shortened(wanted.get(path, ABSENT), 200),
        )
        for path in (wanted if is_pattern else got | wanted)
        if path and got.get(path) != wanted.get(path)
    ]


def _with_elements_whole(own: list[Leaf], other: list[Leaf]) -> list[Leaf]:
    """An element that the other side lacks is one difference, and not one for each of its fields."""
    shared = {leaf.path[:1] for leaf in other}
    found = [leaf for leaf in own if leaf.path[:1] in shared or len(leaf.path) < 2]
    alone: dict[tuple[str, ...], list[Leaf]] = {}
    for leaf in own:
        if leaf.path[:1] not in shared and len(leaf.path) > 1:
            alone.setdefault(leaf.path[:1], []).append(leaf)
    for path, leaves in alone.items():
        fields = ", ".join(f"{values.format_path(leaf.path[1:])}: {leaf.value}" for leaf in leaves)
        found.append(Leaf(path, f"{{{fields}}}", leaves[0].entry))
    return found


def of_values(observed: list[Entry], expected: list[Entry]) -> list[Difference]:
    got, wanted = values.leaves(observed), values.leaves(expected)
    got, wanted = _with_elements_whole(got, wanted), _with_elements_whole(wanted, got)
    return _between(got, wanted, is_pattern=False)[:MAX_DIFFERENCES]


def pattern_of(expected: list[Entry]) -> list[Leaf]:
    """The fields that are set in the value that a nested matcher holds."""
    leaves = [leaf for leaf in values.leaves(expected) if leaf.path[:1] == ("Expected",)]
    return [
        leaf._replace(path=leaf.path[1:])
        for leaf in leaves
        if not _UNSET.fullmatch(leaf.value) and (leaf.path[-1], leaf.value) != ("ObservedGeneration", "0")
    ]


def _nearest(observed: list[Entry], pattern: list[Leaf]) -> list[Difference]:
    elements: dict[str, list[Leaf]] = {}
    for leaf in values.leaves(observed):
        if leaf.path:
            elements.setdefault(leaf.path[0], []).append(leaf._replace(path=leaf.path[1:]))
    found = [_between(element, pattern, is_pattern=True) for element in elements.values()]
    near = [each for each in found if len(each) < len(pattern) and all(one.field != "Type" for one in each)]
    wanted = {leaf.path: leaf.value for leaf in pattern}
    if not near and ("Type",) in wanted and ("Status",) in wanted:
        return [Difference(field=f"[{wanted['Type',]}].Status", observed=ABSENT, expected=wanted["Status",])]
    return min(near, key=len, default=[])[:MAX_DIFFERENCES]


def of_nearest_element(observed: list[Entry], expected: list[Entry]) -> list[Difference]:
    """For a list that lacks an element. One that shares nothing with it is not near."""
    return _nearest(observed, pattern_of(expected) or values.leaves(expected))


def of_condition(observed: list[Entry], matcher: Entry) -> list[Difference]:
    """For Kueue's own matcher, which says in words what condition it wants."""
    found = _HAS_CONDITION.match(matcher.text.strip())
    if not found:
        return []
    fields = zip(("Type", "Status", "Reason"), found.groups(), strict=True)
    differences = _nearest(observed, [Leaf((name,), value, matcher) for name, value in fields if value])
    return [each.model_copy(update={"field": f"[{found[1]}].{each.field.rpartition('.')[2]}"}) for each in differences]
