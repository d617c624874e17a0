"""One release of Kueue, as its manifests describe it: CRDs, roles and webhooks."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kueuebench.api import documents, loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_GROUP, KUEUE_NAMESPACE, Json
from kueuebench.api.yaml_text import EXPORT_LIMITS
from kueuebench.kube import kueue_versions

PREFIX = "kueue-"
_VALIDATING = "validating-webhook-configuration"
_NAMESPACED = ("ServiceAccount", "Role", "RoleBinding")
_ACCESS = (*_NAMESPACED, "ClusterRole", "ClusterRoleBinding")
_WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_DEFINITION = "CustomResourceDefinition"


def moved(value: Any, namespace: str, key: str = "") -> Any:
    """With kueue-system for `namespace`, in fields of that name and in the values of selectors."""
    if isinstance(value, dict):
        return {name: moved(inner, namespace, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [moved(inner, namespace, key) for inner in value]
    return KUEUE_NAMESPACE if key in ("namespace", "values") and value == namespace else value


def _renamed(value: Any, prefix: str, key: str = "") -> Any:
    """With the names of a stock install. Roles name the webhook configurations too, in `resourceNames`."""
    if isinstance(value, dict):
        return {name: _renamed(inner, prefix, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_renamed(inner, prefix, key) for inner in value]
    if key in ("name", "resourceNames") and isinstance(value, str) and value.startswith(prefix):
        return PREFIX + value.removeprefix(prefix)
    return value


@dataclass(frozen=True)
class Release:
    """Whatever name and namespace Helm gave them, they have the stock ones, for which the sandbox has credentials."""

    definitions: list[Json]
    access: list[Json]
    webhooks: list[Json]

    @classmethod
    def read(cls, file: Path) -> Self:
        found = [d for d in documents.flatten(loading.read_documents(file, EXPORT_LIMITS)) if isinstance(d, dict)]
        try:
            return cls._of(found)
        except (LookupError, TypeError, AttributeError):
            raise UserError(
                f"{file} lacks Kueue's CRDs, roles or webhooks; "
                "give a release's manifests.yaml, or all that `helm template` prints for its chart"
            ) from None

    @classmethod
    def _of(cls, found: list[Json]) -> Self:
        def of_kinds(*kinds: str) -> list[Json]:
            return [document for document in found if document.get("kind") in kinds]

        definitions = [crd for crd in of_kinds(_DEFINITION) if crd["spec"]["group"] == KUEUE_GROUP]
        validating = of_kinds(_WEBHOOKS[1])[0]
        prefix = validating["metadata"]["name"].removesuffix(_VALIDATING)
        namespace = validating["webhooks"][0]["clientConfig"]["service"]["namespace"]
        access, webhooks = _renamed(moved([of_kinds(*_ACCESS), of_kinds(*_WEBHOOKS)], namespace), prefix)
        if not definitions or not access:
            raise LookupError
        # kubectl overlooks a namespace on an object of the whole cluster, and Kueue's chart has some.
        for obj in [*definitions, *access, *webhooks]:
            namespace = obj["metadata"].pop("namespace", KUEUE_NAMESPACE)
            if obj["kind"] in _NAMESPACED:
                obj["metadata"]["namespace"] = namespace
        return cls(definitions, access, webhooks)

    def schemas(self, kind: str) -> dict[str, Json]:
        """By the versions in which it is served."""
        return {
            version["name"]: version["schema"]["openAPIV3Schema"]
            for crd in self.definitions
            if crd["spec"]["names"]["kind"] == kind
            for version in crd["spec"]["versions"]
            if version["served"]
        }

    @property
    def api_version(self) -> str:
        return self._newest_of("ClusterQueue")

    def _newest_of(self, kind: str) -> str:
        return next(version for version in kueue_versions.VERSIONS if version in self.schemas(kind))

    def served(self, obj: Json) -> Json:
        """As it was written if the release takes that version, so that any conversion is Kueue's own."""
        if kueue_versions.version_of(obj) in self.schemas(obj["kind"]):
            return obj
        return kueue_versions.as_version(obj, self._newest_of(obj["kind"]))

    def definitions_calling(self, client_config: Json) -> list[Json]:
        """With their conversion webhooks at another address."""
        definitions = copy.deepcopy(self.definitions)
        for crd in definitions:
            if crd["spec"].get("conversion", {}).get("strategy") == "Webhook":
                crd["spec"]["conversion"]["webhook"]["clientConfig"] = client_config
        return definitions
