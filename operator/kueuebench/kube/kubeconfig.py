"""Finds and merges kubeconfig files as kubectl does, and picks out one context's cluster and user.

The Kubernetes client's own loader takes the last current-context and not the first, drops the fields that it does
not know, and logs in while it reads.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import yaml

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.kube.stanzas import Cluster, Context, Stanza, User

S = TypeVar("S", bound=Stanza)


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """libyaml, of which kubectl's parser is a port. As there, a date stays text."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


@dataclass(frozen=True)
class Entry(Generic[S]):
    """A cluster, user or context, and the file that it came from."""

    file: Path
    kind: str
    name: str
    stanza: S

    def where(self, field: str) -> str:
        return f"kubeconfig {self.file}: {self.kind} {self.name}: {field}"

    def error(self, field: str, problem: str) -> UserError:
        return UserError(f"{self.where(field)}: {problem}")

    def path(self, written: str) -> Path:
        return Path(os.path.normpath(self.file.parent / written))

    def read(self, field: str, written: str) -> bytes:
        """The content of the file that a field names. Empty if the field is."""
        try:
            return self.path(written).read_bytes() if written else b""
        except OSError as error:
            raise self.error(
                field, f"cannot read {self.path(written)} ({error.strerror}); a relative path starts at the kubeconfig"
            ) from None


@dataclass(frozen=True)
class Selection:
    context: Entry[Context]
    cluster: Entry[Cluster]
    user: Entry[User]

    def authorities(self) -> bytes:
        stanza = self.cluster.stanza
        return stanza.certificate_authority_data or self.cluster.read(
            "certificate-authority", stanza.certificate_authority
        )

    def warnings(self) -> list[str]:
        """What kubectl passes over without a word."""
        found = [
            f"{entry.where(field)}: this field is unknown, and has no effect; check it for a typo or wrong indentation"
            for entry in (self.context, self.cluster, self.user)
            for field in entry.stanza.unknown_fields()
        ]
        if self.context.stanza.user != self.user.name:
            found.append(f"{self.context.where('user')}: there is no user {self.context.stanza.user}; add it")
        return found


def search_path(flag: Path | None) -> list[Path]:
    """The files to read, in order. Some may not exist."""
    if flag and flag.exists():
        return [flag.absolute()]
    listed = str(flag or os.environ.get("KUBECONFIG") or "~/.kube/config")
    return [Path(part).expanduser().absolute() for part in listed.split(os.pathsep) if part]


def _document(file: Path) -> Json:
    try:
        document = next(yaml.load_all(file.read_bytes(), Loader), None) or {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"kubeconfig {file}, line {line}: {error.problem}; "
            "look near there for a tab, a no-break space, a Markdown fence or wrong indentation"
        ) from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise UserError(f"kubeconfig {file} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if not isinstance(document, dict):
        raise UserError(f"{file} is not a kubeconfig; it needs clusters, users and contexts")
    return document


def _listed(file: Path, document: Json, kind: str) -> list[Json]:
    items: Any = document.get(f"{kind}s") or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UserError(f"kubeconfig {file}: {kind}s: this must be a list; start each entry with `- name:`")
    return items


def _find(documents: dict[Path, Json], kind: str, name: str, model: type[S]) -> Entry[S] | None:
    """The first file that has the name gives the whole entry. Entries that are not used are not checked."""
    for file, document in documents.items():
        matches = [item for item in _listed(file, document, kind) if str(item.get("name", "")) == name]
        if len(matches) > 1:
            raise UserError(f"kubeconfig {file}: {kind}s: {name} is there {len(matches)} times; keep one")
        if matches:
            try:
                return Entry(file, kind, name, loading.validate(model, matches[0].get(kind) or {}, secret=True))
            except UserError as error:
                raise UserError(f"kubeconfig {file}: {kind} {name}: {error}") from None
    return None


def find_user(file: Path, name: str) -> Entry[User] | None:
    return _find({file: _document(file)}, "user", name, User)


def select(files: list[Path], context_name: str | None) -> Selection | None:
    """That context, or else the current one. None if the files are absent, or have no context at all."""
    documents = {file: _document(file) for file in files}
    current = [document["current-context"] for document in documents.values() if document.get("current-context")]
    known = [str(item.get("name")) for file in documents for item in _listed(file, documents[file], "context")]
    name = context_name or (str(current[0]) if current else "")
    if not name and not known:
        return None
    context = _find(documents, "context", name, Context)
    if context is None:
        problem = f"there is no context {name}" if name else "current-context is not set"
        fix = f"pass --context with one of {', '.join(known)}" if known else "check --kubeconfig and KUBECONFIG"
        raise UserError(f"kubeconfig {os.pathsep.join(map(str, files))}: {problem}; {fix}")
    cluster = _find(documents, "cluster", context.stanza.cluster, Cluster)
    if cluster is None:
        raise context.error("cluster", f"there is no cluster {context.stanza.cluster}; add it, or name another")
    user = _find(documents, "user", context.stanza.user, User)
    return Selection(context, cluster, user or Entry(context.file, "user", "", User.model_validate({})))
