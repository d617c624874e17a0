"""Numbers as programs and spreadsheets write them, read exactly."""

import re
from collections.abc import Iterable
from decimal import Decimal

from kueuebench.traces.column import Column, quoted

Number = int | Decimal

_PLAIN = re.compile(r"[-+]?([0-9]{1,25}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,2})?")
_FORMS = {
    ".": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3})(\.[0-9]*)?([eE][-+]?[0-9]+)?"),
    ",": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]*)?([eE][-+]?[0-9]+)?"),
}
"""By decimal mark. The other of the two signs may group the digits."""
_GAP = re.compile("(?<=[0-9])[ \u00a0\u202f\u2009'\u2019_](?=[0-9]{3}(?![0-9]))")
_WITH_UNIT = re.compile(r"(.*[0-9.,])\s*([A-Za-z%]*)", re.DOTALL)


def _bare(text: str) -> str:
    return _GAP.sub("", text).replace("\u2212", "-")


def split_unit(text: str) -> tuple[str, str]:
    """The number and the letters after it, if there are any."""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def number(text: str, mark: str = ".") -> Number:
    if text.isascii() and text.isdigit() and len(text) <= 25:
        return int(text)
    bare = _bare(text)
    if _FORMS[mark].fullmatch(bare):
        bare = bare.replace("," if mark == "." else ".", "").replace(",", ".")
        if _PLAIN.fullmatch(bare):
            return Decimal(bare)
        if any(map(str.isdigit, bare)):
            raise ValueError("is out of the range of any real value; correct it")
    if bare.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        raise ValueError("is not a finite number; correct it, or leave the cell empty")
    raise ValueError(f"is not a number such as 12 or 0{mark}5; correct it")


def is_number(text: str) -> bool:
    """With either decimal mark."""
    if text.isdigit():
        return True
    bare = _bare(text)
    return any(map(str.isdigit, bare)) and any(form.fullmatch(bare) for form in _FORMS.values())


def decimal_mark(columns: Iterable[Column], delimiter: str) -> str:
    """The mark that the file's numbers show. 1,234 and 1.234 show none, and with nothing else they are refused."""
    shown: dict[str, tuple[Column, str]] = {}
    unclear: dict[str, tuple[Column, str]] = {}
    for column in columns:
        for text in column.values:
            if "." not in text and "," not in text:
                continue
            bare = _bare(split_unit(text)[0])
            marks = [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
            if len(marks) == 1:
                shown.setdefault(marks[0], (column, text))
            elif marks:
                unclear.setdefault(column.name, (column, text))
    if len(shown) > 1:
        (column, text), (_, other) = shown[","], shown["."]
        raise column.refusal(text, f"has a decimal comma, but {quoted(other)} has a point; write all numbers one way")
    if shown:
        return next(iter(shown))
    for column, text in unclear.values():
        # A program that prints three decimals prints them in every row, and does not separate with semicolons.
        if delimiter == ";" or not all("." in value for value in column.values):
            advice = "say which sign starts the decimals, with --decimal-mark . or --decimal-mark ,"
            raise column.refusal(text, f"may be a fraction or a number of thousands; {advice}")
    return "."


def has_doubtful_points(column: Column) -> bool:
    """Whether every value is like 1.234, which `decimal_mark` takes for a fraction."""
    return bool(column.values) and all(re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text) for text in column.values)
