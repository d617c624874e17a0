"""From files and folders, as a GitOps repository or `kubectl get` holds them, to one set-up."""

import difflib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kueuebench.api import documents, loading
from kueuebench.api.errors import UserError
from kueuebench.api.metadata import Metadata
from kueuebench.api.names import API_VERSION, GROUP, KUEUE_GROUP, Json
from kueuebench.api.yaml_text import EXPORT_LIMITS
from kueuebench.kube import kueue_configuration, kueue_versions
from kueuebench.setups import kinds, spec
from kueuebench.setups.kinds import KINDS
from kueuebench.setups.setup import Entry, Setup
from kueuebench.setups.spec import KueueChoice, SandboxSpec

SUFFIXES = (".yaml", ".yml", ".json")
_CONFIGURATION = "Configuration"
_PLAIN_KUSTOMIZATION = {"apiVersion", "kind", "metadata", "resources"}
_KUEUE_LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}


def refuse(mistakes: Sequence[str]) -> None:
    """Raises with the first of the mistakes, if there are any."""
    if mistakes:
        more = len(mistakes) - loading.MAX_MISTAKES
        raise UserError("\n".join([*mistakes[: loading.MAX_MISTAKES], *[f"and {more} more"] * (more > 0)]))


def _files(path: Path) -> list[Path]:
    """Hidden folders such as .git are not looked into."""
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and not file.is_dir())
    return sorted(file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts))


def _group(document: Json) -> str:
    return str(document.get("apiVersion")).rpartition("/")[0]


def _wanted_kind(document: Json) -> str | None:
    """None for a kind that a set-up does not hold. A near miss is refused, since skipping it would lose an object."""
    groups = {name: kind.group for name, kind in KINDS.items()}
    groups |= {_CONFIGURATION: kueue_versions.CONFIGURATION_GROUP, spec.KIND: GROUP}
    kind, group = str(document.get("kind")), _group(document)
    is_near_kueue = bool(difflib.get_close_matches(group, [KUEUE_GROUP, GROUP], cutoff=0.85))
    if kind in groups and "apiVersion" in document and group == groups[kind]:
        return kind
    if kind in groups and ("apiVersion" not in document or is_near_kueue or not group):
        example = {"": "v1", GROUP: API_VERSION, "scheduling.k8s.io": "scheduling.k8s.io/v1"}
        right = example.get(groups[kind], f"{groups[kind]}/{kueue_versions.NEWEST}")
        raise UserError(f"apiVersion: that of a {kind} is {right}; correct it")
    if "kind" not in document and "apiVersion" in document and (is_near_kueue or "metadata" in document):
        raise UserError("kind: this field is missing; add it")
    own = [name for name in groups if groups[name] == group]
    close = [name for name in own if difflib.SequenceMatcher(None, kind.lower(), name.lower()).ratio() >= 0.8]
    if close:
        raise UserError(f"kind: {kind[:80]} is unknown; {loading.suggestion(kind, close)}")
    return None


def _check_version(document: Json, known: Sequence[str]) -> None:
    if kueue_versions.version_of(document) not in known:
        raise UserError(f"apiVersion: {str(document['apiVersion'])[:80]} is unknown; end it in {' or '.join(known)}")


