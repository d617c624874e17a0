"""Starts the test cluster: the sandbox's control plane with none of its objects, a real node, and Kueue as pods."""

import json
import os
import subprocess

import yaml

from kueuebench.sandbox import credentials, install, ports
from kueuebench.sandbox.folder import PORTS, Folder, Options, State
from kueuebench.sandbox.processes import Processes
from kueuebench.sandbox.startup import Startup
from tests.cluster import programs, supplies, world
from tests.e2e.harness import eventually
from tests.e2e.installation import output

FLAGS = {
    "apiserver": {
        "bind-address": "0.0.0.0",
        "advertise-address": world.NODE_IP,
        "endpoint-reconciler-type": "lease",
        "service-cluster-ip-range": world.SERVICE_RANGE,
        "kubelet-preferred-address-types": "InternalIP",
        "disable-admission-plugins": None,
        # For Kueue's visibility API, which is an aggregated one.
        "requestheader-client-ca-file": "pki/ca.crt",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": "pki/tls.crt",
        "proxy-client-key-file": "pki/tls.key",
    },
    "controller-manager": {
        "controllers": "*",
        "root-ca-file": "pki/ca.crt",
        "service-account-private-key-file": "pki/service-accounts.key",
        "flex-volume-plugin-dir": "/var/lib/flex",
    },
}
# Nothing here may touch a cgroup, so there are no limits, OOM kills or evictions.
_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{networks}" }}
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "evictionHard": {f"{name}.available": "0%" for name in ("memory", "nodefs", "imagefs")},
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/lib/flex",
    "resolvConf": "/dev/null",
    # Safe only because nothing outside the namespaces can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}
_KUBE_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "mode": "nftables",
    "clusterCIDR": world.POD_RANGE,
    "oomScoreAdj": 0,
    # With 0, it leaves the kernel's settings as they are.
    "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
}
_BRIDGE = {
    "type": "bridge",
    "bridge": "cni0",
    "isGateway": True,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": world.POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
}


def _control_plane(folder):
    folder.path.mkdir()
    with ports.reserved(PORTS) as picked:
        state = State(options=Options(), programs=install.programs(None, print), ports=picked, flags=FLAGS)
        credentials.issue(folder, state, [world.NODE_IP, world.APISERVER_SERVICE_IP, "kubernetes.default.svc"])
        startup = Startup(folder, state)
        for name in ("etcd", "apiserver", "controller-manager", "scheduler"):
            startup.component(name)


def _node(folder):
    def start(name, config, *flags):
        (folder.config / name).write_text(config)
        Processes(folder).start(name, [name, f"--config=config/{name}", *flags], os.environ)

    networks = folder.config / "cni"
    networks.mkdir()
    (networks / "pods.conflist").write_text(json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [_BRIDGE]}))
    plugins = programs.debian_root() / "usr/lib/cni"
    start("containerd", _CONTAINERD.format(pause=supplies.PAUSE, plugins=plugins, networks=networks))
    eventually(lambda: subprocess.run(["ctr", "version"], capture_output=True).returncode == 0)
    for archive in sorted((world.folder() / "images").iterdir()):
        output("ctr", "--namespace=k8s.io", "images", "import", archive)
    start("kubelet", yaml.safe_dump(_KUBELET), f"--kubeconfig={folder.kubeconfig}", f"--node-ip={world.NODE_IP}")
    for state in ("create", "condition=Ready"):
        output("kubectl", "wait", f"node/{world.NODE_NAME}", f"--for={state}", "--timeout=120s")
    proxy = _KUBE_PROXY | {"clientConnection": {"kubeconfig": str(folder.kubeconfig)}}
    start("kube-proxy", yaml.safe_dump(proxy))


def _kueue():
    """Its own manifests, but for the image, the replicas, and a CPU request that leaves room on a small node."""
    container = "/spec/template/spec/containers/0"
    changes = {
        "/spec/replicas": 2,
        f"{container}/image": supplies.KUEUE,
        f"{container}/imagePullPolicy": "Never",
        f"{container}/resources/requests/cpu": "100m",
    }
    patch = {
        "target": {"kind": "Deployment", "name": "kueue-controller-manager"},
        "patch": json.dumps([{"op": "replace", "path": path, "value": value} for path, value in changes.items()]),
    }
    folder = world.folder() / "kueue"
    (folder / "kustomization.yaml").write_text(yaml.safe_dump({"resources": ["config/default"], "patches": [patch]}))
    output("kubectl", "apply", "--server-side", "--kustomize", folder)
    output("kubectl", "-n", "kueue-system", "rollout", "status", "deploy/kueue-controller-manager", "--timeout=300s")


def start_cluster():
    """Gives the control plane's folder, which has the kubeconfigs."""
    folder = Folder(world.folder() / "plane")
    _control_plane(folder)
    _node(folder)
    _kueue()
    return folder
