"""Files that the sandbox rewrites as ports and options change, and that its user may edit in between.

As `kubectl apply` does, it remembers what it wrote last, and takes any difference from that as the user's.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox.cache import Say
from kueuebench.sandbox.folder import Folder, write

Field = tuple[str, ...]
"""The keys that lead to a value."""

_ABSENT: Any = object()
_COMMENT = re.compile(rb"(^|\s)#")


def update(folder: Folder, path: Path, documents: Sequence[Json], say: Say, fixed: Sequence[Field] = ()) -> None:
    """Writes the documents with the user's edits in them. The sandbox cannot work with an edit to a `fixed` field."""
    last_file = folder.last_generated / path.name
    if not path.exists():
        write(path, _text(documents))
    elif not last_file.exists():
        if path.read_bytes() != _text(documents).encode():
            rewrite(path, documents, say, "any edits, as an earlier release wrote it")
    else:
        merge = _Merge(fixed)
        edited = read(path)
        merged = merge.documents(read(last_file), edited, documents)
        if merged != edited:
            lost = f"your edits to {', '.join(merge.replaced)}" if merge.replaced else None
            rewrite(path, merged, say, lost)
        if merged != list(documents):
            say(f"Keeping your edits in {path}")
    write(last_file, _text(documents))


def rewrite(path: Path, documents: Sequence[Json], say: Say, lost: str | None = None) -> None:
    """Replaces a file. If that loses something of the user's, it keeps a copy and says so."""
    old = path.read_bytes()
    if lost is None and _COMMENT.search(old):
        lost = "your comments"
    if lost:
        copies = (path.with_name(f"{path.name}.old-{number}") for number in itertools.count(1))
        copy = next(copy for copy in copies if not copy.exists())
        write(copy, old)
        say(f"Rewrote {path} without {lost}; the old file is {copy.name}")
    write(path, _text(documents))


def _text(documents: Sequence[Json]) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False)


def read(path: Path) -> list[Json]:
    fix = "Correct it, or delete it to have it generated again."
    try:
        documents = loading.read_documents(path)
    except UserError as error:
        raise UserError(f"{error}. {fix}") from None
    if not all(isinstance(document, dict) for document in documents):
        raise UserError(f"{path} holds a document that is not a mapping. {fix}")
    return documents


def _by_name(documents: Sequence[Json]) -> Json:
    """A document is known by its name, or else by its kind."""
    named: Json = {}
    for document in documents:
        metadata = document.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        key = str(name or document.get("kind"))
        while key in named:
            key += " (again)"
        named[key] = document
    return named


class _Merge:
    """A three-way merge. Where both sides changed a value, the sandbox's wins, and `replaced` names it."""

    def __init__(self, fixed: Sequence[Field]) -> None:
        self._fixed = fixed
        self.replaced: list[str] = []

    def documents(self, last: list[Json], edited: list[Json], new: Sequence[Json]) -> list[Json]:
        merged = self._mappings(_by_name(last), _by_name(edited), _by_name(new), ())
        return list(merged.values())

    def _mappings(self, last: Json, edited: Json, new: Json, where: Field) -> Json:
        merged = {}
        for key in new | edited:
            value = self._values(last.get(key, _ABSENT), edited.get(key, _ABSENT), new.get(key, _ABSENT), (*where, key))
            if value is not _ABSENT:
                merged[key] = value
        return merged

    def _values(self, last: Any, edited: Any, new: Any, where: Field) -> Any:
        """`where` starts with the document's name."""
        if edited in (last, new):
            return new
        if all(isinstance(value, dict) for value in (last, edited, new)):
            return self._mappings(last, edited, new, where)
        field = where[1:]
        # The edit is to a fixed field, or takes away a mapping that holds one.
        is_fixed = any(fixed[: len(field)] == field for fixed in self._fixed)
        if new == last and not is_fixed:
            return edited
        self.replaced.append(".".join(map(str, field)) or f"document {where[0]}")
        return new
