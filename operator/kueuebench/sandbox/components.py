"""Each component's command line, configuration file, environment and health address."""

import os
import sys

from kueuebench.api.names import Json
from kueuebench.sandbox import generated, jobset, kueue, stages
from kueuebench.sandbox.cache import Say
from kueuebench.sandbox.folder import JOBSET, LOOPBACK, STAND_IN, Folder, State

CLIENT_QPS = 2000
CONTROLLERS = (
    "job,garbagecollector,namespace,serviceaccount,resourcequota,clusterrole-aggregation,ttl-after-finished,podgc"
)

# Components run in the sandbox's folder. Paths in flags are relative, since some flags split at commas.
_SERVING = [f"--bind-address={LOOPBACK}", "--tls-cert-file=pki/tls.crt", "--tls-private-key-file=pki/tls.key"]


def write_config(name: str, folder: Folder, state: State, say: Say) -> None:
    """Brings the component's configuration file, if it has one, up to date."""
    path = folder.config / f"{name}.yaml"
    if name == "kueue":
        generated.update(folder, path, [kueue.configuration(folder, state)], say, kueue.FIXED_FIELDS)
    elif name == JOBSET:
        generated.update(folder, path, [jobset.configuration(folder, state)], say)
    elif name == "nodes":
        generated.update(folder, path, stages.documents(slow=state.options.slow_nodes), say)
    elif name == "scheduler" or name in state.extra_schedulers:
        generated.update(folder, path, [_scheduler_configuration(name, state)], say)


def command_line(name: str, folder: Folder, state: State) -> list[str]:
    flags = state.flags.get(name, {})
    kept = [word for word in _stock(name, folder, state) if word.removeprefix("--").partition("=")[0] not in flags]
    return kept + [f"--{flag}={value}" for flag, value in flags.items() if value is not None]


def _stock(name: str, folder: Folder, state: State) -> list[str]:
    if name in state.extra_schedulers or name == "scheduler":
        return _scheduler(name, state)
    if name in state.extra_apiservers or name == "apiserver":
        return _apiserver(name, state)
    builders = {
        "etcd": _etcd,
        "controller-manager": _controller_manager,
        "kueue": _kueue,
        "nodes": _nodes,
        "operator": _operator,
        STAND_IN: _stand_in,
        JOBSET: _jobset,
    }
    return builders[name](folder, state)


def health_url(name: str, state: State) -> str:
    return state.url(name) + ("/healthz" if name in ("controller-manager", "nodes") else "/readyz")


def environment(name: str, folder: Folder) -> dict[str, str]:
    """The user's environment, without what would send a component elsewhere or override its flags."""
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.upper().endswith("_PROXY") and not key.startswith(("ETCD_", "KWOK_", "KUBERNETES_", "KUBECONFIG"))
    }
    if name in ("operator", STAND_IN) and "PYTHONPATH" in kept:
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, kept["PYTHONPATH"].split(os.pathsep)))
    return kept | {"NO_PROXY": "*", "no_proxy": "*", "KWOK_WORKDIR": str(folder.config), "PYTHONUNBUFFERED": "1"}


def _delegating(user: str) -> list[str]:
    """Lets the apiserver decide who may read the component's metrics."""
    return [
        f"--authentication-kubeconfig=config/{user}.kubeconfig",
        f"--authorization-kubeconfig=config/{user}.kubeconfig",
        "--authentication-skip-lookup",
    ]


def _etcd(_: Folder, state: State) -> list[str]:
    # Client certificates keep the machine's other users out of the cluster's data.
    tls = ["cert-file=pki/tls.crt", "key-file=pki/tls.key", "trusted-ca-file=pki/ca.crt", "client-cert-auth"]
    return [
        str(state.programs.etcd),
        "--name=sandbox",
        "--data-dir=etcd",
        f"--listen-client-urls={state.url('etcd')}",
        f"--advertise-client-urls={state.url('etcd')}",
        f"--listen-peer-urls={state.url('etcd-peer')}",
        f"--initial-advertise-peer-urls={state.url('etcd-peer')}",
        f"--initial-cluster=sandbox={state.url('etcd-peer')}",
        f"--quota-backend-bytes={8 * 2**30}",
        "--watch-progress-notify-interval=5s",
        *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
    ]


