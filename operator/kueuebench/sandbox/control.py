"""The sandbox's commands."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox import cache, components, credentials, install, operator_settings, ports
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.client import Client, RequestError
from kueuebench.sandbox.folder import COMPONENTS, PORTS, TENANTS, Flags, Folder, Options, State, write
from kueuebench.sandbox.processes import GRACE_SECONDS, Processes
from kueuebench.sandbox.startup import Startup


@dataclass(frozen=True)
class ComponentStatus:
    name: str
    pid: int | None
    """None when it is not running."""
    ready: bool
    url: str
    log: Path


class Sandbox:
    """All its state is in `dir`, so any process can take over from the one that started it."""

    def __init__(self, dir: Path) -> None:
        self.dir = Path(dir).expanduser().resolve()
        self._folder = Folder(self.dir)
        self._processes = Processes(self._folder)

    @property
    def kubeconfig(self) -> Path:
        return self._folder.kubeconfig

    @property
    def operator_kubeconfig(self) -> Path:
        return self._folder.kubeconfig_of("operator")

    def tenant_kubeconfig(self, namespace: str) -> Path:
        if namespace not in TENANTS:
            raise UserError(f"the sandbox has no tenant {namespace!r}; its tenants are {', '.join(TENANTS)}")
        return self._folder.kubeconfig_of(namespace)

    @property
    def kubectl(self) -> Path:
        return self._folder.kubectl

    @property
    def artifacts(self) -> Path:
        return self._folder.artifacts

    @property
    def artifacts_url(self) -> str:
        return self._folder.load().url("operator")

    @property
    def settings_file(self) -> Path:
        return self._folder.settings_file

    @property
    def is_up(self) -> bool:
        """Whether `up` has finished and something of it still runs."""
        return (
            self._folder.state_file.is_file() and self._folder.load().up and any(map(self._processes.pid, COMPONENTS))
        )

    @property
    def options(self) -> Options:
        """Those that it last ran with, or the defaults if it never has."""
        with self._file_errors():
            if not self._folder.state_file.is_file():
                return Options()
            state = self._folder.load()
        return state.options_before or state.options

    def up(self, options: Options | None = None, say: Say = silent) -> None:
        """Returns when a run can start. A cluster that was here before comes back with its objects.

        Without `options`, it has those that it last ran with, and the operator.
        """
        options = _checked(options or replace(self.options, operator=True))
        install.require_extra()
        with self._file_errors():
            self._folder.require_ours_or_empty()
            self.dir.mkdir(parents=True, exist_ok=True)
        with self._exclusive(say):
            if self.is_up:
                self._revive(options, say)
            else:
                self._start(options, say)

    def down(self) -> None:
        """Ends the sandbox's processes and keeps its files."""
        self._folder.load()
        with self._exclusive():
            # Before any write, so that it works on a full disk.
            self._stop(self._processes.names())
            self._folder.save(self._folder.load().model_copy(update={"up": False}))

    def stop(self, component: str) -> None:
        with self._running(component):
            self._processes.stop([component])

    def restart(
        self, component: str, kueue_qps: int | None = None, slow_nodes: bool | None = None, say: Say = silent
    ) -> None:
        """Starts a component again, dead or alive, on the same ports, and returns when it is ready."""
        if kueue_qps is not None and component != "kueue":
            raise UserError(f"--kueue-qps goes with `restart kueue`, not with {component!r}")
        if slow_nodes is not None and component != "nodes":
            raise UserError(f"--slow-nodes goes with `restart nodes`, not with {component!r}")
        with self._running(component) as state:
            if slow_nodes is not None:
                state.options = replace(state.options, slow_nodes=slow_nodes)
            if kueue_qps is not None:
                state.options = replace(state.options, kueue_qps=kueue_qps)
            # First, so that a file that cannot be read leaves the component running as it was.
            components.write_config(component, self._folder, state, say)
            if kueue_qps is not None:
                operator_settings.update(self._folder, {"kueue": {"clientQps": kueue_qps}}, say)
            self._folder.save(state)
            self._start_again(component, state)

    def status(self) -> list[ComponentStatus]:
        state = self._folder.load()
        statuses = []
        for name in state.components:
            pid = self._processes.pid(name)
            ready = pid is not None and self._healthy(name, state)
            if pid or name != "operator" or state.options.operator:
                statuses.append(ComponentStatus(name, pid, ready, state.url(name), self._folder.log(name)))
        return statuses

    def start_apiserver(self, name: str = "apiserver-2", flags: Flags | None = None) -> str:
        """Starts one more apiserver on the same etcd, with the same CA and tokens, and returns its URL."""
        with self._running() as state:
            if name not in state.extra_apiservers:
                state.extra_apiservers.append(_new_name(name, state))
            state.flags[name] = flags or {}
            return self._start_extra(name, state)

    def start_scheduler(self, scheduler_name: str, profile: Json | None = None) -> str:
        """Starts the component `scheduler-NAME` for pods of that schedulerName, and returns its URL.

        `profile` holds further fields of its KubeSchedulerProfile, such as `plugins`.
        """
        name = f"scheduler-{scheduler_name}"
        with self._running() as state:
            if name not in state.extra_schedulers:
                _new_name(name, state)
            state.extra_schedulers[name] = (profile or {}) | {"schedulerName": scheduler_name}
            return self._start_extra(name, state)

    def _start(self, options: Options, say: Say) -> None:
        programs = install.programs(options.kueue_binary, say)
        self._folder.require_ours_or_empty()
        # An `up` that was killed outright may have left some.
        self._stop(self._processes.names(), grace=0)
        with ports.reserved(PORTS) as picked:
            state = State(options=options, options_before=self.options, programs=programs, ports=picked)
            if self._folder.state_file.exists():
                _tell_options(self.options, options, say)
            self._write_files(state, say)
            with self._starting(state, say) as startup:
                startup.everything()
                state.up = True
                state.options_before = None
                self._folder.save(state)

    def _write_files(self, state: State, say: Say) -> None:
        folder = self._folder
        folder.save(state)
        operator_settings.point_at(folder, state, say)
        credentials.issue(folder, state, say=say)
        write(folder.artifacts_url_file, state.url("operator") + "\n")
        folder.artifacts.mkdir(exist_ok=True)
        folder.kubectl.parent.mkdir(exist_ok=True)
        folder.kubectl.unlink(missing_ok=True)
        folder.kubectl.symlink_to(state.programs.kubectl)

    def _revive(self, options: Options, say: Say) -> None:
        state = self._folder.load()
        running = state.options
        if replace(options, operator=running.operator) != running:
            raise UserError(
                f"the sandbox in {self.dir} is already up with {' '.join(running.flags())}. "
                "Give no other options, or run `kueuebench sandbox down` first."
            )
        say("The sandbox is already up")
        with self._starting(state, say) as startup:
            for name in COMPONENTS:
                if not self._processes.pid(name) and (name != "operator" or options.operator):
                    say(f"Starting {name}, which was not running")
                    startup.component(name)
        if options.operator and not running.operator:
            self._folder.save(state.model_copy(update={"options": options}))

    def _start_extra(self, name: str, state: State) -> str:
        with ports.reserved([name], avoid=state.ports.values()) as picked:
            state.ports = picked | state.ports
            self._start_again(name, state)
            self._folder.save(state)
        return state.url(name)

    def _start_again(self, name: str, state: State) -> None:
        self._processes.stop([name])
        with self._starting(state) as startup:
            startup.component(name)

    def _stop(self, names: list[str], grace: float = GRACE_SECONDS) -> None:
        """Clients go before their servers, or they would spend their grace on retries."""
        servers = [name for name in names if name == "etcd" or name.startswith("apiserver")]
        self._processes.stop([name for name in names if name not in servers], grace)
        self._processes.stop([name for name in servers if name != "etcd"], grace)
        self._processes.stop([name for name in servers if name == "etcd"], grace)

    def _healthy(self, name: str, state: State) -> bool:
        try:
            Client(self._folder, state).probe(components.health_url(name, state))
        except RequestError:
            return False
        return True

    @contextmanager
    def _starting(self, state: State, say: Say = silent) -> Iterator[Startup]:
        """Whatever ends the block early, Ctrl-C included, also ends what it has started."""
        startup = Startup(self._folder, state, say)
        try:
            yield startup
        except BaseException:
            self._processes.stop(startup.started, grace=0)
            raise

    @contextmanager
    def _running(self, component: str | None = None) -> Iterator[State]:
        self._folder.load()
        with self._exclusive():
            state = self._folder.load()
            if component is not None and component not in state.components:
                raise UserError(f"there is no component {component!r}; choose from {', '.join(state.components)}")
            if not state.up:
                raise UserError(f"the sandbox in {self.dir} is down. Start it with `kueuebench sandbox up`.")
            yield state

    @contextmanager
    def _exclusive(self, say: Say = silent) -> Iterator[None]:
        with self._file_errors(), cache.locked(self.dir, lambda: say(f"Waiting for another command on {self.dir}")):
            yield

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot use {self.dir}: {error}. --dir must be a writable folder with room.") from error


def _checked(options: Options) -> Options:
    if not sys.platform.startswith("linux"):
        raise UserError("the sandbox runs on Linux only. Use a Linux virtual machine, or a cluster of your own.")
    if options.kueue_binary is None:
        return options
    binary = Path(options.kueue_binary).expanduser().resolve()
    if not binary.is_file() or not os.access(binary, os.X_OK):
        raise UserError(
            f"--kueue-binary {binary} is not an executable file. "
            "Build one with `go build ./cmd/kueue`, or pass --stock-kueue."
        )
    return replace(options, kueue_binary=binary)


def _tell_options(before: Options, now: Options, say: Say) -> None:
    for old, new, default in zip(before.flags(), now.flags(), Options().flags(), strict=True):
        if old != new:
            say(f"Replacing {old} with {new}")
        elif new != default:
            say(f"Keeping {new}")
    if now.operator and not before.operator:
        say("The last `up` left the operator out, and this one does not; --no-operator holds for one `up`")


def _new_name(name: str, state: State) -> str:
    if name in state.ports or not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name):
        raise UserError(f"{name!r} cannot name a new component; use an unused name of a-z, 0-9, hyphens and dots")
    return name
