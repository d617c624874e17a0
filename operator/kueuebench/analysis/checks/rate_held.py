"""Paced Jobs left when they were due."""

from kueuebench.analysis.checks.registry import Answer, failed, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.api import units


@step_check("RateHeld", "Validity")
def check(data: StepData) -> Answer | None:
    if not data.paced:
        return None
    late = units.show_ms(data.pacing.lateness() / 1000)
    if data.fell_behind:
        allowed = units.show_ms(data.pacing.allowance() / 1000)
        return failed(
            f"the generator fell behind: Jobs were sent {late} late at p95, where {allowed} is allowed; lower the rate"
        )
    return passed(f"Jobs were sent {late} late at p95")
