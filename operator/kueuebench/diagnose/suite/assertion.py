"""What a failed test observed and what it expected, from the words of Gomega, go-cmp and `go test`."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Difference
from kueuebench.diagnose.suite import diffs, values

NO_ERROR = "no error"
CUT_OFF = "(the message is cut short)"
_PREFIX = re.compile(r"\s*(?:\[(?:FAILED|PANICKED!?|TIMEDOUT|INTERRUPTED|ABORTED)\] |[\w./-]+\.go:\d+: ?)")
_POLLED = re.compile(r"(?:Timed out|Failed|Told to stop trying|Context was cancelled) after \S+$")
HELPER = re.compile(r"The function passed to \w+ failed at (\S+\.go:\d+) with:")
_MATCHER = re.compile(r"(?:not |NOT )?to [a-z]")
_AFTER_MATCHER = re.compile(r"the (?:missing|extra) elements were|but |Mismatched")
_ERROR = re.compile(r"Unexpected error:$|Expected success, but got an error:|returned the following error:")
_NO_ERROR = re.compile(r"expects an error|Expected an error|Expected failure, but got no error")
_OTHER_ERROR = re.compile(r"Expected (\w+Error), but got:")
_METRIC = re.compile(r"Expected ((?:not )?to contain metric):")
_TRUNCATED = re.compile(
    r"Gomega truncated this|Consider having the object provide|or adjust the parameters in Gomega|Learn more here: "
)
_COMPARABLE = re.compile(r"to be comparable, diff:")
_LEGEND = re.compile(r"\(?([-+]) ?(want|got|expect|actual)\w*[,/ ]+[-+] ?\w+\)?", re.IGNORECASE)
_GOT, _WANT = r"(?:got|actual|received|have)\b[:=]?", r"(?:want(?:ed|ing)?|expect(?:ed|ing))\b[:=]?"
_IN_WORDS = [
    re.compile(r"(?P<observed>\S+) is (?P<expected>(?:more|less|greater) th[ae]n .*expected \S+)"),
    re.compile(rf"\b{_GOT} ?(?P<observed>.+?)[,;]? (?:but )?{_WANT} ?(?P<expected>.+)", re.IGNORECASE),
    re.compile(rf"\b{_WANT} ?(?P<expected>.+?)[,;]? (?:but )?{_GOT} ?(?P<observed>.+)", re.IGNORECASE),
    re.compile(r"\S = (?P<observed>.+?), want:? (?P<expected>.+)"),
]
_EQUALS = ("to equal", "to be", "to be equivalent to", "to be identical to", "to be ==", "to be comparable to")
_PLAIN = {"to be true": "true", "to be false": "false", "to be nil": "nil"}


@dataclass
class Assertion:
    form: Literal["comparison", "error", "words"]
    """A comparison has two values. With an error, a call failed. All else is only the test's own words."""
    observed: str
    expected: str
    description: str = ""
    """What the test says of it."""
    differences: list[Difference] = field(default_factory=list)
    shown: list[Entry] = field(default_factory=list)
    """The lines of what was observed."""
    hoped: list[Entry] = field(default_factory=list)
    """The lines of what was expected, which did not happen."""

    @property
    def observed_type(self) -> str:
        typed = values.TYPE.match(self.shown[0].text.strip()) if self.shown else None
        return typed[1] if typed else ""


def _text(entry: Entry) -> str:
    prefix = _PREFIX.match(entry.text)
    return entry.text[prefix.end() if prefix else 0 :].strip()


def _description(before: list[Entry]) -> str:
    """The test's own words come before any object that it prints."""
    printed = {entry for _, entries in values.blocks(before) for entry in entries}
    texts = (_text(entry) for entry in before if entry not in printed)
    words = [text for text in texts if not (_POLLED.match(text) or HELPER.search(text) or text == "null")]
    return values.shortened(" ".join(words[:6]), 300)


