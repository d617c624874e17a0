"""An experiment's arms: from their flags to checked blueprints, and one measurement of one."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kueuebench.analysis import differences
from kueuebench.analysis.differences import FieldChange
from kueuebench.api import conditions
from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunStatus
from kueuebench.artifacts.reader import read_record
from kueuebench.cli import cluster, downloading, following, one_off
from kueuebench.cli.progress import Display
from kueuebench.cli.remote import Remote
from kueuebench.kube import kueue_versions
from kueuebench.kube.client import Client
from kueuebench.sandbox import Options, control, kueue
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.cache import Say, silent
from kueuebench.setups import reading

MAX_ARMS = 8
# It names a folder beside comparison.md.
_NAME = r"(?!comparison\.)[A-Za-z0-9][-A-Za-z0-9_.]{0,39}"


@dataclass(frozen=True)
class Arm:
    name: str
    blueprint: Blueprint
    run: Document

    def changes_from(self, base: "Arm") -> list[FieldChange]:
        """A run's record leaves out nodes, and other tenants' names. Here all of both set-ups is the user's own."""
        return differences.of_documents(base._described(), self._described())

    def _described(self) -> dict[str, object]:
        blueprint = self.blueprint
        build = {"kueueBinary": str(blueprint.programs.kueue)} if blueprint.kueue.version is None else {}
        configuration = kueue_versions.newest_configuration(kueue.as_given(blueprint.kueue))
        return blueprint.setup.comparable() | build | {"configuration": configuration}

    def measure(self, folder: Path, display: Display) -> RunRecord:
        """In a new sandbox, so that no round inherits a cache or a slow process from another."""

        async def work(client: Client) -> None:
            namespace = self.run.metadata["namespace"]
            applied = await following.apply(client, namespace, self.run)
            ended = await following.follow(client, applied, display, outlives=False)
            status = RunStatus.model_validate(ended["status"])
            if not status.started_at:
                stalled = conditions.find(status.conditions, "Stalled")
                raise UserError(f"the run was refused: {stalled.message if stalled else status.phase}")
            await downloading.download_files(Remote(client, namespace, None), ended, folder)

        try:
            with one_off.sandbox(self.blueprint, [self.run], silent) as kubeconfig:
                cluster.with_client(kubeconfig, None, work)
        except UserError as error:
            raise UserError(f"arm {self.name}: {error}") from None
        return read_record(folder)


def parse(flags: list[str], least: int = 2) -> dict[str, list[Path]]:
    """Each arm's paths. `NAME=` has none, and is the shared set-up as it stands."""
    if not least <= len(flags) <= MAX_ARMS:
        raise UserError(f"--arm: there may be {least} to {MAX_ARMS} arms, not {len(flags)}; give each as NAME=PATH")
    arms: dict[str, list[Path]] = {}
    for flag in flags:
        name, has_paths, paths = flag.partition("=")
        if not has_paths or not re.fullmatch(_NAME, name):
            raise UserError(
                f"--arm {flag[:200]}: write NAME=PATH, with a name of up to 40 letters, digits, hyphens and dots"
            )
        if name in arms:
            raise UserError(f"--arm: two arms are called {name}; rename one")
        arms[name] = [Path(path).expanduser() for path in map(str.strip, paths.split(",")) if path]
    return arms


def prepare(
    paths: dict[str, list[Path]], shared: list[Path], run: Document, namespace: str | None, say: Say
) -> list[Arm]:
    """Every arm is read before any Kueue is built, and built before any is measured."""
    setups = {name: reading.read(shared, own) for name, own in paths.items()}
    arms = []
    for name, setup in setups.items():

        def say_of_arm(message: str, name: str = name) -> None:
            say(f"{name}: {message}")

        try:
            placed = replace(run, metadata=run.metadata | {"namespace": one_off.namespace_for(run, namespace, setup)})
            blueprint = control.plan(Options(setup=(*shared, *paths[name])), setup, say_of_arm)
        except UserError as error:
            raise UserError(f"arm {name}: {error}") from None
        if blueprint.kueue.configuration:
            say_of_arm(
                f"Kueue runs with the Configuration of {setup.configuration_file}, except for {kueue.LOCAL_CHANGES}"
            )
        arms.append(Arm(name, blueprint, placed))
    return arms