class _Reading:
    """Takes documents in order. A later object replaces an earlier one of its kind and name."""

    def __init__(self) -> None:
        self.setup = Setup()
        self.mistakes: list[str] = []
        self._entries: dict[str, Entry] = {}
        self._flag_gates: dict[str, bool] = {}
        self._image_version: str | None = None
        self._patching: Path | None = None
        """A kustomization of the present path that changes its objects."""
        self._replaced: list[str] = []
        self._sources: dict[str, str] = {}
        """The file of each thing that was taken from the present path."""
        self._skipped: Counter[str] = Counter()

    def take_path(self, path: Path, *, may_be_empty: bool) -> None:
        self._sources, self._skipped, self._patching, self._replaced = {}, Counter(), None, []
        mistakes_before = len(self.mistakes)
        for file in _files(path):
            self._take_file(file)
        self._tell_of_replacements()
        skipped = ", ".join(f"{count} {kind}" for kind, count in sorted(self._skipped.items()))
        if self._sources or len(self.mistakes) > mistakes_before:
            self.setup.notes += [f"Skipped in {path}, as a set-up has no use for them: {skipped}"] * bool(skipped)
        elif may_be_empty and not skipped:
            self.setup.notes.append(f"{path} is empty, and adds nothing")
        else:
            self.mistakes.append(
                f"{path} holds nothing of a set-up{f' (only {skipped})' if skipped else ''}; "
                "name YAML or JSON files with Kueue's Configuration, queues or nodes"
            )

    def _tell_of_replacements(self) -> None:
        """Between paths, replacing is the point. Within one it may be a mistake, or a patch that is no whole object."""
        render = f"{self._patching} is not rendered; give what `kubectl kustomize` prints for its folder"
        if self._patching and self._replaced:
            self.mistakes.append(f"{self._replaced[0]}, because {render}")
        elif self._patching:
            self.setup.notes.append(f"{render}, if it changes these objects")
        self.setup.notes += self._replaced

    def _take_file(self, file: Path) -> None:
        try:
            listed = list(documents.flatten(loading.read_documents(file, EXPORT_LIMITS)))
        except UserError as error:
            self.mistakes.append(str(error))
            return
        for number, document in enumerate(listed, start=1):
            try:
                self._take(document, file)
            except UserError as error:
                where = f"{file}, document {number}" if len(listed) > 1 else str(file)
                self.mistakes += [f"{where}: {line}" for line in str(error).splitlines()]

    def _take(self, document: Any, file: Path) -> None:
        if not isinstance(document, dict):
            self._skipped["of no kind"] += 1
            return
        if file.stem.lower() == "kustomization" and document.keys() - _PLAIN_KUSTOMIZATION:
            self._patching = file
        kind = _wanted_kind(document)
        if kind == _CONFIGURATION:
            self._take_configuration(kueue_configuration.checked(document), file)
        elif kind == spec.KIND:
            self._take_sandbox(document, file)
        elif kind:
            self._take_object(document, file)
        elif not self._take_part_of_kueue(document, file):
            self._skipped[str(document.get("kind") or "of no kind")[:80]] += 1

    def _note_source(self, title: str, file: Path) -> None:
        if title in self._sources:
            self._replaced.append(f"{title} of {file} replaces that of {self._sources[title]}")
        self._sources[title] = str(file)

    def _take_configuration(self, configuration: Json, file: Path) -> None:
        _check_version(configuration, kueue_versions.VERSIONS[:2])
        self._note_source(_CONFIGURATION, file)
        self.setup.configuration = {key: value for key, value in configuration.items() if key != "metadata"}
        self.setup.configuration_file = str(file)
        for gate in configuration.get("featureGates", {}):
            self._flag_gates.pop(gate, None)

    def _take_part_of_kueue(self, document: Json, file: Path) -> bool:
        """Its ConfigMap, its chart's values, or its Deployment for the release and the feature gates."""
        configuration = None
        match document:
            case {"data": dict(), "metadata": dict()}:
                configuration = kueue_configuration.in_config_map(document)
            case {"managerConfig": dict(values)}:
                configuration = kueue_configuration.in_config_map({"metadata": {}, "data": values})
            case {
                "kind": "Deployment",
                "metadata": {"labels": dict(labels)},
                "spec": {"template": {"spec": {"containers": [dict(), *_]} as pod}},
            } if _KUEUE_LABELS.items() <= labels.items():
                self._note_source("Kueue's Deployment", file)
                self._flag_gates = kueue_configuration.flag_gates(pod)
                self._image_version = kueue_configuration.release_of(pod)
                return True
        if configuration:
            self._take_configuration(configuration, file)
        return bool(configuration)

    def _take_sandbox(self, document: Json, file: Path) -> None:
        _check_version(document, ["v1alpha1"])
        for key in document.keys() - {"apiVersion", "kind", "metadata", "spec"}:
            raise UserError(f"{key}: unknown field; put it under spec")
        read = loading.validate(SandboxSpec, document.get("spec") or {}, "spec")
        if read.kueue:
            read.kueue = read.kueue.starting_at(file.parent)
        self._sources.setdefault(spec.KIND, str(file))
        self.setup.sandbox = self.setup.sandbox.model_copy(update={k: v for k, v in read if v is not None})

    def _take_object(self, document: Json, file: Path) -> None:
        kind = KINDS[document["kind"]]
        _check_version(document, kueue_versions.VERSIONS if kind.group == KUEUE_GROUP else ["v1"])
        if not isinstance(document.get("metadata"), dict) or not document["metadata"].get("name"):
            raise UserError(f"metadata.name: this {kind.name} has none; add it")
        if kinds.is_built_in(document):
            return
        obj = kinds.portable(document)
        loading.validate(Metadata, obj["metadata"], "metadata")
        entry = Entry(obj=obj, file=str(file), was_inactive=kinds.may_be_inactive(document))
        if kind.namespaced and not entry.namespace:
            self.setup.notes.append(f"{entry.place} names no namespace, so it goes into default")
            entry.obj["metadata"]["namespace"] = "default"
        self._note_source(entry.title, file)
        self._entries[entry.title] = entry

    def finish(self) -> Setup:
        refuse(self.mistakes)
        setup = self.setup
        setup.entries = list(self._entries.values())
        if setup.configuration:
            setup.configuration = kueue_configuration.with_gates(setup.configuration, self._flag_gates)
        elif self._flag_gates:
            setup.notes.append("The --feature-gates of Kueue's Deployment are not used without its Configuration")
        if self._image_version and not setup.sandbox.kueue:
            setup.notes.append(f"Kueue's Deployment names the release {self._image_version}")
            setup.sandbox.kueue = KueueChoice(version=self._image_version)
        return setup


def read(paths: Sequence[Path], overlays: Sequence[Path] = ()) -> Setup:
    """Every file is read before any mistake is raised. An overlay may be empty, as an arm that changes nothing is."""
    reading = _Reading()
    for path in paths:
        reading.take_path(path, may_be_empty=False)
    for path in overlays:
        reading.take_path(path, may_be_empty=True)
    return reading.finish()
