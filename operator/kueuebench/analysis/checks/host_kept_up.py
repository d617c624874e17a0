"""In a sandbox, other programs did not take the CPU that the control plane needed."""

from collections.abc import Iterator

from kueuebench.analysis import advice, delays
from kueuebench.analysis.checks.registry import Answer, failed, passed, scenario_check
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.api import units


@scenario_check("HostKeptUp", "Validity")
def check(scenario: ScenarioData) -> Iterator[Answer]:
    loads = [data.telemetry.host for data in scenario.steps]
    seconds = sum(load.seconds for load in loads)
    if not seconds:
        return
    for delay in delays.by_result(scenario):
        if delay.cause == "HostSaturated" and advice.foreign_share(delay) >= advice.MUCH_FOREIGN:
            yield failed(
                f"Jobs lost {units.show_ms(delay.by_cause[delay.cause])} each while the host was out of CPU, of which "
                f"other programs used {advice.foreign_share(delay):.0%} ({delay.group.title}); stop those"
            )
            return
    saturated = sum(load.saturated_seconds for load in loads)
    yield passed(
        f"the host was out of CPU for {saturated:.0f} of {seconds:.0f} s, and other programs did not limit the run"
    )
