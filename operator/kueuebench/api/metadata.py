"""A manifest's metadata, in the form that the apiserver demands."""

import re
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from kueuebench.api import ranges
from kueuebench.api.base import SUBDOMAIN, Input, LabelName, ObjectName, text

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_IS = "at most 63 letters, digits, and inner hyphens, underscores and dots"
_KEY = rf"((?=[^/]{{1,253}}/){SUBDOMAIN}/)?{_WORD}"
_KEY_IS = f"a key like team or example.com/team, whose last part has {_WORD_IS}"

_NameStart = Annotated[
    str, text(rf"({SUBDOMAIN}-*)?", "the start of a name, in lower-case letters, digits, hyphens and inner dots", 253)
]
_AS_TEXT = WithJsonSchema({"type": "string"})
LabelKey = Annotated[str, text(_KEY, _KEY_IS, 317), _AS_TEXT]
LabelValue = Annotated[str, text(f"({_WORD})?", f"a label's value, of {_WORD_IS}", 63), _AS_TEXT]
_AnnotationKey = Annotated[str, text(f"(?ai:{_KEY})", _KEY_IS, 317)]


def _check_resource_name(name: str) -> None:
    if len(name) > 317 or not re.fullmatch(_KEY, name):
        raise ValueError(f"{name[:80]!r} is not the name of a resource; write it like cpu or nvidia.com/gpu")


ResourceName = Annotated[str, ranges.on_user_input(_check_resource_name)]


class Metadata(Input):
    name: ObjectName | None = None
    generate_name: _NameStart | None = None
    namespace: LabelName | None = None
    labels: dict[LabelKey, LabelValue] | None = None
    annotations: dict[_AnnotationKey, str] | None = None
    # What `kubectl get -o yaml` adds. None of it is sent.
    uid: Any = Field(None, exclude=True)
    resource_version: Any = Field(None, exclude=True)
    generation: Any = Field(None, exclude=True)
    creation_timestamp: Any = Field(None, exclude=True)
    managed_fields: Any = Field(None, exclude=True)
    finalizers: Any = Field(None, exclude=True)
    owner_references: Any = Field(None, exclude=True)
