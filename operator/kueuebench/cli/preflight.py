"""`kueuebench preflight`."""

from typing import TYPE_CHECKING

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.api.documents import Document
    from kueuebench.api.names import Json
    from kueuebench.kube.client import Client


async def _inspect(client: "Client", document: "Document", namespace: str, url: str | None) -> "Json":
    """The operator knows the platform's limits and may read queues that a tenant may not, so it is asked first."""
    import uuid

    from kueuebench.api.run import RunSpec
    from kueuebench.api.settings import Settings
    from kueuebench.cli.remote import Remote, UnreachableError
    from kueuebench.engine.preflight.inspection import inspect
    from kueuebench.engine.workers import Workers
    from kueuebench.kube.errors import ApiError
    from kueuebench.scenarios.kueue_memory import KueueMemory
    from kueuebench.scenarios.manifests import Owner

    try:
        return await Remote(client, namespace, url).preflight(document.manifest()["spec"])
    except UnreachableError as unreachable:
        assert isinstance(document.spec, RunSpec)
        try:
            owner = Owner("preflight", str(uuid.uuid4()))
            inspection = await inspect(client, Settings(), namespace, owner, document.spec, 0, KueueMemory(), Workers())
        except ApiError as error:
            raise UserError(f"{unreachable}\nNor can the run be checked without the operator: {error}") from None
        inspection.plan.notes.append(f"checked with your own rights and the default limits, since {unreachable}")
        return inspection.wire()


def _show(name: str, answer: "Json") -> None:
    from kueuebench.api import units
    from kueuebench.api.plan import Step
    from kueuebench.cli import summary, terminal
    from kueuebench.report.text import counted

    steps = [Step.model_validate(step) for step in answer["steps"]]
    rows = []
    for step in (step for step in steps if step.repeat == 1):
        for job_class, shape in step.shapes.items():
            batches = [batch for batch in step.batches if batch.job_class == job_class]
            size = " ".join(
                f"{resource}={units.format_quantity(resource, amount)}" for resource, amount in shape.requests.items()
            )
            each = f"{shape.pods} x {size}"
            if shape.known_duration is not None:
                each += f", {units.format_duration(shape.known_duration)}"
            if shape.vary:
                each = f"up to {each}"
            if shape.template:
                each += f", from Job {shape.template.job}"
            repeats = sum(other.group == step.group for other in steps)
            rows.append(
                [step.scenario, step.variant, job_class, each, str(sum(batch.count for batch in batches)), str(repeats)]
            )
    if rows:
        terminal.show(summary.table(["Scenario", "Variant", "Class", "Each Job", "Jobs", "Repeats"], rows, 4))
    if warm_ups := sum(step.warm_up.jobs for step in steps if step.warm_up):
        terminal.show(f"note: {warm_ups} further Jobs pull the images first, and are not measured")
    for note in answer["notes"]:
        terminal.show(f"note: {note}")
    for problem in answer["problems"]:
        terminal.show(f"{problem['reason']}: {problem['message']}")
    if answer["problems"]:
        outcome = "would be refused"
    elif any(step.watched for step in steps):
        outcome = f"can run: {counted(len(steps), 'step')} with nothing to send"
    else:
        outcome = f"can run: {counted(len(steps), 'step')}, {counted(sum(step.jobs for step in steps), 'Job')}"
    terminal.show(f"{name} {outcome}")


def preflight(
    file: options.File = None,
    name: options.Name = None,
    queue: options.Queue = None,
    profile: options.Profile = None,
    scenario: options.Scenario = None,
    counts: options.Counts = None,
    repeats: options.Repeats = None,
    url: options.Url = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a run against the cluster and print its plan, changing nothing."""
    from kueuebench.cli import cluster, inputs, terminal

    runs = inputs.RunFlags(file, name, queue, profile, scenario, counts, repeats).runs()

    async def work(client: "Client") -> list["Json"]:
        return [await _inspect(client, run, cluster.namespace_of(client, namespace, run), url) for run in runs]

    answers = cluster.with_client(kubeconfig, context, work)
    if as_json:
        terminal.print_json(answers[0] if len(answers) == 1 else answers)
    else:
        for document, answer in zip(runs, answers, strict=True):
            _show(document.metadata.get("name", "The run"), answer)
    raise typer.Exit(options.BAD_INPUT if any(answer["problems"] for answer in answers) else options.PASSED)
