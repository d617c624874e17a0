"""What the models share: camelCase on the wire, field types, and rules that hold in Python and in CEL alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainValidator,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from kueuebench.api import ranges, units
from kueuebench.api.names import Json

MAX_VALUE_LENGTH = 32
MAX_INTEGER = 2**63 - 1


class Model(BaseModel):
    """Something that we write. Unknown fields are ignored, so an older reader opens a newer document."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, use_attribute_docstrings=True, defer_build=True
    )

    def wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


@dataclass(frozen=True)
class Rule:
    """One constraint across fields. The apiserver runs `cel`; `holds` is its twin for `kueuebench validate`."""

    cel: str
    holds: Callable[[Any], bool]
    message: str


class Input(Model):
    """Something that a user writes. It is as strict as the apiserver."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """A key with no value counts as absent, as it does for the apiserver."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}

    @field_validator("*")
    @classmethod
    def _fits_64_bits(cls, value: Any) -> Any:
        if type(value) is int and not -MAX_INTEGER - 1 <= value <= MAX_INTEGER:
            raise ValueError(f"{value} is past the limit of a 64-bit integer, {MAX_INTEGER:,}; use a smaller number")
        return value

    @model_validator(mode="after")
    def _apply_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise ValueError(rule.message)
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Json:
        schema: Json = handler.resolve_ref_schema(handler(core_schema))
        if cls.rules:
            schema["x-kubernetes-validations"] = [{"rule": rule.cel, "message": rule.message} for rule in cls.rules]
        return schema


def _text(pattern: str, hint: str, max_length: int) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if not isinstance(value, str) or len(value) > max_length or not re.fullmatch(pattern, value):
            raise ValueError(f"{str(value)[:80]!r} is not {hint}")
        return value

    return check


def text(pattern: str, hint: str, max_length: int) -> PlainValidator:
    return PlainValidator(_text(pattern, hint, max_length))


def text_schema(pattern: str, max_length: int, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "pattern": f"^({pattern})$", "maxLength": max_length} | more)


def _amount_text(pattern: str, hint: str) -> Callable[[Any], str]:
    """For a number with a unit, which may be well formed and still too long."""
    check_form = _text(pattern, hint, MAX_VALUE_LENGTH)

    def check(value: Any) -> str:
        if isinstance(value, str) and len(value) > MAX_VALUE_LENGTH:
            raise ValueError(f"{value[:80]!r} is over the limit of {MAX_VALUE_LENGTH} characters, so it is not {hint}")
        return check_form(value)

    return check


def number_or_text(pattern: str, hint: str) -> PlainValidator:
    """Accepts a float too, as its text. The apiserver does not, so the command line sends the text."""
    check = _amount_text(pattern, hint)

    def validate(value: Any) -> int | str:
        if type(value) is int and abs(value) <= MAX_INTEGER:
            check(repr(value))
            return value
        return check(repr(value) if type(value) in (int, float) else value)

    return PlainValidator(validate)


def number_or_text_schema(pattern: str, **more: Any) -> WithJsonSchema:
    schema = {"x-kubernetes-int-or-string": True, "pattern": f"^({pattern})$", "maxLength": MAX_VALUE_LENGTH}
    return WithJsonSchema(schema | more)


def _positive(value: str) -> str:
    if not units.milliseconds(value):
        raise ValueError("must be longer than 0s")
    return value


_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_DurationText = Annotated[
    str,
    PlainValidator(_amount_text(units.DURATION, "a duration; write it with a unit, like 500ms, 90s, 1m30s or 1h")),
    ranges.on_user_input(ranges.DURATIONS.check),
]

ShortName = Annotated[
    str, text(_LABEL, "a name of at most 40 lower-case letters, digits and inner hyphens", 40), text_schema(_LABEL, 40)
]
NamespaceName = Annotated[
    str, text(_LABEL, "a name of at most 63 lower-case letters, digits and inner hyphens", 63), text_schema(_LABEL, 63)
]
# Queues and priority classes are named in labels, whose values hold 63 characters.
LabelName = Annotated[
    str,
    text(SUBDOMAIN, "a name of at most 63 lower-case letters, digits, inner hyphens and dots", 63),
    text_schema(SUBDOMAIN, 63),
]
ObjectName = Annotated[
    str,
    text(SUBDOMAIN, "a name of at most 253 lower-case letters, digits, inner hyphens and dots", 253),
    text_schema(SUBDOMAIN, 253),
]
Quantity = Annotated[
    int | str,
    number_or_text(units.QUANTITY, "a quantity; write it like 100m, 2, 1e3 or 256Mi"),
    ranges.on_user_input(ranges.QUANTITIES.check),
    number_or_text_schema(units.QUANTITY, minimum=0),
]
Duration = Annotated[_DurationText, text_schema(units.DURATION, MAX_VALUE_LENGTH)]
_NOT_ZERO = {"x-kubernetes-validations": [{"rule": "self.matches('[1-9]')", "message": "must be longer than 0s"}]}
PositiveDuration = Annotated[
    _DurationText, AfterValidator(_positive), text_schema(units.DURATION, MAX_VALUE_LENGTH, **_NOT_ZERO)
]
Percent = Annotated[
    str,
    PlainValidator(_amount_text(units.PERCENT, "a percentage; write it like 20%")),
    ranges.on_user_input(ranges.PERCENTAGES.check),
    text_schema(units.PERCENT, MAX_VALUE_LENGTH),
]


def keyed_by(*keys: str) -> Json:
    """Schema extension for a list whose items the apiserver keeps unique."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}


def distinct(values: list[Any]) -> bool:
    return len(set(values)) == len(values)