def _value(entries: list[Entry]) -> str:
    """Gomega prints an empty string as nothing at all."""
    return values.as_text(entries) or ('""' if entries else CUT_OFF)


def _wanted_element(matcher: str, wanted: list[Entry]) -> str | None:
    """Without the options of a nested matcher, which are far longer than its value."""
    fields = [f"{values.format_path(leaf.path)}: {leaf.value}" for leaf in diffs.pattern_of(wanted) if leaf.path]
    return values.shortened(f"{matcher} {{{', '.join(fields)}}}") if fields else None


def _of_values(shown: list[Entry], hoped: list[Entry]) -> Assertion | None:
    matcher = hoped[0].text.strip().rstrip("| ")
    if matcher.startswith("to match fields"):
        margin = values.indent(hoped[0])
        inner = _comparison([entry for entry in hoped[1:] if values.indent(entry) > margin or _text(entry) != "}"])
        return inner and replace(inner, hoped=[hoped[0], *inner.hoped])
    if matcher == "to be empty" and shown and "<string>" in shown[0].text and (diff := _of_bare_diff(shown)):
        return diff
    ends = (index for index, entry in enumerate(hoped) if _AFTER_MATCHER.match(entry.text.strip()))
    wanted = hoped[1 : next(ends, None)]
    expected = _PLAIN.get(matcher) or values.shortened(f"{matcher} {values.as_text(hoped[1:])}")
    if matcher in _EQUALS and wanted:
        expected, differences = _value(wanted), diffs.of_values(shown, wanted)
    elif "to contain element" in matcher:
        expected = _wanted_element(matcher, wanted) or expected
        differences = [] if matcher.startswith("not") else diffs.of_nearest_element(shown, wanted)
    else:
        differences = diffs.of_condition(shown, hoped[0])
    return Assertion("comparison", _value(shown), expected, "", differences, shown, hoped)


def _of_matcher(message: list[Entry], start: int) -> Assertion | None:
    margin = values.indent(message[start]) + 3
    outer = [index for index in range(start + 1, len(message)) if values.indent(message[index]) <= margin]
    middle = next((index for index in outer if _MATCHER.match(message[index].text.strip())), len(message))
    shown, hoped = message[start + 1 : middle], message[middle:]
    if not hoped:
        return Assertion("words", values.as_text(shown), CUT_OFF, shown=shown) if shown else None
    return _of_values(shown, hoped)


def _without_its_start(message: list[Entry]) -> Assertion | None:
    """A paste can begin anywhere in the first value."""
    for index, entry in enumerate(message):
        text = entry.text.strip() if values.indent(entry) < 4 else ""
        is_before_a_value = any(values.TYPE.match(after.text.strip()) for after in message[index + 1 : index + 2])
        if _MATCHER.match(text) and (is_before_a_value or text.startswith(("to be ", "to have ", "not to "))):
            return _of_values(message[:index], message[index:])
    return None


def _of_metric(message: list[Entry], start: int, matcher: str) -> Assertion:
    middle = next((index for index in range(start, len(message)) if _text(message[index]) == "Actual:"), len(message))
    shown, hoped = message[middle + 1 :], message[start:middle]
    wanted = values.as_text(hoped[1:])
    name = re.search(r"\w+", wanted)
    # The whole of a metrics page is printed, and only the lines of that metric tell anything.
    same = [entry for entry in shown if name and name[0] in entry.text and "# " not in entry.text]
    observed = values.as_text(same) or ("no such metric" if shown else CUT_OFF)
    return Assertion("comparison", observed, f"{matcher} {wanted}", shown=same, hoped=hoped)


