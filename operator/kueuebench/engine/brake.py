"""Ends a run when the apiserver has suffered for too long, or before Kueue is killed for lack of memory."""

import re

from kueuebench.analysis.histogram import Histogram
from kueuebench.analysis.telemetry import MEMORY, REQUESTS, is_single_object
from kueuebench.api import units
from kueuebench.api.log import SECOND, Sample
from kueuebench.api.settings import Brake as Settings
from kueuebench.engine.halt import RunEndedError
from kueuebench.scenarios import kueue_memory

# 429s count as sustained while no more than this passes between two of them.
THROTTLE_PAUSE = 6 * SECOND
# An apiserver that cannot even serve its metrics counts as slow.
_OVERLOADED = re.compile(r"timed out|HTTP (429|5\d\d)", re.IGNORECASE)


class Brake:
    def __init__(self, settings: Settings, kueue_limit: int | None = None) -> None:
        self._settings = settings
        self._kueue_limit = kueue_limit
        self._kueue_memory = 0.0
        self._previous: dict[str, tuple[int, Histogram]] = {}
        self._slow: tuple[int, int] | None = None
        self._throttled: tuple[int, int] | None = None
        self._answers = 0

    def scraped(self, samples: list[Sample]) -> None:
        first = samples[0]
        if first.source == "kueue":
            self._kueue_memory = next((s.value for s in samples if s.name == MEMORY), self._kueue_memory)
        if first.source != "apiserver":
            return
        if not first.value:
            if _OVERLOADED.search(dict(first.labels).get("error", "")):
                self._slow = (self._slow[0] if self._slow else first.observed_at, first.observed_at)
            return
        total = Histogram.of(REQUESTS, ((s.name, s.labels, s.value) for s in samples if is_single_object(s.labels)))
        since, before = self._previous.get(first.instance, (0, None))
        self._previous[first.instance] = (first.observed_at, total)
        if before and (p95 := (total - before).quantile(0.95)) is not None:
            slow = p95 > units.seconds(self._settings.apiserver_p95)
            self._slow = (self._slow[0] if self._slow else since, first.observed_at) if slow else None

    def check_kueue(self) -> None:
        """One scrape is enough: the kernel does not wait for a second."""
        settings, limit = self._settings, self._kueue_limit
        if settings.enabled and limit and self._kueue_memory >= kueue_memory.ceiling(limit, settings):
            raise RunEndedError(
                "Braked",
                f"the brake stopped the run to protect Kueue: it used {units.show_bytes(self._kueue_memory)}, over "
                f"{settings.kueue_memory} of its memory limit of {units.spell_amount('memory', limit)}; "
                "send fewer Jobs in a step, or have the platform team raise that limit",
            )

    def check(self, throttled: int, now: int) -> None:
        """`throttled` counts the 429 answers so far."""
        if throttled > self._answers:
            going_on = self._throttled and now - self._throttled[1] <= THROTTLE_PAUSE
            self._answers, self._throttled = (
                throttled,
                (self._throttled[0] if self._throttled and going_on else now, now),
            )
        settings = self._settings
        for span, what in (
            (self._slow, f"its p95 stayed above {settings.apiserver_p95}"),
            (self._throttled, "it kept answering 429"),
        ):
            if settings.enabled and span and span[1] - span[0] >= units.milliseconds(settings.sustained_for) * 1000:
                raise RunEndedError(
                    "Braked",
                    f"the brake stopped the run to protect the apiserver: {what} for {settings.sustained_for}; "
                    "send fewer Jobs per second, or try when the cluster is calmer",
                )