def _apiserver(name: str, state: State) -> list[str]:
    return [
        str(state.programs.kubernetes / "kube-apiserver"),
        *_SERVING,
        f"--secure-port={state.ports[name]}",
        f"--advertise-address={LOOPBACK}",
        f"--etcd-servers={state.url('etcd')}",
        "--etcd-cafile=pki/ca.crt",
        "--etcd-certfile=pki/tls.crt",
        "--etcd-keyfile=pki/tls.key",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--token-auth-file=pki/tokens.csv",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=pki/service-accounts.key",
        "--service-account-signing-key-file=pki/service-accounts.key",
        "--service-cluster-ip-range=127.30.0.0/16",
        # No controller here would lift the not-ready taint.
        "--disable-admission-plugins=TaintNodesByCondition",
        # Otherwise open watches hold up its end for a minute.
        "--shutdown-watch-termination-grace-period=1s",
    ]


def _controller_manager(_: Folder, state: State) -> list[str]:
    return [
        str(state.programs.kubernetes / "kube-controller-manager"),
        *_SERVING,
        *_delegating("controller-manager"),
        f"--secure-port={state.ports['controller-manager']}",
        "--kubeconfig=config/controller-manager.kubeconfig",
        "--use-service-account-credentials",
        f"--controllers={CONTROLLERS}",
        "--leader-elect=false",
        f"--kube-api-qps={CLIENT_QPS}",
        f"--kube-api-burst={2 * CLIENT_QPS}",
    ]


def _scheduler_configuration(name: str, state: State) -> Json:
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "config/scheduler.kubeconfig", "qps": CLIENT_QPS, "burst": 2 * CLIENT_QPS},
        "leaderElection": {"leaderElect": False},
        "profiles": [state.extra_schedulers.get(name, {"schedulerName": "default-scheduler"})],
    }


def _scheduler(name: str, state: State) -> list[str]:
    return [
        str(state.programs.kubernetes / "kube-scheduler"),
        *_SERVING,
        *_delegating("scheduler"),
        f"--secure-port={state.ports[name]}",
        f"--config=config/{name}.yaml",
    ]


def _kueue(_: Folder, state: State) -> list[str]:
    return [
        str(state.programs.kueue),
        "--kubeconfig=config/kueue.kubeconfig",
        "--zap-log-level=2",
        "--config=config/kueue.yaml",
    ]


def _jobset(_: Folder, state: State) -> list[str]:
    return [str(state.programs.jobset), f"--kubeconfig=config/{JOBSET}.kubeconfig", f"--config=config/{JOBSET}.yaml"]


def _nodes(_: Folder, state: State) -> list[str]:
    return [
        str(state.programs.kwok),
        "--kubeconfig=config/nodes.kubeconfig",
        "--manage-all-nodes",
        f"--node-ip={LOOPBACK}",
        "--cidr=127.20.0.0/16",
        "--node-lease-duration-seconds=0",
        f"--server-address={state.address('nodes')}",
        "--config=config/nodes.yaml",
    ]


def _stand_in(_: Folder, state: State) -> list[str]:
    module = "kueuebench.sandbox.admission_checks"
    return [sys.executable, "-m", module, "config/nodes.kubeconfig", str(state.ports[STAND_IN])]


def _operator(folder: Folder, _: State) -> list[str]:
    files = ["--kubeconfig", str(folder.kubeconfig_of("operator")), "--config", str(folder.settings_file)]
    return [sys.executable, "-m", "kueuebench", "operator", *files, "--identity", "sandbox"]
