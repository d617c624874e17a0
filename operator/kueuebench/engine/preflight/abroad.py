"""The other namespaces that a run sends to, and the Jobs whose pod templates it copies. Both can change under it."""

import re
from collections.abc import Callable, Iterator

from kueuebench.api import names
from kueuebench.api.job import JobSpec
from kueuebench.api.names import ALLOW_FROM_ANNOTATION, RUNNER, Json, runner_user
from kueuebench.api.plan import Step
from kueuebench.api.resources import JOBS
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario_fields import Classes
from kueuebench.engine.endings import RunEndedError
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.scenarios import templates
from kueuebench.scenarios.site import Problem


async def consent(operator: Client, namespace: str, own: str, asker: str = "a class has namespace:") -> Problem | None:
    """The refusal is the same whatever is missing, so that it tells nothing about another tenant."""
    try:
        runner = await operator.get(path("v1", "serviceaccounts", namespace, RUNNER))
    except ApiError as error:
        if error.status != 403:
            raise
        message = (
            f"the operator may not get the service accounts named {RUNNER}; have the platform team update its role"
        )
        return Problem("RightMissing", message)
    listed = (runner or {}).get("metadata", {}).get("annotations", {}).get(ALLOW_FROM_ANNOTATION, "")
    if own in re.split(r"[,\s]+", listed):
        return None
    return Problem(
        "NamespaceNotAllowed",
        f"{asker} {namespace}, which does not take runs from namespace {own}; have its owner add "
        f"{own} to the annotation {ALLOW_FROM_ANNOTATION} of the service account {RUNNER} there",
    )


def _jobs_sent(spec: RunSpec, own: str) -> Iterator[tuple[str, JobSpec]]:
    of_run = spec.job or JobSpec()
    if not spec.scenarios:
        yield own, of_run
    for scenario in spec.scenarios or []:
        of_scenario = of_run.overridden_by(scenario.job)
        classes = Classes.of(scenario).classes
        if not classes:
            yield own, of_scenario
        for entry in classes or []:
            yield entry.namespace or own, of_scenario.overridden_by(entry.job)


def _is_queued(job: Json) -> bool:
    return names.QUEUE_LABEL in job["metadata"].get("labels", {})


async def _read_job(runner: Client, namespace: str, name: str) -> Json | None:
    return await runner.get(f"{JOBS.path(namespace, '')}/{name}")


async def named_jobs(runner: Client, spec: RunSpec, namespace: str, own: str) -> dict[str, Json]:
    """Those of one namespace that `job.from` names, where they exist."""
    wanted = {job.from_ for where, job in _jobs_sent(spec, own) if where == namespace and job.from_}
    found = {name: await _read_job(runner, namespace, name) for name in sorted(wanted)}
    # A Job that waits in a queue is suspended too, but it is somebody's work, and not for a guest to see or copy.
    return {name: job for name, job in found.items() if job and (namespace == own or not _is_queued(job))}


def templates_of(step: Step, job: Callable[[str | None, str], Json]) -> dict[str, Json]:
    """By class. `job` takes a namespace, None for the run's own, and a name."""
    found = {}
    for batch in step.batches:
        template = step.shapes[batch.job_class].template
        if template:
            found[batch.job_class] = templates.pod_template(job(batch.namespace, template.job))
    return found


async def confirm(operator: Client, own: str, step: Step) -> dict[str, Json]:
    """Before each step: that its namespaces still consent, and that its templates are as planned. Gives those."""
    for namespace in step.namespaces(own):
        problem = None if namespace == own else await consent(operator, namespace, own)
        if problem:
            raise RunEndedError(problem.reason, problem.message)
    jobs: dict[tuple[str | None, str], Json] = {}
    for abroad, part in step.by_namespace().items():
        namespace = abroad or own
        for template in filter(None, (shape.template for shape in part.shapes.values())):
            job = await _read_job(operator.acting_as(runner_user(namespace)), namespace, template.job)
            if job is None or templates.digest(templates.pod_template(job)) != template.digest:
                raise RunEndedError(
                    "JobMissing",
                    f"{step.title}: job.from: Job {template.job} in namespace {namespace} was changed or deleted "
                    f"during the run; leave it as it is, without the label {names.QUEUE_LABEL}, until the run ends",
                )
            jobs[abroad, template.job] = job
    return templates_of(step, lambda namespace, name: jobs[namespace, name])
