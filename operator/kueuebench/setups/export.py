"""Reads a set-up from a live cluster. It sends only GET requests, and none for a Secret."""

import re
from dataclasses import dataclass, field

import yaml

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, KUEUE_GROUP, Json
from kueuebench.api.settings import KueueSettings
from kueuebench.kube import kueue_configuration, kueue_versions
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.setups import kinds, rules, spec
from kueuebench.setups.kinds import KINDS, Kind
from kueuebench.setups.setup import Entry, Setup

NOT_READ = "not-read.txt"
_INACTIVE = {"conditions": [{"type": "Active", "status": "False"}]}


@dataclass
class Export:
    entries: list[Entry] = field(default_factory=list)
    configuration: Json | None = None
    kueue_version: str | None = None
    not_read: list[str] = field(default_factory=list)

    def files(self) -> dict[str, bytes]:
        """By name. A queue that is out of use says so, which lets `--setup` tell it from a typing mistake."""
        unusable = {entry.title for entry, _ in rules.dangling(Setup(entries=self.entries)) if entry.was_inactive}
        by_file: dict[str, list[Json]] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.title):
            status = {"status": _INACTIVE} if entry.title in unusable else {}
            by_file.setdefault(KINDS[entry.kind].plural, []).append(entry.obj | status)
        if self.configuration:
            by_file["configuration"] = [self.configuration]
        if self.kueue_version:
            choice = {"kueue": {"version": self.kueue_version}}
            by_file["sandbox"] = [{"apiVersion": API_VERSION, "kind": spec.KIND, "spec": choice}]
        files = {f"{name}.yaml": yaml.dump_all(found, Dumper=_Dumper).encode() for name, found in by_file.items()}
        if self.not_read:
            files[NOT_READ] = "".join(f"{line}\n" for line in self.not_read).encode()
        return files


class _Dumper(yaml.CSafeDumper):
    """Quotes text such as 1e3, which PyYAML takes for text and kubectl for a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9._]+([eE][-+]?[0-9]+)?$"), None)


def _as_in_its_own_cluster(obj: Json) -> Json:
    """Undoes what a sandbox did to an AdmissionCheck."""
    annotations = obj["metadata"].get("annotations", {})
    annotations.pop(names.STAND_IN_ANNOTATION, None)
    if names.CONTROLLER_ANNOTATION in annotations:
        obj["spec"]["controllerName"] = annotations.pop(names.CONTROLLER_ANNOTATION)
    return obj


def _without_credentials(configuration: Json, not_read: list[str]) -> Json:
    multikueue = configuration.get("multiKueue")
    if not isinstance(multikueue, dict) or "clusterProfile" not in multikueue:
        return configuration
    not_read.append("The Configuration's multiKueue.clusterProfile: it may hold credentials, so it is left out")
    return configuration | {"multiKueue": {key: value for key, value in multikueue.items() if key != "clusterProfile"}}


class _Exporter:
    def __init__(self, client: Client, kueue: Kueue) -> None:
        self._client = client
        self._kueue = kueue
        self.export = Export()

    def _add(self, kind: Kind, api_version: str, items: list[Json]) -> None:
        """The items of a list of built-in objects do not say their kind. A run's temporary queues are left out."""
        for item in items:
            obj: Json = {"apiVersion": api_version, "kind": kind.name} | item
            if not kinds.is_built_in(obj) and names.RUN_LABEL not in obj["metadata"].get("labels", {}):
                portable = kinds.portable(_as_in_its_own_cluster(obj))
                self.export.entries.append(Entry(obj=portable, file="", was_inactive=kinds.may_be_inactive(obj)))

    async def list_kind(self, kind: Kind, namespace: str | None = None) -> bool:
        """False if that is forbidden. Early releases serve Cohort and Topology only as v1alpha1, or not at all."""
        versions = [self._kueue.version, kueue_versions.VERSIONS[-1]] if kind.group == KUEUE_GROUP else ["v1"]
        for version in versions:
            api_version = f"{kind.group}/{version}".lstrip("/")
            try:
                self._add(kind, api_version, await self._client.items(path(api_version, kind.plural, namespace)))
                return True
            except ApiError as error:
                if error.status == 403:
                    return False
                if error.status != 404:
                    raise
        return True

    async def _namespace(self, name: str) -> bool:
        try:
            found = await self._client.get(path("v1", "namespaces", name=name))
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        self._add(KINDS["Namespace"], "v1", [found] if found else [])
        return True

    async def queues_and_nodes(self, own_namespace: str) -> None:
        for kind in KINDS.values():
            if kind.group != KUEUE_GROUP and kind.name not in ("PriorityClass", "Node"):
                continue
            if await self.list_kind(kind):
                continue
            if kind.namespaced and await self.list_kind(kind, own_namespace):
                self.export.not_read.append(f"{kind.plural} outside namespace {own_namespace}: listing is forbidden")
            else:
                self.export.not_read.append(f"{kind.plural}: listing is forbidden")

    async def namespaces(self) -> None:
        """Only those that have a LocalQueue bear on Kueue."""
        forbidden: dict[str, list[str]] = {}
        for name in Setup(entries=self.export.entries).queue_namespaces:
            if not await self._namespace(name):
                forbidden.setdefault("labels", []).append(name)
            for kind in (KINDS["LimitRange"], KINDS["ResourceQuota"]):
                if not await self.list_kind(kind, name):
                    forbidden.setdefault(kind.plural, []).append(name)
        for what, where in forbidden.items():
            self.export.not_read.append(f"{what} of namespace {', '.join(where)}: reading is forbidden")

    async def kueue_itself(self, namespace: str) -> None:
        export = self.export
        try:
            selector = {"labelSelector": KueueSettings().pod_selector}
            pods = await self._client.items(path("v1", "pods", namespace), selector)
        except ApiError as error:
            if error.status != 403:
                raise
            pods = []
            export.not_read.append(f"Kueue's --feature-gates flag: listing pods in {namespace} is forbidden")
        installed = await kueue_configuration.read(self._client, namespace, pods)
        if installed.configuration:
            export.configuration = _without_credentials(installed.configuration, export.not_read)
        else:
            export.not_read.append(f"Kueue's Configuration: {installed.why_unread}; check --kueue-namespace")
        if installed.is_stale:
            export.not_read.append("The Configuration that Kueue runs with: its ConfigMap has changed since it started")
        if installed.version and re.fullmatch(kueue_configuration.RELEASE, installed.version):
            export.kueue_version = installed.version
        else:
            export.not_read.append("Kueue's version: no image tag names a release; pass --kueue-version with --setup")


async def read(client: Client, own_namespace: str, kueue_namespace: str) -> Export:
    """`own_namespace` is read where the whole cluster may not be."""
    kueue = await Kueue.discover(client)
    if kueue is None:
        raise UserError(f"the cluster does not serve {KUEUE_GROUP}, so it has no set-up of Kueue; check the context")
    exporter = _Exporter(client, kueue)
    await exporter.queues_and_nodes(own_namespace)
    await exporter.namespaces()
    await exporter.kueue_itself(kueue_namespace)
    return exporter.export
