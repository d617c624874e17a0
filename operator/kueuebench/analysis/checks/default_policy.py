"""The bounds of spec.policy, except the apiserver's."""

from collections.abc import Iterator

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, scenario_check, worst
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.analysis.totals import Counts
from kueuebench.api import units
from kueuebench.api.results import ControlPlane


def _unmeasured(scenario: ScenarioData) -> Answer:
    why = next(
        (data.telemetry.missing["kueue"] for data in scenario.steps if "kueue" in data.telemetry.missing),
        "it does not export them",
    )
    return not_checkable(f"Kueue's metrics are missing: {why}", required=scenario.policy.require_telemetry)


def _planes(scenario: ScenarioData) -> list[ControlPlane]:
    return [group.result.control_plane or ControlPlane() for group in scenario.groups]


def _completion(group: Group, least: str) -> Answer | None:
    """The background need not finish."""
    planned = sum(data.step.awaited_jobs for data in group.steps)
    if not planned:
        return None
    counts = Counts.pooled(data.awaited for data in group.steps)
    needed = planned * units.share(least)
    # A Job that could not be created ends the run as one that could not measure. It says nothing about Kueue.
    lost = counts.failed - sum(data.totals.reasons["CreateFailed"] for data in group.steps)
    if planned - max(0, lost) < needed or (not group.result.partial and counts.completed < needed):
        reasons = sorted({reason for data in group.steps for reason in data.totals.reasons})
        return failed(
            f"{counts.completed} of {planned} Jobs completed and {counts.failed} failed "
            f"({', '.join(reasons)}), where {least} must complete ({group.title})"
        )
    if counts.completed < needed:
        return not_checkable(
            f"a step was cut short, with {counts.completed} of {planned} Jobs completed", required=True
        )
    return passed("every Job completed" if counts.completed == planned else f"at least {least} of the Jobs completed")


@scenario_check("AllJobsCompleted", "Policy")
def all_completed(scenario: ScenarioData) -> Iterator[Answer | None]:
    groups = sorted(scenario.groups, key=lambda group: group.result.completion_ratio_basis_points or 0)
    yield worst(filter(None, (_completion(group, scenario.policy.min_completion) for group in groups)))


@scenario_check("NoOomKill", "Policy")
def no_oom_kill(scenario: ScenarioData) -> Iterator[Answer]:
    if scenario.steps[0].step.has_pods:
        killed = sum(group.result.oom_killed or 0 for group in scenario.groups)
        message = f"{killed} Jobs were killed for lack of memory"
        yield failed(f"{message}; raise job.memory") if killed > scenario.policy.max_oom_kills else passed(message)


@scenario_check("KueueMemory", "Policy")
def kueue_memory(scenario: ScenarioData) -> Iterator[Answer]:
    peaks = [plane.kueue_peak_memory_bytes for plane in _planes(scenario)]
    peak = max(filter(None, peaks), default=0)
    most, bound_text = scenario.record.kueue_memory_bound()
    if peak > most:
        yield failed(f"Kueue used {units.show_bytes(peak)}, over {bound_text}")
    elif None in peaks:
        yield _unmeasured(scenario)
    else:
        yield passed(f"Kueue used {units.show_bytes(peak)}, within {bound_text}")


@scenario_check("NoKueueRestart", "Policy")
def no_kueue_restart(scenario: ScenarioData) -> Iterator[Answer]:
    counts = [plane.kueue_restarts for plane in _planes(scenario)]
    message = f"Kueue restarted or changed its leader {sum(filter(None, counts))} times"
    if sum(filter(None, counts)) > scenario.policy.max_kueue_restarts:
        yield failed(message)
    else:
        yield _unmeasured(scenario) if None in counts else passed(message)
