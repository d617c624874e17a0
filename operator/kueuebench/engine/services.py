"""What all runs of one operator share, and what one run works with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kueuebench.api.log import Event
from kueuebench.api.record import RunRecord
from kueuebench.api.settings import Settings
from kueuebench.artifacts.store import RunStore
from kueuebench.artifacts.volume import Volume
from kueuebench.engine.brake import Brake
from kueuebench.engine.neighbours import Neighbours, Outlook
from kueuebench.engine.recorder import Recorder
from kueuebench.engine.telemetry import Telemetry
from kueuebench.engine.turns import Turns
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue


@dataclass(frozen=True)
class Services:
    client: Client
    """The operator's own identity."""
    settings: Callable[[], Settings]
    volume: Volume
    telemetry: Telemetry
    neighbours: Neighbours
    turns: Turns = field(default_factory=Turns)
    on_gap: Callable[[Event], None] = lambda event: None
    on_lag: Callable[[float], None] = lambda seconds: None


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
