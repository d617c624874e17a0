"""Keeps a run's text as text in each format."""

import re

# Control characters, the two that XML forbids beside them, and those that reverse the text that follows.
UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
FORMULA_START = r"^(\s*[-=+@])"

_UNPRINTABLE = re.compile(UNPRINTABLE)
_MARKUP = re.compile(r"[\\`*_\[\]|~#$]|^[-+]|:(?=//)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def markdown_cell(text: str) -> str:
    """In a table, a sign at the start makes no list."""
    return re.sub(r"^\\([-+])", r"\1", markdown(text))


def cell(text: str) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe as it stands."""
    return re.sub(FORMULA_START, r"'\1", printable(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
