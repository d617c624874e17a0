"""The recorder saw everything, and in time."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.step import StepData
from kueuebench.api import gauges, units

MAX_LAG_SECONDS = 1.0
SLOW_SECONDS = 0.25
MAX_SLOW_SHARE = 0.1


@step_check("RecordComplete", "Validity")
def complete(data: StepData) -> Answer:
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
    if max(lags) > MAX_LAG_SECONDS or slow > max(2, MAX_SLOW_SHARE * len(lags)):
        return failed(f"the recorder stalled, by up to {most}, so its times are late; give the operator more CPU")
    return passed(f"the recorder was at most {most} late")
