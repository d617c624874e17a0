"""The recorder saw everything, and in time."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.coverage import Coverage
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.step import StepData
from kueuebench.api import gauges, units
from kueuebench.api.log import SECOND

MAX_LAG_SECONDS = 1.0
SLOW_SECONDS = 0.25
MAX_SLOW_SHARE = 0.1
MAX_GAP_SHARE = 0.05
"""Of an observed window. With more, what is left may not stand for the whole."""
MAX_LAG_SHARE = 0.001
"""Of an observed window. One hiccup in a week spoils nothing, and a longer one is marked as a gap."""


def _of_window(coverage: Coverage) -> Answer:
    if not coverage.gaps:
        return passed("no watch had a gap")
    reasons = ", ".join(event.reason or "" for event in coverage.causes)
    share = coverage.missed / (coverage.end - coverage.start)
    seen = f"gaps ({reasons}) took {units.show_ms(coverage.missed / 1000)}, or {share:.1%} of the window"
    if share > MAX_GAP_SHARE:
        return failed(f"{seen}, which is more than {MAX_GAP_SHARE:.0%}", *coverage.causes)
    return Answer("NotCheckable", f"{seen}; the figures cover the rest of the window", tuple(coverage.causes))


@step_check("RecordComplete", "Validity")
def complete(data: StepData) -> Answer:
    if data.coverage:
        return _of_window(data.coverage)
    if data.flaw is None:
        return passed("no watch had a gap")
    if data.doubt(Need.TIMES):
        return failed(data.flaw.reason, *data.gaps)
    return passed(f"no event was lost; {data.flaw.reason}")


@step_check("RecorderKeptUp", "Validity")
def kept_up(data: StepData) -> Answer:
    """The lag gauge holds the worst lateness of the recorder's timer in each second."""
    lags = data.telemetry.gauges.get(gauges.LAG)
    if not lags:
        return not_checkable("its lag was not measured", required=True)
    slow = sum(lag > SLOW_SECONDS for lag in lags)
    most = units.show_ms(max(lags) * 1000)
    allowed = max(MAX_LAG_SECONDS, MAX_LAG_SHARE * data.coverage.seen / SECOND if data.coverage else 0)
    if max(lags) > allowed or slow > max(2, MAX_SLOW_SHARE * len(lags)):
        return failed(f"the recorder stalled, by up to {most}, so its times are late; give the operator more CPU")
    return passed(f"the recorder was at most {most} late")
