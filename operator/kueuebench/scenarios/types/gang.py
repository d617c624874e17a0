"""Many-pod Jobs, alone or with a PodGroup for a gang scheduler."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.analysis.stats import percentiles
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import Step
from kueuebench.api.results import Omission, Result
from kueuebench.api.scenario_fields import CompareDirect, Counts
from kueuebench.api.scenario_type import ScenarioType
from kueuebench.scenarios.outline import Outline, Size
from kueuebench.scenarios.podgroups import api_for
from kueuebench.scenarios.proofs import ArmsProof

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

DEFAULT_PODS = 4


class GangFields(Counts, CompareDirect):
    """The size of a gang is job.pods."""


class TogetherProof(ArmsProof):
    """At some moment, all pods of each gang were running."""

    def answer(self, data: StepData) -> Answer:
        arms = super().answer(data)
        if arms.outcome == "Failed":
            return arms
        apart = [job.name for job in data.jobs.values() if job.ran_together is False]
        if apart:
            return failed(
                f"the pods of {len(apart)} gangs never all ran together (such as {apart[0]}); "
                "lengthen job.duration, or check the nodes' room"
            )
        unclear = [job.name for job in data.jobs.values() if job.ran_together is None]
        if unclear:
            return failed(
                f"the pods of {len(unclear)} gangs are not proven to have run together (such as {unclear[0]}): "
                "nodes give containers' times in whole seconds; lengthen job.duration"
            )
        return passed("all pods of every gang ran together")


def _counts(outline: Outline) -> list[int]:
    return GangFields.of(outline.scenario).counts or [min(outline.profile.counts)]


class Gang(ScenarioType):
    """Measures how long it takes until all pods of a Job run."""

    name = "gang"
    fields = GangFields
    step_proof = TogetherProof
    needs_pods = True
    scrapes_scheduler = True
    reports_pods = True

    def least_size(self, outline: Outline) -> Size:
        is_known = not (outline.stated.from_ or outline.stated.vary)
        return outline.uniform_size(_counts(outline), outline.stated.pods or (DEFAULT_PODS if is_known else 2))

    def steps(self, context: Context) -> list[Step]:
        stated = context.stated
        has_size = stated.pods or stated.from_ or (stated.vary and stated.vary.pods)
        shape = context.shape(context.local_queue(), None if has_size else JobSpec(pods=DEFAULT_PODS))
        if shape.pods < 2:
            raise context.refuse("InvalidSpec", "a gang needs at least two pods; raise job.pods")
        api = None
        if shape.has_own_scheduler:
            api = api_for(shape.scheduler_name or "", context.site.pod_group_apis)
            if api is None:
                context.note(
                    f"the cluster serves no PodGroup for {shape.scheduler_name}, so the pods are scheduled one by one"
                )
        arms = context.arms()
        counts = _counts(context)
        return [context.uniform_step(count, shape, arm, pod_group_api=api) for count in counts for arm in arms]

    def add_figures(self, result: Result, steps: list[StepData]) -> list[Omission]:
        assert result.pods is not None
        gangs = [job for data in steps for job in data.jobs.values()]
        if any(gang.ran_together is None for gang in gangs):
            why = "the containers' times, in whole seconds, do not tell whether a gang's pods ran together"
            return [Omission(figures="pods.gangStart, pods.partlyStartedGangs", reason=why)]
        result.pods.partly_started_gangs = sum(gang.ever_ran and not gang.ran_together for gang in gangs)
        if not any(data.untimed for data in steps):
            result.pods.gang_start = percentiles(
                gang.all_running_at - gang.submitted_at for gang in gangs if gang.all_running_at is not None
            )
        return []
