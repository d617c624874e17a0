"""JobSet's real controller, for a set-up whose Configuration has that integration on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kueuebench.api import loading
from kueuebench.api.names import Json
from kueuebench.api.yaml_text import EXPORT_LIMITS
from kueuebench.sandbox.credentials import encoded
from kueuebench.sandbox.folder import JOBSET, LOOPBACK, Folder, State

FRAMEWORK = "jobset.x-k8s.io/jobset"
WEBHOOK_PORT = f"{JOBSET}-webhook"
NAMESPACE = "jobset-system"
ACCOUNT = "jobset-controller-manager"
_ACCESS = ("Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_WEBHOOKS = {
    "MutatingWebhookConfiguration": "jobset-mutating-webhook-configuration",
    "ValidatingWebhookConfiguration": "jobset-validating-webhook-configuration",
}


def is_enabled(configuration: Json | None) -> bool:
    return FRAMEWORK in (((configuration or {}).get("integrations") or {}).get("frameworks") or [])


@dataclass(frozen=True)
class Manifests:
    """What a local process needs of its release."""

    definitions: list[Json]
    access: list[Json]
    webhooks: list[Json]

    @classmethod
    def read(cls, file: Path) -> Self:
        found = loading.read_documents(file, EXPORT_LIMITS)
        return cls(
            definitions=[obj for obj in found if obj["kind"] == "CustomResourceDefinition"],
            access=[obj for obj in found if obj["kind"] in _ACCESS],
            webhooks=[obj for obj in found if obj["kind"] in _WEBHOOKS],
        )

    def webhooks_calling(self, folder: Folder, state: State) -> list[Json]:
        def local(hook: Json) -> Json:
            url = state.url(WEBHOOK_PORT) + hook["clientConfig"]["service"]["path"]
            return hook | {"clientConfig": {"url": url, "caBundle": encoded(folder.pki / "ca.crt")}}

        return [obj | {"webhooks": list(map(local, obj["webhooks"]))} for obj in self.webhooks]


def webhook_paths() -> list[str]:
    """Those of an earlier set-up would call a controller that no longer runs."""
    return [f"/apis/admissionregistration.k8s.io/v1/{kind.lower()}s/{name}" for kind, name in _WEBHOOKS.items()]


def configuration(folder: Folder, state: State) -> Json:
    return {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": state.address(JOBSET)},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": state.ports[WEBHOOK_PORT], "certDir": str(folder.pki)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
