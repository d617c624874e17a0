"""A pod's service account, put in the terms of a kubeconfig."""

import os
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.kube.kubeconfig import Entry, Selection
from kueuebench.kube.stanzas import Cluster, Context, User

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def is_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def namespace() -> str | None:
    """The pod's. kubectl takes it for any context that names none."""
    if not (is_pod() and (SERVICE_ACCOUNT / "token").is_file()):
        return None
    file = SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.read_text().strip() if file.is_file() else None)


def select() -> Selection:
    # Slow to import, and of no use outside a pod.
    from kubernetes.aio import client, config

    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    found = client.Configuration()
    try:
        config.incluster_config.InClusterConfigLoader(str(token), str(authority), False).load_and_set(found)
    except (config.ConfigException, OSError) as error:
        raise UserError(
            f"there is no kubeconfig, and the pod's service account cannot be used ({error}); "
            "set automountServiceAccountToken, or pass --kubeconfig"
        ) from None
    name = "in-cluster"
    cluster = Cluster.model_validate({"server": found.host, "certificate-authority": str(authority)})
    return Selection(
        Entry(SERVICE_ACCOUNT, "context", name, Context.model_validate({"cluster": name, "user": name})),
        Entry(SERVICE_ACCOUNT, "cluster", name, cluster),
        Entry(SERVICE_ACCOUNT, "user", name, User.model_validate({"tokenFile": str(token)})),
    )
