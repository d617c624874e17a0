"""From the bytes of run.json to a record whose parts agree, so that its readers may follow any name in it."""

import codecs
from collections.abc import Iterator

import orjson
from pydantic import ValidationError

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.plan import Step
from kueuebench.api.queues import Queues
from kueuebench.api.record import FORMAT_VERSION, RunRecord


def parse(data: bytes, source: str) -> RunRecord:
    def damaged(cause: str) -> UserError:
        return UserError(f"{source} is not the record of a run ({cause}); fetch the run again")

    try:
        document = orjson.loads(data.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise damaged(f"it is not JSON in UTF-8: {error}") from None
    version = document.get("formatVersion") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise damaged("formatVersion is missing, or not a number from 1")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade kueuebench"
        )
    try:
        record = RunRecord.model_validate(document)
    except ValidationError as failure:
        raise damaged(loading.mistakes(RunRecord, failure)[0].partition("; ")[0]) from None
    contradiction = next(_contradictions(record), None)
    if contradiction:
        raise damaged(contradiction)
    return record


def _contradictions(record: RunRecord) -> Iterator[str]:
    """Each part is checked after those that it refers to, and the caller stops at the first that is wrong."""
    yield from _in_steps(record)
    yield from _in_attempts(record)
    yield from _in_results(record)


def _in_steps(record: RunRecord) -> Iterator[str]:
    scenarios = {(scenario.name, scenario.type) for scenario in record.spec.scenarios or []}
    indexes = set()
    for position, step in enumerate(record.steps):
        where = f"steps[{position}]"
        if step.index in indexes:
            yield f"{where}: another step has the index {step.index}"
        indexes.add(step.index)
        if (step.scenario, step.type) not in scenarios:
            yield f"{where}: spec.scenarios has no {step.scenario!r} of type {step.type}"
        yield from _in_batches(step, record.queues, where)
        if step.warm_up:
            yield from _in_batches(step.warm_up, record.queues, f"{where}.warmUp")


def _in_batches(step: Step, queues: Queues, where: str) -> Iterator[str]:
    for name in step.watched.local_queues if step.watched else ():
        if queues.local_queues.get(name) not in queues.cluster_queues:
            yield f"{where}.watched: queues has no ClusterQueue for {name!r}"
    if not step.batches and not step.watched:
        yield f"{where}: it has no batches"
    for position, batch in enumerate(step.batches):
        here = f"{where}.batches[{position}]"
        if batch.job_class not in step.shapes:
            yield f"{here}: the step's shapes have no class {batch.job_class!r}"
        if batch.queue is None:
            if not step.direct:
                yield f"{here}: it has no queue, and the step is not direct"
        elif batch.queue not in queues.local_queues:
            yield f"{here}: queues.localQueues has no {batch.queue!r}"
        elif queues.local_queues[batch.queue] not in queues.cluster_queues:
            yield f"{here}: queues.clusterQueues has no {queues.local_queues[batch.queue]!r}"


def _in_attempts(record: RunRecord) -> Iterator[str]:
    indexes = {step.index for step in record.steps}
    seen = set()
    for position, attempt in enumerate(record.attempts):
        where = f"attempts[{position}]"
        if attempt.step not in indexes:
            yield f"{where}: steps has no index {attempt.step}"
        if (attempt.step, attempt.attempt) in seen:
            yield f"{where}: attempt {attempt.attempt} at step {attempt.step} is listed twice"
        seen.add((attempt.step, attempt.attempt))


def _in_results(record: RunRecord) -> Iterator[str]:
    measured = {record.step(attempt).group for attempt in record.attempts}
    for position, result in enumerate(record.results):
        if result.key not in measured:
            yield (
                f"results[{position}]: steps and attempts have no measurement of "
                f"{result.scenario!r}, variant {result.variant!r}, count {result.count}"
            )
