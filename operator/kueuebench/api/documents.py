"""Whole manifests of our kinds, as a user's file holds them."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from kueuebench.api import loading
from kueuebench.api.base import Input, Model
from kueuebench.api.crd import KINDS
from kueuebench.api.errors import UserError
from kueuebench.api.metadata import Metadata
from kueuebench.api.names import API_VERSION, GROUP, Json
from kueuebench.api.schedule import ScheduleSpec, timing_problems


class _Envelope(Input):
    api_version: str
    kind: str
    metadata: Metadata
    spec: Any
    status: Any = None


@dataclass
class Document:
    kind: str
    metadata: Json
    spec: Model
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or self.metadata["generateName"])

    def manifest(self) -> Json:
        spec = self.spec.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {"apiVersion": API_VERSION, "kind": self.kind, "metadata": self.metadata, "spec": spec}


def _unquoted_numbers(written: Any, parsed: Any, path: str) -> Iterator[str]:
    """The numbers that the model turned into text."""
    if isinstance(parsed, BaseModel):
        parsed = parsed.model_dump(by_alias=True)
    if isinstance(written, dict):
        for key, value in written.items():
            yield from _unquoted_numbers(value, parsed.get(key), f"{path}.{key}")
    elif isinstance(written, list):
        for index, value in enumerate(written):
            yield from _unquoted_numbers(value, parsed[index], f"{path}[{index}]")
    elif isinstance(written, int | float) and isinstance(parsed, str):
        yield f'{path}: kubectl apply fails on an unquoted {written}; write "{written}" in quotes'


def parse(document: Any) -> Document | None:
    """None for an object of some other project's kind."""
    if not isinstance(document, dict):
        raise UserError("this is not a Kubernetes manifest; it needs apiVersion, kind, metadata and spec")
    kinds = {kind.name: kind for kind in KINDS}
    name, api_version = str(document.get("kind")), str(document.get("apiVersion"))
    close = difflib.get_close_matches(name, kinds, n=1, cutoff=0.8)
    if "kind" in document and "apiVersion" in document and not close and not api_version.startswith(GROUP):
        return None
    if name == "Sandbox":
        raise UserError("kind: Sandbox is part of a set-up, and not a run or a schedule; pass this file with --setup")
    envelope = loading.validate(_Envelope, document)
    if name not in kinds:
        raise UserError(f"kind: {name} is unknown; use {close[0] if close else ' or '.join(kinds)}")
    if api_version != API_VERSION:
        raise UserError(f"apiVersion: {api_version} is unknown; use {API_VERSION}")
    metadata, kind = envelope.metadata, kinds[name]
    if not (metadata.name or metadata.generate_name):
        raise UserError("metadata.name: this field is missing; add it")
    if kind.max_name and len(metadata.name or "") > kind.max_name:
        raise UserError(f"metadata.name: a {name}'s name has at most {kind.max_name} characters; shorten it")
    spec = loading.validate(kind.spec, envelope.spec, "spec")
    warnings = list(_unquoted_numbers(envelope.spec, spec, "spec"))
    if isinstance(spec, ScheduleSpec):
        effect = "the apiserver accepts it, but the schedule would start no run"
        warnings += [f"{problem} ({effect})" for problem in timing_problems(spec).values()]
    return Document(name, metadata.wire(), spec, warnings)


def flatten(documents: list[Any]) -> Iterator[Any]:
    """The items of a List count as documents of their own."""
    for document in documents:
        is_list = (
            isinstance(document, dict)
            and str(document.get("kind")).endswith("List")
            and isinstance(document.get("items"), list)
        )
        yield from document["items"] if is_list else [document]
