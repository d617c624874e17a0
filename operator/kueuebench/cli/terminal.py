"""Results go to standard output and everything else to standard error. No text is ever read as markup."""

import re
import sys
from typing import Any

import orjson
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

PIPED_WIDTH = 160
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", text), style=style)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else PIPED_WIDTH
    )


def show(item: str | RenderableType) -> None:
    item = plain(item) if isinstance(item, str) else item
    # A terminal gets lines that break at spaces. A pipe gets each text on one line, which can be searched.
    console().print(item, soft_wrap=isinstance(item, Text) and not sys.stdout.isatty())


def show_indented(item: str | Text) -> None:
    text = plain(item) if isinstance(item, str) else item
    show(Padding(text, (0, 0, 0, 2), expand=False) if sys.stdout.isatty() else Text("  ") + text)


def say(text: str) -> None:
    console(stderr=True).print(plain(text), soft_wrap=True)


def print_json(document: Any) -> None:
    print(orjson.dumps(document, option=orjson.OPT_INDENT_2).decode())
