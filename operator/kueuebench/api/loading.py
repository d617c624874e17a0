"""Reading what people write: YAML as it is really saved, and errors that name the field and the mend."""

import codecs
import difflib
import re
import sys
import typing
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kueuebench.api.errors import UserError

MAX_BYTES = 1024 * 1024
MAX_ALIASES = 1000
MAX_NODES = 200_000
MAX_DEPTH = 50

_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\u00a0": "replace the no-break space there with an ordinary one",
    "```": "remove the Markdown fence",
}

M = TypeVar("M", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Reads scalars as kubectl does, and refuses a repeated key, which would silently drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is set twice; keep one", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_INT = r"[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)"
_FLOAT = r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]{1,2})?"
_Loader.yaml_implicit_resolvers = {
    first: [(tag, test) for tag, test in tests if not tag.endswith((":timestamp", ":int", ":float", ":value"))]
    for first, tests in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(f"{_INT}$"), list("-+0123456789"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_FLOAT}$"), list("-+0123456789."))


def _number(loader: _Loader, node: yaml.ScalarNode) -> int | float:
    """kubectl sends 1e3 and 2.0 as integers."""
    value = loader.construct_yaml_float(node)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


_Loader.add_constructor("tag:yaml.org,2002:float", _number)


def _check_size(text: str) -> None:
    """Counts the nodes that aliases would expand to, without expanding them."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    nodes = aliases = 0
    for event in yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.AliasEvent):
            aliases += 1
            recursive = any(anchor == event.anchor for anchor, _ in open_nodes)
            nodes += MAX_NODES if recursive else sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor or ""] = nodes - before
        elif isinstance(event, yaml.ScalarEvent):
            nodes += 1
        if aliases > MAX_ALIASES or nodes > MAX_NODES or len(open_nodes) > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"the file is past the limit of {MAX_ALIASES:,} aliases, {MAX_NODES:,} values with aliases "
                f"expanded, or {MAX_DEPTH} levels; write it out plainly, or split it",
                problem_mark=typing.cast(Any, event.start_mark),
            )


def _decode(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}, line {line}: this is not UTF-8; save the file as UTF-8") from None


def parse_documents(data: bytes, source: str) -> list[Any]:
    """The documents that are not empty."""
    if len(data) > MAX_BYTES:
        raise UserError(f"{source} is larger than the limit of 1 MiB; split it")
    # Files joined with `cat` keep a byte order mark at the start of each part.
    text = _decode(data, source).replace("\n\ufeff", "\n")
    if text.lstrip().startswith("{"):  # JSON may be indented with tabs, and never has one inside a string
        text = text.replace("\t", " ")
    try:
        _check_size(text)
        return [document for document in yaml.load_all(text, Loader=_Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = "".join(text.splitlines()[max(0, line - 2) : line])
        hint = next((f"; {hint}" for culprit, hint in _HINTS.items() if culprit in near), "")
        raise UserError(f"{source}, line {line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not YAML: {str(error).splitlines()[0]}") from None


def read_documents(path: Path) -> list[Any]:
    """The documents of a file, or of standard input for `-`."""
    if str(path) == "-":
        return parse_documents(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    try:
        with path.open("rb") as file:
            return parse_documents(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if not typing.get_origin(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)


def _fields_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        field = next((field for field in model.model_fields.values() if field.alias == part), None)
        model = (field and _model_in(field.annotation)) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _explain(model: type[BaseModel], error: ErrorDetails, secret: bool) -> str:
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        fields = _fields_at(model, error["loc"][:-1])
        close = difflib.get_close_matches(str(error["loc"][-1]), fields, n=1)
        return f"unknown field; did you mean {close[0]}?" if close else f"unknown field; use one of {', '.join(fields)}"
    if kind == "missing":
        return "this field is missing; add it"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ")
    if kind == "model_type":
        return "must be a mapping of fields; check the indentation"
    message = (
        error["msg"].replace("Input should", "must").replace("List should", "must").replace(" after validation", "")
    )
    if isinstance(value, dict | list):
        return message
    found = "" if secret else f", not {str(value)[:80]!r}"
    return message + found + ("; put it in quotes" if kind == "string_type" else "")


def validate(model: type[M], data: Any, root: str = "", *, secret: bool = False) -> M:
    """The data as that model, or a UserError with a line for each mistake. With `secret`, it repeats no value."""
    try:
        return model.model_validate(data, by_alias=True, by_name=False)
    except ValidationError as failure:
        lines = []
        for error in failure.errors():
            parts = (part for part in error["loc"] if part != "[key]")
            path = root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
            lines.append(f"{path.lstrip('.')}: {_explain(model, error, secret)}".removeprefix(": "))
        raise UserError("\n".join(lines[:20])) from None
