"""The recorder saw everything, and in time."""

from kueuebench.analysis import telemetry
from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api import units

MAX_LAG_SECONDS = 1.0
SLOW_SECONDS = 0.25
MAX_SLOW_SHARE = 0.1


@step_check("RecordComplete", "Validity")
def complete(data: StepData) -> Answer:
    if data.hole:
        return failed(data.hole, *data.timeline.gaps)
    return passed(f"no event was lost; {data.late}" if data.late else "no watch had a gap")


@step_check("RecorderKeptUp", "Validity")
def kept_up(data: StepData) -> Answer:
    """The lag gauge holds the worst lateness of the recorder's timer in each second."""
    if not (lags := data.telemetry.gauges.get(telemetry.LAG)):
        return not_checkable("its lag was not measured", required=True)
    slow, most = sum(lag > SLOW_SECONDS for lag in lags), units.show_ms(max(lags) * 1000)
    if max(lags) > MAX_LAG_SECONDS or slow > max(2, MAX_SLOW_SHARE * len(lags)):
        return failed(f"the recorder stalled, by up to {most}, so its times are late; give the operator more CPU")
    return passed(f"the recorder was at most {most} late")
