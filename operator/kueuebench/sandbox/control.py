"""The sandbox's commands."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox import blueprint, cache, components, credentials, install, kueue, operator_settings, ports
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.client import Client, RequestError
from kueuebench.sandbox.folder import COMPONENTS, PORTS, TENANTS, Flags, Folder, Options, State, write
from kueuebench.sandbox.processes import GRACE_SECONDS, Processes
from kueuebench.sandbox.startup import Startup
from kueuebench.setups import reading
from kueuebench.setups.setup import Setup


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
        with self._file_errors():
            self._folder.require_ours_or_empty()
            setup = self._setup(options, say)
        if self.is_up:
            with self._exclusive(say):
                if self.is_up:
                    self._revive(options, setup, say)
                    return
        self.start(plan(options, setup, say), say)

    def start(self, drawn: Blueprint, say: Say = silent) -> None:
        """`up`, for a caller that has had the options and the set-up checked by `plan`."""
        with self._file_errors():
            self._folder.require_ours_or_empty()
            self.dir.mkdir(parents=True, exist_ok=True)
        with self._exclusive(say):
            if self.is_up:
                self._revive(drawn.options, drawn.given, say)
            else:
                self._start(drawn, say)

    def log(self, component: str) -> Path:
        return self._folder.log(component)

    def down(self, grace: float = GRACE_SECONDS) -> None:
        """Ends the sandbox's processes, by force after `grace` seconds, and keeps its files."""
        self._folder.load()
        with self._exclusive():
            # Before any write, so that it works on a full disk.
            self._stop(self._processes.names(), grace)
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

    def _last_setup(self) -> Setup:
        file = self._folder.setup_file
        return Setup.model_validate_json(file.read_bytes()) if file.exists() else Setup()

    def _setup(self, options: Options, say: Say) -> Setup:
        gone = [path for path in options.setup if not path.exists()]
        if gone and options.setup == self.options.setup:
            say(f"{gone[0]} is gone, so the set-up stays as it was last read")
            return self._last_setup()
        return reading.read(options.setup)

    def _start(self, drawn: Blueprint, say: Say) -> None:
        self._folder.require_ours_or_empty()
        # An `up` that was killed outright may have left some.
        self._stop(self._processes.names(), grace=0)
        with ports.reserved([*PORTS, *drawn.further_ports]) as picked:
            state = State(
                options=drawn.options,
                options_before=self.options,
                programs=drawn.programs,
                ports=picked,
                kueue=drawn.kueue,
                flags=drawn.flags,
            )
            if self._folder.state_file.exists():
                _tell_options(self.options, drawn.options, say)
            self._write_files(state, drawn, say)
            with self._starting(state, say) as startup:
                startup.everything(drawn)
                write(self._folder.setup_file, drawn.given.model_dump_json())
                state.up = True
                state.options_before = None
                self._folder.save(state)

    def _write_files(self, state: State, drawn: Blueprint, say: Say) -> None:
        folder = self._folder
        folder.save(state)
        if state.kueue.configuration:
            say(f"Kueue runs with the Configuration of {drawn.given.configuration_file}, changed for a local process:")
            for change in kueue.changes(folder, state):
                say(f"  {change}")
        operator_settings.point_at(folder, state, say, drawn.given.queue_namespaces)
        if drawn.given.sandbox.record_cpu is not None:
            operator_settings.update(folder, {"host": {"recordCpu": drawn.given.sandbox.record_cpu}}, say)
        credentials.issue(folder, state, say=say)
        write(folder.webhooks_file, json.dumps(drawn.release.webhooks))
        write(folder.artifacts_url_file, state.url("operator") + "\n")
        folder.artifacts.mkdir(exist_ok=True)
        folder.kubectl.parent.mkdir(exist_ok=True)
        folder.kubectl.unlink(missing_ok=True)
        folder.kubectl.symlink_to(state.programs.kubectl)

    def _revive(self, options: Options, setup: Setup, say: Say) -> None:
        state = self._folder.load()
        running = state.options
        if replace(options, operator=running.operator) != running:
            raise UserError(
                f"the sandbox in {self.dir} is already up with {' '.join(filter(None, running.flags()))}. "
                "Give no other options, or run `kueuebench sandbox down` first."
            )
        if setup.wire() != self._last_setup().wire():
            raise UserError(
                f"the set-up has changed since the sandbox in {self.dir} came up. "
                "Run `kueuebench sandbox down` first, and the next `up` takes the changes."
            )
        say("The sandbox is already up")
        with self._starting(state, say) as startup:
            for name in state.own_components:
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
    """With whole paths, since a later command may run in another folder."""
    if not sys.platform.startswith("linux"):
        raise UserError("the sandbox runs on Linux only. Use a Linux virtual machine, or a cluster of your own.")
    install.require_extra()
    binary, manifests = options.kueue_binary, options.kueue_manifests
    return replace(
        options,
        kueue_binary=blueprint.check_binary(Path(binary), "--kueue-binary") if binary else None,
        kueue_manifests=Path(manifests).expanduser().resolve() if manifests else None,
        setup=tuple(Path(path).expanduser().resolve() for path in options.setup),
    )


def plan(options: Options, setup: Setup, say: Say = silent) -> Blueprint:
    """Checks a set-up, and installs what it needs. It starts nothing."""
    return blueprint.draw(_checked(options), setup, say)


def _tell_options(before: Options, now: Options, say: Say) -> None:
    for old, new, default in zip(before.flags(), now.flags(), Options().flags(), strict=True):
        if old != new and old and new:
            say(f"Replacing {old} with {new}")
        elif old == new and new not in ("", default):
            say(f"Keeping {new}")
    if now.operator and not before.operator:
        say("The last `up` left the operator out, and this one does not; --no-operator applies to one `up` only")


def _new_name(name: str, state: State) -> str:
    if name in state.ports or not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name):
        raise UserError(f"{name!r} cannot name a new component; use an unused name of a-z, 0-9, hyphens and dots")
    return name
