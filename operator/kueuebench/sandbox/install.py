"""Gets the sandbox's programs: from conda-forge, or built from the Go modules pinned in pins/."""

import hashlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.sandbox import cache
from kueuebench.sandbox.cache import Say, silent

KUBERNETES_VERSION = "1.34.3"
GO_VERSION = (1, 26)
PINS = Path(__file__).parent / "pins"
PROGRESS_SECONDS = 15
MANIFESTS = "manifests.yaml"
_NEEDS = "It needs the network, 2 GB of memory and 5 GB of disk. Try again to go on from here."
_KUBERNETES_SERVER = f"kubernetes-server=={KUBERNETES_VERSION}"
_KUBERNETES_CLIENT = f"kubernetes-client=={KUBERNETES_VERSION}"


@dataclass(frozen=True)
class GoCommand:
    name: str
    pin: str
    module: str
    package: str
    cold_seconds: int
    """On two cores, with empty Go caches."""
    version_variable: str | None = None

    @property
    def version(self) -> str:
        return str(re.findall(rf"\s{re.escape(self.module)} (v\S+)", (PINS / self.pin / "go.mod").read_text())[0])

    @property
    def entry(self) -> str:
        digest = hashlib.sha256((PINS / self.pin / "go.mod").read_bytes()).hexdigest()
        return f"{self.name}-{self.version}-{digest[:8]}"


KUEUE = GoCommand("kueue", "kueue", "sigs.k8s.io/kueue", "/cmd/kueue", 270, "sigs.k8s.io/kueue/pkg/version.GitVersion")
ETCD = GoCommand("etcd", "etcd", "go.etcd.io/etcd/server/v3", "", 30)
KWOK = GoCommand("kwok", "kwok", "sigs.k8s.io/kwok", "/cmd/kwok", 90)
JOBSET = GoCommand("jobset", "jobset", "sigs.k8s.io/jobset", "", 120)
PERF_RUNNER = GoCommand("perf-runner", "kueue", "sigs.k8s.io/kueue", "/test/performance/scheduler/runner", 15)


@dataclass(frozen=True)
class Programs:
    etcd: Path
    kubernetes: Path
    """The folder of kube-apiserver, kube-controller-manager and kube-scheduler."""
    kubectl: Path
    kueue: Path
    kueue_manifests: Path
    kwok: Path
    jobset: Path | None = None


@dataclass(frozen=True)
class PerfRunner:
    binary: Path
    module: Path
    """Kueue's source, read-only. The runner starts only with this as its working directory."""


def require_extra() -> None:
    if missing := [module for module in ("rattler", "trustme") if importlib.util.find_spec(module) is None]:
        raise UserError(f"the sandbox needs {' and '.join(missing)}. Run: pip install 'kueuebench[sandbox]'")


def programs(
    kueue_binary: Path | None, say: Say, *, version: str = KUEUE.version, manifests: Path | None = None
) -> Programs:
    """Everything that a sandbox runs, installed now where the cache lacks it. `version` is Kueue's."""
    is_stock = not kueue_binary and version == KUEUE.version
    _announce([ETCD, KWOK, KUEUE] if is_stock else [ETCD, KWOK], say)
    return Programs(
        kubernetes=conda_tool(_KUBERNETES_SERVER, "kube-apiserver", say).parent,
        kubectl=conda_tool(_KUBERNETES_CLIENT, "kubectl", say),
        etcd=_built(ETCD, say),
        kwok=_built(KWOK, say),
        kueue=kueue_binary or (_built(KUEUE, say) if is_stock else _built_release(version, say)),
        kueue_manifests=manifests or kueue_manifests(version, say),
    )


def conda_tool(package: str, binary: str, say: Say = silent) -> Path:
    """The program `binary` of a conda-forge package, which may carry a version: `kustomize==5.7.1`."""
    name = _conda_entry(package)

    def fill(partial: Path) -> None:
        require_extra()
        say(f"Installing {package} from conda-forge")
        folders = [partial, cache.root() / name, cache.root() / ".downloads"]
        _run(f"Installing {package}", [sys.executable, "-m", "kueuebench.sandbox.conda", package, *folders], say)

    path = cache.entry(name, fill, say) / "bin" / binary
    if not path.is_file():
        raise UserError(f"conda-forge's {package} has no program {binary!r} in {path.parent}")
    return path


def perf_runner(say: Say = silent) -> PerfRunner:
    """Kueue's own performance runner. `up` does not need it, so it is built on first use."""
    return PerfRunner(_built(PERF_RUNNER, say), module_folder(KUEUE, say))


def jobset(say: Say) -> tuple[Path, Path]:
    """JobSet's controller, and the manifests of its release."""

    def fill(partial: Path) -> None:
        _kustomize(f"JobSet {JOBSET.version}", module_folder(JOBSET, say), partial, say)

    _announce([JOBSET], say)
    return _built(JOBSET, say), cache.entry(f"jobset-release-{JOBSET.version}", fill, say) / MANIFESTS


def go(say: Say = silent) -> Path:
    """The Go on PATH if it is new enough, or else conda-forge's."""
    if found := shutil.which("go"):
        answer = subprocess.run([found, "version"], capture_output=True, text=True, env=_go_environment(), check=False)
        version = re.search(r"go(\d+)\.(\d+)", answer.stdout)
        if version and (int(version[1]), int(version[2])) >= GO_VERSION:
            return Path(found).absolute()
    return conda_tool("go-nocgo={}.{}".format(*GO_VERSION), "go", say)