def _of_diff(message: list[Entry], start: int, observed_sign: str) -> Assertion | None:
    """It ends where `go test` prints its next complaint."""
    ends = (index for index in range(start + 1, len(message)) if _PREFIX.match(message[index].text))
    lines = message[start + 1 : next(ends, None)]
    if _text(message[start]).endswith(("{", "(")):
        lines.insert(0, replace(message[start], text="{"))
    diff = diffs.read(lines, observed_sign)
    if not (diff.observed or diff.expected):
        return None
    observed, expected = diffs.side(diff.observed), diffs.side(diff.expected)
    return Assertion("comparison", observed, expected, "", diff.differences, diff.observed, diff.expected)


def _of_bare_diff(message: list[Entry]) -> Assertion | None:
    """Kueue's tests call cmp.Diff with what they want first."""
    changed = [entry for entry in message if diffs.is_changed(entry)]
    is_diff = any("\t" in entry.text for entry in changed) or len({entry.text.split()[0] for entry in changed}) > 1
    found = _of_diff(message, 0, "+") if is_diff else None
    return found and replace(found, description="The diff has no legend, so its minus lines are taken as expected")


def _of_error(message: list[Entry], start: int) -> Assertion:
    """Gomega prints an error's type, then its text, and then its fields."""
    shown = message[start + 1 :]
    texts = [values.TYPE.sub("", entry.text.strip(), count=1) for entry in shown[:12]]
    fields = next((index for index, text in enumerate(texts) if text in ("{", "occurred")), len(texts))
    named = (re.search(r'(?:Message|msg|s): "(.+)",?$', entry.text) for entry in shown)
    text = " ".join(texts[:fields]).strip() or next((found[1] for found in named if found), "an error")
    return Assertion("error", values.shortened(text.replace('\\"', '"')), NO_ERROR, shown=shown)


def _at(message: list[Entry], index: int) -> Assertion | None:
    text = _text(message[index])
    if _NO_ERROR.search(text) or (_ERROR.search(text) and any(_NO_ERROR.search(e.text) for e in message[index:][:4])):
        wanted = "a NotFound error" if any("NotFound" in entry.text for entry in message[index:]) else "an error"
        return Assertion("comparison", NO_ERROR, wanted, shown=message[index : index + 2])
    if _ERROR.search(text):
        return _of_error(message, index)
    if other := _OTHER_ERROR.search(text):
        got = _of_error(message, index)
        observed = NO_ERROR if got.observed == "nil" else got.observed
        return replace(got, form="comparison", observed=observed, expected=other[1])
    if metric := _METRIC.search(text):
        return _of_metric(message, index, metric[1])
    if _COMPARABLE.search(text):
        return _of_diff(message, index, "-")
    if legend := _LEGEND.search(text):
        is_first_observed = legend[2].lower() in ("got", "actual")
        found = _of_diff(message, index, legend[1] if is_first_observed else "+-"[legend[1] == "+"])
        return found and replace(found, description=text[: legend.start()].strip(" :"))
    return _of_matcher(message, index) if text == "Expected" else None


def _comparison(message: list[Entry]) -> Assertion | None:
    for index in range(len(message)):
        if found := _at(message, index):
            # Each of a Go test's complaints stands alone.
            is_of_go = ".go:" in (prefix[0] if (prefix := _PREFIX.match(message[index].text)) else "")
            found.description = _description([] if is_of_go else message[:index]) or found.description
            return found
    return None


def _of_words(message: list[Entry], expected: str) -> Assertion:
    said = _description(message)
    if found := _of_bare_diff(message) or _without_its_start(message):
        return found
    for pattern in _IN_WORDS:
        if words := pattern.search(said):
            return Assertion("comparison", words["observed"], words["expected"], said, shown=message[:1])
    if "still exists" in said:
        return Assertion("comparison", NO_ERROR, "a NotFound error", said, shown=message[:2])
    return Assertion("words", said or " ".join(map(_text, message[:1])), expected, shown=message[:3])


def read(message: list[Entry], otherwise_expected: str) -> Assertion:
    message = [entry for entry in message if entry.text.strip() and not _TRUNCATED.match(entry.text.lstrip())]
    return _comparison(message) or _of_words(message, otherwise_expected)
