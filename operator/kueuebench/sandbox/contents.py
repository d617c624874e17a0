"""Puts a blueprint's namespaces, queues and nodes into the cluster, and takes those of the last one out.

Each method returns whether it is done, and may be called again.
"""

import hashlib
import json
from http import HTTPStatus

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.sandbox import objects
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.client import Client, RequestError, collection
from kueuebench.sandbox.folder import Folder, write
from kueuebench.setups import rules
from kueuebench.setups.kinds import KINDS
from kueuebench.setups.setup import Entry, Setup

_DIGEST_ANNOTATION = f"{names.GROUP}/digest"
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# What a queue may be inactive for, for a moment, while Kueue learns of the objects that it names.
_PASSING = ("NotFound", "DoesNotExist", "AdmissionCheckInactive", "ClusterQueueIsInactive", "Unknown")


def _simulated(node: Json) -> Json:
    """With a digest of what was asked for, as its user may have changed it since."""
    digest = hashlib.sha256(json.dumps(node, sort_keys=True).encode()).hexdigest()[:16]
    labels = node["metadata"].get("labels", {}) | {names.SANDBOX_NODE_LABEL: "true"}
    annotations = {names.KWOK_ANNOTATION: "fake", _DIGEST_ANNOTATION: digest}
    return node | {"metadata": node["metadata"] | {"labels": labels, "annotations": annotations}}


def _comparable(entries: list[Entry]) -> list[Json]:
    return [entry.newest for entry in sorted(entries, key=lambda entry: entry.title) if entry.kind != "Namespace"]


class Contents:
    def __init__(self, client: Client, folder: Folder, blueprint: Blueprint) -> None:
        self._client = client
        self._file = folder.config / "objects.json"
        self._blueprint = blueprint
        self._entries = blueprint.entries
        self._before = objects.stock_queues()
        """What the last `up` made. One of the first release kept no list, and made the stock queues."""
        if self._file.exists():
            self._before = Setup.model_validate_json(self._file.read_bytes()).entries
        self.inactive: list[str] = []
        """Why queues are out of use."""

    def _path(self, entry: Entry) -> str:
        is_kueues = KINDS[entry.kind].group == KUEUE_GROUP
        return f"{collection(self._blueprint.release.served(entry.obj) if is_kueues else entry.obj)}/{entry.name}"

    def _create(self, entry: Entry) -> bool:
        try:
            return self._client.create(entry.obj, strict=True)
        except RequestError as error:
            if error.status in _REFUSALS:
                raise UserError(f"{entry.place}: {error.detail}") from None
            raise

    def add_namespaces(self) -> bool:
        """They hold the runs, so none is ever deleted."""
        before = {entry.title: entry.obj["metadata"] for entry in self._before}
        for entry in (entry for entry in self._entries if entry.kind == "Namespace"):
            if not self._create(entry) and entry.obj["metadata"] != before.get(entry.title):
                old, new = before.get(entry.title, {}), entry.obj["metadata"]
                patch = {
                    part: dict.fromkeys(old.get(part, {})) | new.get(part, {}) for part in ("labels", "annotations")
                }
                self._client.call("PATCH", self._path(entry), {"metadata": patch})
        for name in sorted({entry.namespace for entry in self._entries if entry.namespace}):
            self._client.create(objects.namespace(name))
        return True

    def remove_last_queues(self) -> bool:
        """All go if any differs, since some fields cannot change and Kueue holds on to a flavor that is in use."""
        if _comparable(self._before) != _comparable(self._entries):
            old = [entry for entry in reversed(self._before) if entry.kind != "Namespace"]
            left = [entry for entry in old if self._client.delete(self._path(entry))]
            if left:
                raise RequestError(f"{left[0].title} is still there; delete the Jobs in its queues")
        write(self._file, Setup(entries=self._entries).model_dump_json())
        return True

    def add_queues(self) -> bool:
        """An object from before the last `down` keeps what the user has changed in it."""
        for entry in self._entries:
            if entry.kind != "Namespace":
                self._create(entry)
        return True

    def queues_settled(self) -> bool:
        queues = [entry for entry in self._entries if entry.kind.endswith("Queue")]
        live = {
            (kind, item["metadata"].get("namespace", ""), item["metadata"]["name"]): item
            for kind in ("ClusterQueue", "LocalQueue")
            for item in self._client.items(
                f"/apis/{KUEUE_GROUP}/{self._blueprint.release.api_version}/{KINDS[kind].plural}"
            )
        }
        # A user's change may rightly have made one inactive, and the sandbox must start for them to undo it.
        if any(item["metadata"]["generation"] > 1 for item in live.values()) and not self._blueprint.given.entries:
            return True
        broken = rules.unusable(self._blueprint.setup)
        self.inactive = []
        for entry in queues:
            conditions = live[entry.kind, entry.namespace, entry.name].get("status", {}).get("conditions") or []
            active = next((each for each in conditions if each["type"] == "Active"), None)
            if active is None:
                return False
            if active["status"] != "True":
                is_explained = entry.title in broken or f"ClusterQueue {entry.spec.get('clusterQueue')}" in broken
                if active["reason"].endswith(_PASSING) and not is_explained:
                    return False
                broken.add(entry.title)
                self.inactive.append(f"{entry.title} is inactive: {active['message']}")
        return True

    def _nodes(self) -> list[Json]:
        return self._client.items(f"/api/v1/nodes?labelSelector={names.SANDBOX_NODE_LABEL}")

    def add_nodes(self) -> bool:
        wanted = {node["metadata"]["name"]: _simulated(node) for node in self._blueprint.nodes}
        for metadata in (node["metadata"] for node in self._nodes()):
            name = metadata["name"]
            # A stock node of the first release has no digest.
            digest = metadata.get("annotations", {}).get(_DIGEST_ANNOTATION)
            is_stock = digest is None and not self._blueprint.options.setup
            if name in wanted and (is_stock or digest == wanted[name]["metadata"]["annotations"][_DIGEST_ANNOTATION]):
                del wanted[name]
            else:
                self._client.delete(f"/api/v1/nodes/{name}")
        for node in wanted.values():
            self._create(Entry(obj=node, file="the set-up"))
        return True

    def nodes_ready(self) -> bool:
        # A node that the user has marked NotReady stays so.
        return all(node["status"].get("conditions") for node in self._nodes())
