"""Paced Jobs left when they were due."""

from kueuebench.analysis.arrivals import lateness
from kueuebench.analysis.checks.registry import Answer, failed, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api import units


@step_check("RateHeld", "Validity")
def check(data: StepData) -> Answer | None:
    if (found := lateness(data)) is None:
        return None
    late, allowed = (units.show_ms(time / 1000) for time in found)
    if found[0] > found[1]:
        return failed(
            f"the generator fell behind: Jobs left {late} late at p95, where {allowed} is allowed; lower the rate"
        )
    return passed(f"Jobs left {late} late at p95")