def _announce(commands: list[GoCommand], say: Say) -> None:
    if builds := [command for command in commands if not cache.has(command.entry)]:
        minutes = -(-sum(command.cold_seconds for command in builds) // 60)
        names = ", ".join(f"{command.name} {command.version}" for command in builds)
        say(f"Building {names} once: about {minutes} min on 2 cores. If interrupted, it goes on from where it was.")
        say(f"The programs take about 1 GB in {cache.root()}; deleting that folder frees it.")
        say("Go's caches take about 4 GB more, and are not needed afterwards.")
        say(f"To free them: {go(say)} clean -cache -modcache")


def _conda_entry(package: str) -> str:
    readable = re.sub(r"[^\w.]+", "-", package).strip("-.")
    return f"{readable}-{hashlib.sha256(package.encode()).hexdigest()[:8]}"


def _go_environment() -> dict[str, str]:
    foreign = ("GOOS", "GOARCH", "GOROOT")
    inherited = {key: value for key, value in os.environ.items() if key not in foreign}
    return inherited | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOWORK": "off", "GO111MODULE": "on"}


def _build(command: GoCommand, version: str, module: Path, output: Path, say: Say) -> None:
    """`module` is the folder whose go.mod decides the dependencies."""
    line: list[str | Path] = [go(say), "build", "-v", "-trimpath", "-mod=readonly", "-buildvcs=false"]
    if command.version_variable:
        line += ["-ldflags", f"-X {command.version_variable}={version}"]
    line += ["-o", output / command.name, command.module + command.package]
    doing = f"Building {command.name} {version}"
    say(doing)
    _run(doing, line, say, module)


def _built(command: GoCommand, say: Say) -> Path:
    def fill(partial: Path) -> None:
        _build(command, command.version, PINS / command.pin, partial, say)

    return cache.entry(command.entry, fill, say) / command.name


def _built_release(version: str, say: Say) -> Path:
    """Built in its own module, so that it has the very dependencies that it was released with."""

    def fill(partial: Path) -> None:
        say(f"Kueue {version} is built once, in up to 8 min on 2 cores. If interrupted, it goes on from where it was.")
        _build(KUEUE, version, _release_folder(version, say), partial, say)

    return cache.entry(f"kueue-{version}", fill, say) / KUEUE.name


def module_folder(command: GoCommand, say: Say) -> Path:
    doing, pin = f"Downloading {command.module}", PINS / command.pin
    _run(doing, [go(say), "mod", "download", command.module], say, pin)
    return Path(_run(doing, [go(say), "list", "-m", "-f", "{{.Dir}}", command.module], say, pin)[-1])


def _release_folder(version: str, say: Say) -> Path:
    if version == KUEUE.version:
        return module_folder(KUEUE, say)
    module = f"{KUEUE.module}@{version}"
    doing = f"Downloading {module}"
    say(doing)
    fix = "Check the version and the network, or build that Kueue yourself for --kueue-binary and --kueue-manifests."
    # Outside any module, so that no go.sum is written to.
    with tempfile.TemporaryDirectory() as outside:
        _run(doing, [go(say), "mod", "download", module], say, Path(outside), fix)
        return Path(_run(doing, [go(say), "list", "-m", "-f", "{{.Dir}}", module], say, Path(outside), fix)[-1])


def _kustomize(release: str, module: Path, output: Path, say: Say) -> None:
    kubectl = conda_tool(_KUBERNETES_CLIENT, "kubectl", say)
    line: list[str | Path] = [kubectl, "kustomize", module / "config" / "default", "-o", output / MANIFESTS]
    _run(f"Making the manifests of {release}", line, say)


def kueue_manifests(version: str, say: Say) -> Path:
    """The manifests.yaml of a release, made from its source as the release's own is."""

    def fill(partial: Path) -> None:
        _kustomize(f"Kueue {version}", _release_folder(version, say), partial, say)

    return cache.entry(f"kueue-release-{version}", fill, say) / MANIFESTS


def _run(doing: str, line: list[str | Path], say: Say, module: Path | None = None, fix: str = _NEEDS) -> list[str]:
    """Runs an installer to its end, with a sign of life now and then, and returns its lines of output.

    `module` is the folder in which Go runs.
    """
    began = time.monotonic()
    with tempfile.NamedTemporaryFile() as log:

        def output() -> list[str]:
            return Path(log.name).read_text(errors="replace").splitlines()

        process = subprocess.Popen(
            line,
            cwd=module,
            env=_go_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while process.returncode is None:
                try:
                    process.wait(PROGRESS_SECONDS)
                except subprocess.TimeoutExpired:
                    say(f"{doing}: {time.monotonic() - began:.0f} s{_go_progress(output()) if module else ''}")
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            tail = "\n".join(output()[-15:])
            raise UserError(f"{doing} failed with exit code {process.returncode}:\n{tail}\n{fix}")
        return output()


def _go_progress(lines: list[str]) -> str:
    downloads = sum(line.startswith("go: downloading") for line in lines)
    return f", {downloads} modules downloaded, {len(lines) - downloads} packages compiled"
