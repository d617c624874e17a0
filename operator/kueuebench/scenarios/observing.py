"""The bounds of a run that only observes. The limits on load do not apply to it."""

from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.scenarios import limits
from kueuebench.scenarios.site import ClusterSnapshot, Problem

SPARE_MILLISECONDS = 1_800_000
"""Of the default timeout beyond the windows, for the lists and scrapes around them."""


def _windows(steps: list[Step]) -> int:
    return sum(step.window_milliseconds or 0 for step in steps)


def default_timeout(steps: list[Step]) -> str:
    return units.format_duration(_windows(steps) + SPARE_MILLISECONDS)


def check(timeout: str, steps: list[Step], site: ClusterSnapshot) -> Iterator[Problem]:
    yield from limits.of_size(limits.size_of(steps), site.limits)
    windows = units.format_duration(_windows(steps))
    most = site.limits.observe_duration
    if _windows(steps) > units.milliseconds(most):
        yield limits.over("observeDuration", most, f"the run observes for {windows}", "shorten window")
    if _windows(steps) >= units.milliseconds(timeout):
        yield Problem(
            "InvalidSpec", f"the run observes for {windows}, and timeout is {timeout}; raise or remove timeout"
        )
