"""A dry run of a job. It passes through Kueue's webhook and every policy, and stores nothing."""

from kueuebench.api.names import Json, runner_user
from kueuebench.api.plan import Batch, Step
from kueuebench.engine.preflight import abroad
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios.manifests import Manifests, Owner
from kueuebench.scenarios.site import ClusterSnapshot, Problem

RETRY_SECONDS = 2


async def send(
    operator: Client, kueue: Kueue, own: str, owner: Owner, step: Step, batch: Batch, templates: dict[str, Json]
) -> Json:
    """As the runner of the batch's namespace. Gives the object as it would have been stored."""
    namespace = batch.namespace or own
    manifests = Manifests(owner, step, attempt=0, keep_seconds=0, kueue_version=kueue.version, templates=templates)
    obj = step.kind.for_trial(manifests.job(f"{manifests.prefix}-trial", batch))
    url = step.kind.resource.path(namespace, kueue.version)
    return await operator.acting_as(runner_user(namespace)).request("POST", url, obj, params={"dryRun": "All"})


def _unmanaged(step: Step, why: str) -> Problem:
    kind = step.kind
    return Problem(
        "KindNotManaged",
        f"scenario {step.scenario}: workloadKind is {kind.name}, but {why}; have {kind.integration} added to "
        "integrations.frameworks in Kueue's Configuration, which a sandbox takes from --setup",
    )


def _problem(step: Step, error: ApiError) -> Problem:
    """The apiserver names a failed webhook, and a full ResourceQuota, only in its message."""
    said = str(error)
    if error.status == 404 and step.kind.integration:
        return _unmanaged(step, "the cluster does not serve that kind, so it must be installed first")
    if error.transient and "kb.io" in said:
        message = f"Kueue is not ready ({said}); check that its controller is running, then apply the run again"
        return Problem("KueueNotReady", message)
    if error.transient and "webhook" not in said:
        raise error
    message = f"scenario {step.scenario}: the apiserver refuses its Jobs: {said}"
    return Problem("JobRefused", message, transient="exceeded quota" in said)


async def check(
    operator: Client, kueue: Kueue, cluster: ClusterSnapshot, owner: Owner, steps: list[Step]
) -> list[Problem]:
    """Tries one job of each class and variant, and stops at the first that is refused."""
    operator = operator.retrying_for(RETRY_SECONDS)
    tried = set()
    for step in (step for step in steps if step.repeat == 1):
        templates = abroad.templates_of(step, lambda namespace, name: cluster.of(namespace).jobs[name])
        for batch in step.batches:
            sort_of_job = (step.scenario, step.variant, batch.job_class)
            if sort_of_job in tried:
                continue
            tried.add(sort_of_job)
            try:
                reply = await send(operator, kueue, cluster.namespace, owner, step, batch, templates)
            except ApiError as error:
                return [_problem(step, error)]
            if batch.queue and not step.kind.is_held(reply):
                where = f"namespace {batch.namespace or cluster.namespace}"
                return [
                    _unmanaged(
                        step, f"Kueue does not hold that kind back in {where}, so it would run outside any quota"
                    )
                ]
    return []
