"""A dry run of a job. It passes through Kueue's webhook and every policy, and stores nothing."""

from kueuebench.api.plan import Batch, Step
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios.manifests import Manifests, Owner
from kueuebench.scenarios.site import Problem

RETRY_SECONDS = 2


async def send(runner: Client, kueue: Kueue, namespace: str, owner: Owner, step: Step, batch: Batch) -> None:
    manifests = Manifests(owner, step, attempt=0, keep_seconds=0, kueue_version=kueue.version)
    obj = manifests.job(f"{manifests.prefix}-trial", batch)
    await runner.raw("POST", step.kind.resource.path(namespace, kueue.version), obj, params={"dryRun": "All"})


def _problem(step: Step, error: ApiError) -> Problem:
    """The apiserver names a failed webhook, and a full ResourceQuota, only in its message."""
    said = str(error)
    if error.transient and "kb.io" in said:
        message = f"Kueue is not ready ({said}); check that its controller is running, then apply the run again"
        return Problem("KueueNotReady", message)
    if error.transient and "webhook" not in said:
        raise error
    message = f"scenario {step.scenario}: the apiserver refuses its Jobs: {said}"
    return Problem("JobRefused", message, transient="exceeded quota" in said)


async def check(runner: Client, kueue: Kueue, namespace: str, owner: Owner, steps: list[Step]) -> list[Problem]:
    """Tries one job of each class and variant, and stops at the first that is refused."""
    runner = runner.retrying_for(RETRY_SECONDS)
    tried = set()
    for step in steps:
        for batch in step.batches:
            sort_of_job = (step.scenario, step.variant, batch.job_class)
            if sort_of_job in tried:
                continue
            tried.add(sort_of_job)
            try:
                await send(runner, kueue, namespace, owner, step, batch)
            except ApiError as error:
                return [_problem(step, error)]
    return []
