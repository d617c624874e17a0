"""waitForPodsReady evicts at its timeout and no sooner, backs off, and with blockAdmission admits one at a time."""

import re
from collections import Counter

from kueuebench.analysis import overdue
from kueuebench.analysis.backoffs import Backoffs, starts_anew
from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.faults import FaultFinder
from kueuebench.analysis.reducer import StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api import units
from kueuebench.api.log import SECOND, Event, EventKind

_TIMED_OUT = "PodsReadyTimeout"
_BACKOFF_BASE_SECONDS = 60
_BACKOFF_MAX_SECONDS = 3600


def _microseconds(duration: object) -> int | None:
    return units.milliseconds(str(duration)) * 1000 if re.fullmatch(units.DURATION, str(duration)) else None


class Readiness(FaultFinder):
    """Kueue's timers run on the times that it stamps, so those are compared, to their second."""

    kinds: tuple[EventKind, ...] = (
        "quota_reserved",
        "admitted",
        "pods_ready",
        "pods_unready",
        "evicted",
        "backoff",
        "quota_released",
        "workload_created",
    )

    def __init__(self, context: StepContext) -> None:
        self._settings = (context.configuration or {}).get("waitForPodsReady") or {}
        super().__init__(context, applies=bool(self._settings) and context.has_full_log)
        if context.coverage and self.applies:
            self.kinds += ("requeued",)
        self.timeout = _microseconds(self._settings.get("timeout"))
        self.starting: dict[str, Event] = {}
        """The admissions of those whose pods have not been ready since, the earliest first."""
        self.timeouts = 0
        self._in_a_row: Counter[str] = Counter()
        """Of each Job's present Workload."""
        self._ready: dict[str, Event] = {}
        self._evicted_at: dict[str, int] = {}
        self._backoffs = Backoffs(_TIMED_OUT)

    def _timed_out(self, event: Event, name: str) -> None:
        self.timeouts += 1
        self._in_a_row[name] += 1
        self._evicted_at[name] = event.reported_at or 0
        admission, ready = self.starting.get(name), self._ready.get(name)
        if ready and (event.reported_at or 0) - (ready.reported_at or 0) > 2 * SECOND:
            self.found(f"{name} was evicted for a PodsReady timeout, although its pods were ready", event, ready)
        if admission and admission.reported_at and event.reported_at and self.timeout:
            waited = event.reported_at - admission.reported_at
            if waited + SECOND < self.timeout:
                times = f"{units.show_ms(waited / 1000)}, and the timeout is {self._settings['timeout']}"
                self.found(f"{name} was evicted for its pods not being ready after {times}", event, admission)

    def _backed_off(self, event: Event, name: str) -> None:
        evicted_at = self._evicted_at.pop(name, None)
        strategy = self._settings.get("requeuingStrategy") or {}
        doubled = strategy.get("backoffBaseSeconds", _BACKOFF_BASE_SECONDS) * 2 ** (self._in_a_row[name] - 1)
        due = min(doubled, strategy.get("backoffMaxSeconds", _BACKOFF_MAX_SECONDS))
        if evicted_at and event.reported_at and event.reported_at - evicted_at < (due - 1) * SECOND:
            given = (event.reported_at - evicted_at) // SECOND
            self.found(f"{name} was held back for {given} s after timeout {self._in_a_row[name]}, not {due} s", event)

    def take(self, event: Event, job: JobTimes | None) -> None:
        name = event.job or ""
        if early := self._backoffs.take(event):
            self.found(early, event)
        match event.event:
            case "quota_reserved" if self.starting and self._settings.get("blockAdmission"):
                other = next(iter(self.starting.values()))
                self.found(f"{name} reserved quota while the pods of {other.job} were not ready", event, other)
            case "admitted" if name not in self._ready:
                self.starting[name] = event
            case "workload_created" | "requeued" if starts_anew(event):
                self._in_a_row.pop(name, None)
                self._ready.pop(name, None)
            case "pods_ready":
                self._ready[name] = event
                self.starting.pop(name, None)
            case "pods_unready":
                self._ready.pop(name, None)
            case "evicted":
                if event.reason == _TIMED_OUT:
                    self._timed_out(event, name)
                self.starting.pop(name, None)
            case "backoff":
                self._backed_off(event, name)
            case "quota_released" if event.observed_at < self.context.end:
                self.starting.pop(name, None)
                if event.reason != "Evicted":
                    self._ready.pop(name, None)


@step_check("PodsReadyKept", "Correctness", reducer=Readiness)
def check(data: StepData) -> Answer | None:
    readiness = data.reduced(Readiness)
    if not readiness.applies:
        return None
    if doubt := data.unsound or data.doubt_of_configuration:
        return not_checkable(doubt)
    if readiness.fault:
        return readiness.fault
    # One that was first seen without ready pods may have had them, and then another timeout holds.
    coverage = data.coverage
    starting = [each for each in readiness.starting.values() if not (coverage and coverage.is_late(each.observed_at))]
    for admission in starting[:1] if readiness.timeout else ():
        owed = f"evicted {admission.job}, whose pods were not ready at the timeout"
        if answer := overdue.judge(data, admission.observed_at + (readiness.timeout or 0), owed, [admission]):
            return answer
    if not data.counts.admitted:
        return not_checkable("no Workload was admitted")
    return passed(f"waitForPodsReady kept its order and its times, with {readiness.timeouts} timeouts")
