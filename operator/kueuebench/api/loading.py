"""Reading what people write: files as they are really saved, and errors that name the field and the fix."""

import codecs
import difflib
import sys
import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kueuebench.api import ranges, yaml_text
from kueuebench.api.errors import UserError
from kueuebench.api.yaml_text import LIMITS, Limits

MAX_BYTES = LIMITS.bytes
MAX_MISTAKES = 20

M = TypeVar("M", bound=BaseModel)


def decode(data: bytes, source: str, errors: str = "strict") -> str:
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf_16 else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}, line {line}: this is not UTF-8; save the file as UTF-8") from None


def parse_documents(data: bytes, source: str, limits: Limits = LIMITS) -> list[Any]:
    """The documents that are not empty."""
    if len(data) > limits.bytes:
        raise UserError(f"{source} is larger than the limit of {limits.mebibytes} MiB; split it")
    return yaml_text.documents(decode(data, source), source, limits)


def read_documents(path: Path, limits: Limits = LIMITS) -> list[Any]:
    """The documents of a file, or of standard input for `-`."""
    if str(path) == "-":
        return parse_documents(sys.stdin.buffer.read(limits.bytes + 1), "standard input", limits)
    try:
        with path.open("rb") as file:
            return parse_documents(file.read(limits.bytes + 1), str(path), limits)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _model_in(annotation: Any) -> type[BaseModel] | None:
    """The model in a field's type, such as Scenario in `list[Scenario] | None`."""
    if typing.get_origin(annotation):
        return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return None


def _fields_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        field = next((field for field in model.model_fields.values() if field.alias == part), None)
        if field:
            model = _model_in(field.annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def suggestion(wrong: str, known: list[str]) -> str:
    close = difflib.get_close_matches(wrong, known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"


def _explain(model: type[BaseModel], error: ErrorDetails, secret: bool) -> str:
    kind = error["type"]
    value = error["input"]
    if kind == "extra_forbidden":
        return f"unknown field; {suggestion(str(error['loc'][-1]), _fields_at(model, error['loc'][:-1]))}"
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


def _path(root: str, location: tuple[int | str, ...]) -> str:
    path = root
    for part in location:
        if isinstance(part, int):
            path += f"[{part}]"
        elif part != "[key]":
            path += f".{part[:320]}"
    return path.lstrip(".")


def mistakes(model: type[BaseModel], failure: ValidationError, root: str = "", *, secret: bool = False) -> list[str]:
    """A line for each of the first mistakes, with the field's path."""
    lines = []
    for error in failure.errors()[:MAX_MISTAKES]:
        path = _path(root, error["loc"])
        explanation = _explain(model, error, secret)
        lines.append(f"{path}: {explanation}" if path else explanation)
    return lines


def validate(model: type[M], data: Any, root: str = "", *, secret: bool = False) -> M:
    """The data as that model, or a UserError with a line for each mistake. With `secret`, it repeats no value."""
    try:
        return model.model_validate(data, by_alias=True, by_name=False, context=ranges.FROM_USER)
    except ValidationError as failure:
        raise UserError("\n".join(mistakes(model, failure, root, secret=secret))) from None
