"""The figures that only an observed result has, and the words for what its percentiles leave out."""

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.edges import Tally
from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.results import AtLeast, Observed, ObservedWindow, Omission, Percentiles, Result


def _tally(steps: list[StepData], job_class: str | None) -> Tally:
    return Tally.pooled(
        tally for data in steps for name, tally in data.edges.by_class.items() if job_class in (None, name)
    )


def _at_least(steps: list[StepData], job_class: str | None, tally: Tally) -> AtLeast | None:
    def bound(name: str) -> Percentiles | None:
        whole = [data.latencies.of(name, job_class) for data in steps]
        return Distribution.pooled([*whole, tally.unended[name]]).percentiles() if tally.unended[name] else None

    found = AtLeast(
        admission_latency=bound("admissionLatency"), queue_wait=bound("queueWait"), turnaround=bound("turnaround")
    )
    return found if found.wire() else None


def of_class(steps: list[StepData], job_class: str | None) -> Observed:
    """Without a class, of all."""
    tally = _tally(steps, job_class)
    return Observed(
        arrived=tally.arrived,
        running_at_start=tally.running_at_start,
        waiting_at_start=tally.waiting_at_start,
        running_at_end=tally.running_at_end,
        waiting_at_end=tally.waiting_at_end,
        withdrawn=tally.withdrawn,
        deleted=tally.deleted,
        in_gaps=tally.in_gaps,
        longest_wait_at_end_milliseconds=None if tally.longest_wait is None else to_ms(tally.longest_wait),
        at_least=_at_least(steps, job_class, tally),
    )


def of_window(steps: list[StepData]) -> ObservedWindow:
    windows = [data.coverage for data in steps if data.coverage]
    return ObservedWindow(
        **dict(of_class(steps, None)),
        window_milliseconds=to_ms(sum(window.end - window.start for window in windows)),
        gaps=sum(len(window.gaps) for window in windows),
        gap_milliseconds=to_ms(sum(window.missed for window in windows)),
    )


def add_rates(result: Result, steps: list[StepData]) -> None:
    """Over the time that was seen. A rate that would be rounded to 0 is left out, and the counts tell."""
    seen = sum(data.coverage.seen for data in steps if data.coverage)
    tally = _tally(steps, None)
    if seen:
        result.sent_per_minute = round(tally.seen_arriving * 60 * SECOND / seen) or None
        result.completed_per_hour = round(tally.seen_completing * 3600 * SECOND / seen) or None


def _workloads(count: int) -> str:
    return f"{count:,} Workload{'s' * (count != 1)}"


def omissions(observed: ObservedWindow, steps: list[StepData]) -> list[Omission]:
    found = []

    def note(count: int, figures: str, reason: str) -> None:
        if count:
            found.append(Omission(figures=f"{figures} of {_workloads(count)}", reason=reason))

    bounds = "observed.atLeast has lower bounds"
    longest = units.show_ms(observed.longest_wait_at_end_milliseconds or 0)
    for_long = f", the oldest for {longest}" if observed.longest_wait_at_end_milliseconds else ""
    note(observed.running_at_start + observed.waiting_at_start, "the times", "they were there before the window began")
    note(observed.waiting_at_end, "the waits", f"they were still waiting at the end{for_long}; {bounds}")
    note(observed.withdrawn, "the waits", f"they were withdrawn before any admission; {bounds}")
    note(observed.running_at_end, "the turnaround", f"they were still running at the end; {bounds}")
    note(observed.deleted, "the turnaround", "they were deleted before they had finished")
    note(observed.in_gaps, "some times", "they came, changed or went in a gap")
    unknown = sum(data.edges.in_unknown_queues for data in steps)
    note(unknown, "the quota use and timeSplit", "their queues did not exist when the run began")
    if observed.gaps:
        missed = f"{units.show_ms(observed.gap_milliseconds)} of the window"
        found.append(Omission(figures=f"all that came and went within {missed}", reason="the record has gaps"))
    return found
