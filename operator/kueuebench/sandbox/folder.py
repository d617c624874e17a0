"""What is where in a sandbox's folder, and what it remembers between commands."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.kube.kueue_configuration import RELEASE
from kueuebench.kube.kueue_versions import NEWEST
from kueuebench.sandbox.install import Programs
from kueuebench.setups.spec import MAX_NODES

LOOPBACK = "127.0.0.1"
TENANTS = ("team-a", "team-b")
PLATFORM = "platform"
# In the order of starting.
COMPONENTS = ("etcd", "apiserver", "controller-manager", "scheduler", "kueue", "nodes", "operator")
PORTS = (*COMPONENTS, "etcd-peer", "kueue-webhook", "kueue-metrics", "kueue-pprof")
STAND_IN = "admission-checks"
JOBSET = "jobset"
DEFAULT_NODES = 20
DEFAULT_QPS = 1000
MAX_QPS = 1_000_000

Flags = dict[str, str | None]
"""Command-line flags by name, without the dashes. None takes away one of the sandbox's own."""


def check_delay(delay: str, where: str) -> None:
    if not re.fullmatch(units.DURATION, delay):
        raise UserError(f"{where} is {delay[:40]!r}; write it with a unit, like 500ms or 30s")


@dataclass(frozen=True)
class Options:
    """The flags of `sandbox up`. What is None is left to the set-up."""

    nodes: int | None = None
    """20 without a set-up."""
    kueue_qps: int | None = None
    """1000 without a set-up."""
    kueue_binary: Path | None = None
    operator: bool = True
    slow_nodes: bool = False
    setup: tuple[Path, ...] = ()
    kueue_version: str | None = None
    kueue_manifests: Path | None = None
    admission_check_delay: str | None = None

    def __post_init__(self) -> None:
        if not self.setup:
            object.__setattr__(self, "nodes", DEFAULT_NODES if self.nodes is None else self.nodes)
            object.__setattr__(self, "kueue_qps", DEFAULT_QPS if self.kueue_qps is None else self.kueue_qps)
        if self.nodes is not None and not 1 <= self.nodes <= MAX_NODES:
            raise UserError(f"--nodes is {self.nodes}; give a number from 1 to {MAX_NODES}")
        if self.kueue_qps is not None and not 1 <= self.kueue_qps <= MAX_QPS:
            raise UserError(f"--kueue-qps is {self.kueue_qps}; give a number from 1 to {MAX_QPS}")
        if self.kueue_version is not None and not re.fullmatch(RELEASE, f"v{self.kueue_version.removeprefix('v')}"):
            raise UserError(f"--kueue-version is {self.kueue_version[:80]!r}; name a release, like v0.17.0")
        if self.kueue_version and self.kueue_binary:
            raise UserError("--kueue-version and --kueue-binary each choose a build of Kueue; drop one")
        if self.kueue_manifests and not self.kueue_binary:
            raise UserError("--kueue-manifests goes with --kueue-binary; add that, or use --kueue-version alone")
        if self.admission_check_delay is not None:
            check_delay(self.admission_check_delay, "--admission-check-delay")

    def kueue_flags(self) -> str:
        if self.kueue_binary:
            manifests = f" --kueue-manifests {self.kueue_manifests}" if self.kueue_manifests else ""
            return f"--kueue-binary {self.kueue_binary}{manifests}"
        if self.kueue_version:
            return f"--kueue-version {self.kueue_version}"
        return "" if self.setup else "--stock-kueue"

    def flags(self) -> list[str]:
        """As written on the command line, or empty where the set-up decides. `operator` holds for one `up` only."""
        return [
            f"--nodes {self.nodes}" if self.nodes else "",
            f"--kueue-qps {self.kueue_qps}" if self.kueue_qps else "",
            self.kueue_flags(),
            "--slow-nodes" if self.slow_nodes else "--no-slow-nodes",
            " ".join(f"--setup {path}" for path in self.setup) or "--no-setup",
            f"--admission-check-delay {self.admission_check_delay}" if self.admission_check_delay else "",
        ]


class KueueState(BaseModel):
    """The Kueue that the options and the set-up came to."""

    version: str | None = None
    """None for a build of the user's."""
    api_version: str = NEWEST
    configuration: Json | None = None
    """The set-up's. None for the stock one."""


class State(BaseModel):
    """sandbox.json: what the next command needs to take over."""

    options: Options
    programs: Programs
    ports: dict[str, int]
    kueue: KueueState = KueueState()
    up: bool = False
    """True from the end of a successful `up` to the start of `down`."""
    options_before: Options | None = None
    """From the start of an `up` to its success: the options that hold if it fails."""
    extra_apiservers: list[str] = []
    extra_schedulers: dict[str, Json] = {}
    """Each one's profile, by component name."""
    flags: dict[str, Flags] = {}
    """By component name."""

    @property
    def own_components(self) -> list[str]:
        """Those that `up` starts: the usual ones, and those that the set-up calls for."""
        return [*COMPONENTS, *(name for name in (STAND_IN, JOBSET) if name in self.ports)]

    @property
    def components(self) -> list[str]:
        return [*self.own_components, *self.extra_apiservers, *self.extra_schedulers]

    def address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    def url(self, port: str) -> str:
        scheme = "http" if port in ("kueue", "kueue-pprof", "nodes", "operator", STAND_IN, JOBSET) else "https"
        return f"{scheme}://{self.address(port)}"


class Folder:
    """The paths in a sandbox's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state_file = path / "sandbox.json"
        self.kubeconfig = path / "kubeconfig"
        self.kubectl = path / "bin" / "kubectl"
        self.artifacts = path / "artifacts"
        self.artifacts_url_file = path / "artifacts-url"
        self.settings_file = path / "operator.yaml"
        self.logs = path / "logs"
        self.pids = path / "pids"
        self.config = path / "config"
        self.last_generated = self.config / "last-generated"
        self.setup_file = self.config / "setup.json"
        self.webhooks_file = self.config / "kueue-webhooks.json"
        self.pki = path / "pki"

    def kubeconfig_of(self, user: str) -> Path:
        return (self.path if user in (*TENANTS, "operator") else self.config) / f"{user}.kubeconfig"

    def log(self, component: str) -> Path:
        return self.logs / f"{component}.log"

    def require_ours_or_empty(self) -> None:
        if self.state_file.exists():
            self.load()
        elif self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise UserError(f"{self.path} is neither a sandbox nor an empty folder. Give another --dir.")

    def load(self) -> State:
        try:
            return State.model_validate_json(self.state_file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"there is no sandbox in {self.path}. Check --dir, or start one with `kueuebench sandbox up`."
            ) from None
        except ValidationError:
            raise UserError(f"{self.state_file} is not the state of a sandbox. Give another --dir.") from None

    def save(self, state: State) -> None:
        write(self.state_file, state.model_dump_json(indent=2))


def write(path: Path, content: str | bytes) -> None:
    """Replaces a file at once, readable by its owner only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
