"""Runs the manual's own commands, so that the cluster is set up as a reader's would be."""

import re
import uuid
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.cluster import world
from tests.e2e.harness import KUEUE, Tenant, condition, eventually
from tests.e2e.installation import ROOT, output

SYSTEM = "kueuebench-system"
TEAM = "my-team"
# The node has two cores, of which Kueue and the operator ask for 700m.
QUOTA = "1200m"


def commands(page, heading, root=ROOT):
    """The shell blocks under that heading. The images are built and loaded already, so docker's lines are left out."""
    section = re.split(r"^#+ ", (root / "docs" / page).read_text().partition(f"# {heading}\n")[2], flags=re.MULTILINE)[
        0
    ]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert blocks, f"{page} has no commands under {heading}"
    return [re.sub(r"^docker .*\n", "", block, flags=re.MULTILINE) for block in blocks]


def shell(script, root=ROOT):
    return output("bash", "-euo", "pipefail", "-c", script, cwd=root)


def operator_pod(cluster):
    """The one that is Ready and not being deleted."""

    def ready():
        pods = cluster.admin.items(f"/api/v1/namespaces/{SYSTEM}/pods")
        staying = len(pods) == 1 and "deletionTimestamp" not in pods[0]["metadata"]
        return staying and condition(pods[0], "Ready").get("status") == "True" and pods[0]

    return eventually(ready, timeout=240, every=0.5)


def replace_operator_pod(cluster):
    old = operator_pod(cluster)["metadata"]["name"]
    output("kubectl", "-n", SYSTEM, "delete", "pod", old)
    assert operator_pod(cluster)["metadata"]["name"] != old


def operator_log():
    return output("kubectl", "-n", SYSTEM, "logs", "deploy/kueuebench")


def kueue_leader():
    return output("kubectl", "-n", "kueue-system", "get", "leases", "-o=jsonpath={..holderIdentity}").partition("_")[0]


def wait_for_kueue(cluster):
    """A rollout ends before the old pods have gone, a new one leads, and the apiserver reaches the new webhooks."""
    output("kubectl", "-n", "kueue-system", "rollout", "status", "deploy/kueue-controller-manager", "--timeout=300s")

    def serves():
        pods = [pod["metadata"]["name"] for pod in cluster.admin.items("/api/v1/namespaces/kueue-system/pods")]
        trial = ["create", "job", "trial", "--image=none", "-n", "default", "--dry-run=server"]
        return len(pods) == 2 and kueue_leader() in pods and cluster.kubectl(*trial).returncode == 0

    eventually(serves, timeout=300, every=1)


def _volume(kind):
    """What a storage class would provide: a new folder of root's."""
    name = f"artifacts-{uuid.uuid4().hex[:8]}"
    Path("/var/lib", name).mkdir(0o755)
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [world.NODE_NAME]}
    spec = {
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        kind: {"path": f"/var/lib/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
    output("kubectl", "create", "-f", "-", input=yaml.safe_dump(volume))


def _onboard(cluster, root):
    output("kubectl", "create", "namespace", TEAM)
    output("kubectl", "label", "namespace", TEAM, "pod-security.kubernetes.io/enforce=restricted")
    output("kubectl", "create", "rolebinding", "tenant", "-n", TEAM, "--clusterrole=edit", "--user=team-a")
    shell(commands("tenants.md", "Onboarding a namespace", root)[0], root)
    lower = f"[{{op: replace, path: /spec/resourceGroups/0/flavors/0/resources/0/nominalQuota, value: {QUOTA}}}]"
    output("kubectl", "patch", "clusterqueue", f"bench-{TEAM}", "--type=json", f"--patch={lower}")
    tenant = Tenant(cluster, TEAM, cluster.sandbox.kubeconfig_of("team-a"))
    queue = f"{KUEUE}/namespaces/{TEAM}/localqueues/bench"
    eventually(lambda: condition(cluster.admin.get(queue), "Active").get("status") == "True")
    eventually(lambda: tenant.api.send("GET", tenant.runs).ok)
    return tenant


@contextmanager
def installed(cluster, root=ROOT, volume="local"):
    """The chart of the checkout at `root`, and its tenant. Afterwards nothing of either is left."""
    wait_for_kueue(cluster)
    _volume(volume)
    try:
        for block in commands("install.md", "With Helm", root):
            shell(block, root)
        operator_pod(cluster)
        yield _onboard(cluster, root)
    finally:
        shell(f"kubectl delete namespace {TEAM} --ignore-not-found --timeout=300s")
        shell(f"helm uninstall kueuebench -n {SYSTEM}; kubectl delete -f crds/")
        shell(f"kubectl delete namespace {SYSTEM}; kubectl delete persistentvolumes,clusterqueues --all")
