"""What is where in a sandbox's folder, and what it remembers between commands."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox.install import Programs

LOOPBACK = "127.0.0.1"
TENANTS = ("team-a", "team-b")
PLATFORM = "platform"
# In the order of starting.
COMPONENTS = ("etcd", "apiserver", "controller-manager", "scheduler", "kueue", "nodes", "operator")
PORTS = (*COMPONENTS, "etcd-peer", "kueue-webhook", "kueue-metrics", "kueue-pprof")
MAX_NODES = 5000
MAX_QPS = 1_000_000

Flags = dict[str, str | None]
"""Command-line flags by name, without the dashes. None takes away one of the sandbox's own."""


@dataclass(frozen=True)
class Options:
    """The flags of `sandbox up`."""

    nodes: int = 20
    kueue_qps: int = 1000
    kueue_binary: Path | None = None
    operator: bool = True
    slow_nodes: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.nodes <= MAX_NODES:
            raise UserError(f"--nodes is {self.nodes}; give a number from 1 to {MAX_NODES}")
        if not 1 <= self.kueue_qps <= MAX_QPS:
            raise UserError(f"--kueue-qps is {self.kueue_qps}; give a number from 1 to {MAX_QPS}")

    def flags(self) -> list[str]:
        """As the command line spells them. `operator` is left out, since it holds for one `up` only."""
        return [
            f"--nodes {self.nodes}",
            f"--kueue-qps {self.kueue_qps}",
            f"--kueue-binary {self.kueue_binary}" if self.kueue_binary else "--stock-kueue",
            "--slow-nodes" if self.slow_nodes else "--no-slow-nodes",
        ]


class State(BaseModel):
    """sandbox.json: what the next command needs to take over."""

    options: Options
    programs: Programs
    ports: dict[str, int]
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
    def components(self) -> list[str]:
        return [*COMPONENTS, *self.extra_apiservers, *self.extra_schedulers]

    def address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    def url(self, port: str) -> str:
        scheme = "http" if port in ("kueue", "kueue-pprof", "nodes", "operator") else "https"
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
