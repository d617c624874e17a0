"""Ends a run when the apiserver has been overloaded for too long, or before Kueue is killed for lack of memory."""

from dataclasses import dataclass

from kueuebench.analysis.histogram import Histogram
from kueuebench.analysis.telemetry import REQUESTS, is_single_object
from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.settings import Brake as BrakeSettings
from kueuebench.engine.endings import RunEndedError
from kueuebench.record.metrics import Scrape
from kueuebench.scenarios import kueue_memory

# 429s count as sustained while no more than this passes between two of them.
THROTTLE_PAUSE = 6 * SECOND


@dataclass(frozen=True)
class _Period:
    """A time during which the apiserver was overloaded without a break."""

    began: int
    lasted_until: int


def _extended(period: _Period | None, began: int, until: int) -> _Period:
    return _Period(period.began if period else began, until)


class RunBrake:
    """It is told what happens over a whole run, and asked while a step is measured."""

    def __init__(self, settings: BrakeSettings, kueue_limit: int | None = None) -> None:
        self._settings = settings
        self._kueue_limit = kueue_limit
        self._kueue_ceiling = kueue_memory.ceiling(kueue_limit, settings) if kueue_limit else None
        self._kueue_memory = 0
        self._previous: dict[str, tuple[int, Histogram]] = {}
        self._slow: _Period | None = None
        self._throttled: _Period | None = None

    def scraped(self, scrape: Scrape) -> None:
        if scrape.source == "kueue":
            self._kueue_memory = scrape.resident_memory or self._kueue_memory
        elif scrape.source == "apiserver" and scrape.is_overloaded:  # it cannot even serve its metrics
            self._slow = _extended(self._slow, scrape.at, scrape.at)
        elif scrape.source == "apiserver" and not scrape.error:
            self._note_latency(scrape)

    def _note_latency(self, scrape: Scrape) -> None:
        rows = ((name, labels, value) for (name, labels), value in scrape.series.items() if is_single_object(labels))
        total = Histogram.of(REQUESTS, rows)
        since, before = self._previous.get(scrape.instance, (0, None))
        self._previous[scrape.instance] = (scrape.at, total)
        p95 = (total - before).quantile(0.95) if before else None
        if p95 is None:
            return
        is_slow = p95 > units.seconds(self._settings.apiserver_p95)
        self._slow = _extended(self._slow, since, scrape.at) if is_slow else None

    def throttled(self, at: int) -> None:
        """A request of the run was answered 429."""
        if self._throttled and at - self._throttled.lasted_until > THROTTLE_PAUSE:
            self._throttled = None
        self._throttled = _extended(self._throttled, at, at)

    def check(self) -> None:
        if self._settings.enabled:
            self._check_kueue()
            self._check_apiserver(self._slow, f"its p95 stayed above {self._settings.apiserver_p95}")
            self._check_apiserver(self._throttled, "it kept answering 429")

    def _check_kueue(self) -> None:
        """One scrape is enough: the kernel does not wait for a second."""
        if self._kueue_limit and self._kueue_ceiling is not None and self._kueue_memory >= self._kueue_ceiling:
            raise RunEndedError(
                "Braked",
                f"the brake stopped the run to protect Kueue: it used {units.show_bytes(self._kueue_memory)}, over "
                f"{self._settings.kueue_memory} of its memory limit of "
                f"{units.format_quantity('memory', self._kueue_limit)}; "
                "send fewer Jobs in a step, or have the platform team raise that limit",
            )

    def _check_apiserver(self, period: _Period | None, symptom: str) -> None:
        sustained = self._settings.sustained_for
        if period and period.lasted_until - period.began >= units.milliseconds(sustained) * 1000:
            raise RunEndedError(
                "Braked",
                f"the brake stopped the run to protect the apiserver: {symptom} for {sustained}; "
                "send fewer Jobs per second, or try when the cluster is calmer",
            )
