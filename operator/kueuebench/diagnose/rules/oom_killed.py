"""A Job's container exceeded its memory limit. Kueue's own is a Crash."""

from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.rules.crash import OOM
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "OOMKilled",
    "Raise the container's memory limit.",
    run_advice="Raise job.memory",
    shown_by="kubelet",
    agrees_with=("Generator", "ApiServer", "KueueThroughput", "Quota", "JobController", "Scheduler"),
    holds_up="start",
    on_purpose=r"\boom",
)


@CAUSE.in_logs
def killed(case: Case) -> Iterator[Hit]:
    if (said := case.said(OOM)) and not any("kueue-controller-manager" in e.text for e in case.failure.message):
        yield Hit(83, "A container was killed for exceeding its memory limit.", cite(said[:1], OOM))
    for entry in case.own(OOM):
        if not outage.is_controller(case, entry.subject):
            yield Hit(72, f"{entry.subject or 'A pod'} was killed for exceeding its memory limit.", cite([entry], OOM))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if jobs := run.of("Job", "Failed", OOM):
        message = f"{total(jobs)} of {run.step.jobs} Jobs failed as their pods exceeded the memory limit (OOMKilled)."
        # It fails Jobs; it does not keep the others from running.
        yield Hit(65 if run.is_stuck else 88, message, cite_facts(jobs, run.of("Pod", saying=OOM)))
