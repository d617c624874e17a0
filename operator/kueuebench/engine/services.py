"""What all runs of one operator share, and what one run works with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from kueuebench.api.log import Event
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Settings
from kueuebench.artifacts.store import RunStore
from kueuebench.artifacts.volume import Volume
from kueuebench.engine import preflight
from kueuebench.engine.brake import Brake
from kueuebench.engine.neighbours import Neighbours, Outlook
from kueuebench.engine.recorder import Recorder
from kueuebench.engine.telemetry import Telemetry
from kueuebench.engine.turns import Turns
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios.manifests import Owner


@dataclass(frozen=True)
class Services:
    client: Client
    """The operator's own identity."""
    settings: Callable[[], Settings]
    volume: Volume
    telemetry: Telemetry
    neighbours: Neighbours
    is_paused: Callable[[], bool]
    turns: Turns = field(default_factory=Turns)
    on_gap: Callable[[Event], None] = lambda event: None
    on_lag: Callable[[float], None] = lambda seconds: None

    async def inspect(self, namespace: str, owner: Owner, spec: RunSpec) -> preflight.Inspection:
        """Preflight, with what only the operator can know."""
        stored, trouble, memory = await asyncio.gather(
            asyncio.to_thread(self.volume.used, namespace),
            asyncio.to_thread(self.volume.trouble, namespace),
            self.telemetry.kueue_memory(),
        )
        inspection = await preflight.inspect(self.client, self.settings(), namespace, owner, spec, stored, memory)
        if trouble:
            inspection.volume_trouble = (
                f"the artifact volume cannot be written ({trouble}), so the run will keep no files, and its results "
                "will be in status only; have the platform team free or mend the volume"
            )
            inspection.plan.notes.insert(0, inspection.volume_trouble)
        return inspection


@dataclass(frozen=True)
class Bench:
    services: Services
    record: RunRecord
    store: RunStore
    runner: Client
    kueue: Kueue
    recorder: Recorder
    outlook: Outlook
    brake: Brake
