"""The apiserver's p95 rises no further above its reference than the policy allows."""

import math
from collections.abc import Iterator

from kueuebench.analysis import control_plane
from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, scenario_check, worst
from kueuebench.analysis.histogram import Histogram
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.api import units
from kueuebench.api.policy import Policy

Z_95 = 1.96
# Kubernetes' own objective for single-object requests, which an idle apiserver is taken to meet.
OBJECTIVE_SECONDS = 1
MIN_QUIET_SECONDS = 1
OFTEN = 0.05
"""Of a step's time, which is enough to make its p95."""


def _p95_bound(requests: Histogram, side: int) -> float:
    """One end of the p95's confidence interval, from the binomial spread of its rank."""
    return requests.quantile(0.95 + side * Z_95 * math.sqrt(0.95 * 0.05 / requests.count)) or 0


def _was_idle(group: Group) -> bool:
    """Whether the quiet time was measured, and had too few requests for a p95, none of them slow."""
    seen = [data.telemetry for data in group.steps]
    slowest = control_plane.pooled(t.quiet_requests for t in seen).quantile(1) or 0
    return all(t.quiet_seconds >= MIN_QUIET_SECONDS for t in seen) and slowest < OBJECTIVE_SECONDS


def _judge(group: Group, policy: Policy) -> Answer:
    requests = control_plane.pooled(data.telemetry.requests for data in group.steps)
    if (p95 := requests.quantile(0.95)) is None:
        why = next(
            (d.telemetry.missing["apiserver"] for d in group.steps if "apiserver" in d.telemetry.missing),
            "it counted no request",
        )
        return not_checkable(f"the apiserver's metrics are missing: {why}", required=policy.require_telemetry)
    seen = f"the apiserver's p95 was {units.show_ms(p95 * 1000)} ({group.title})"
    if p95 < units.seconds(policy.apiserver_floor):
        return passed(f"{seen}, under the floor of {policy.apiserver_floor}")
    if group.result.observed:
        return not_checkable(f"{seen}, and an observation has no quiet time to compare that with; set a threshold")
    if any(data.attempt.overlapped for data in group.steps + group.direct):
        return not_checkable(f"{seen}, but another run was measuring at the same time", required=True)
    reference = control_plane.reference(group.steps, group.direct)
    allowed = 1 + float(policy.max_apiserver_rise[:-1]) / 100
    if reference is None:
        if not group.direct and _was_idle(group) and _p95_bound(requests, -1) > OBJECTIVE_SECONDS * allowed:
            return failed(f"{seen}; it was idle before, and Kubernetes' objective is {OBJECTIVE_SECONDS} s")
        return not_checkable(
            f"{seen}, and too few requests were made for a reference; use compareDirect", required=True
        )
    usual = reference.quantile(0.95) or 0
    against = (
        f"{seen}, "
        f"against {units.show_ms(usual * 1000)} {'without Kueue' if group.direct else 'in the quiet time before'}"
    )
    if p95 <= usual * allowed:
        return passed(against)
    if _p95_bound(requests, -1) <= _p95_bound(reference, +1):
        return passed(f"{against}, which is within the noise")
    return failed(f"{against}, a rise of more than {policy.max_apiserver_rise}")


def _unless_the_host(answer: Answer, group: Group) -> Answer:
    loads = [data.telemetry.host for data in group.steps]
    saturated = sum(load.saturated_seconds for load in loads)
    if answer.outcome != "Failed" or saturated <= OFTEN * sum(load.seconds for load in loads):
        return answer
    return not_checkable(
        f"{answer.message}, but the sandbox's host was out of CPU for {saturated:.0f} s", required=True
    )


@scenario_check("ApiserverLatency", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer | None]:
    groups = [group for group in reversed(scenario.groups) if not group.steps[0].step.direct]
    yield worst(_unless_the_host(_judge(group, scenario.policy), group) for group in groups)
