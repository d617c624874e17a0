"""Under fair sharing, backlogged queues hold the shares that their quotas and weights entitle them to."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, scenario_check, worst
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.analysis.streams import REQUEUE_BATCH
from kueuebench.api.plan import Shares
from kueuebench.api.quota import Ledger

ROUNDING = 0.02
_STRICT_FIRST = (
    "; a StrictFIFO queue takes freed quota a second before Kueue looks at a BestEffortFIFO queue again, "
    "so give the queues one queueingStrategy"
)


def _ending_together(data: StepData, since: int) -> float:
    """How many Jobs end within one of Kueue's batches, as the mean Job finds it."""
    endings = sorted(job.released_at for job in data.jobs.values() if job.released_at and job.released_at >= since)
    recent: deque[int] = deque()
    pairs = 0
    for at in endings:
        while recent and recent[0] < at - REQUEUE_BATCH:
            recent.popleft()
        pairs += len(recent)
        recent.append(at)
    return 1 + 2 * pairs / len(endings) if endings else 0


def _capacity(data: StepData, resource: str) -> int:
    """The most that the step's queues can hold together."""
    ledger = Ledger(data.queues)
    total = 0
    for name, queue in data.own_queues.items():
        for quota in (quota for quota in queue.quotas if quota.resource == resource):
            taken = ledger.available(name, quota.flavor, resource)
            ledger.add(name, [(quota.flavor, resource, taken)])
            total += taken
    return total


def _excuse(data: StepData, off_by_jobs: float, idle_jobs: float, since: int) -> str | None:
    queues = data.own_queues.values()
    if any(queue.topology_aware or queue.admission_checks for queue in queues):
        return "topology or admission checks also affect the shares"
    if data.stall_excuse:
        return data.stall_excuse
    together = _ending_together(data, since)
    if idle_jobs > together + len(queues):
        return "the quota was not full, and Kueue hands out free quota by turns, whatever the weights"
    if off_by_jobs <= together:
        return "many Jobs ended together, and Kueue hands out free quota by turns, whatever the weights"
    is_final = all(queue.reclaim_within_cohort == "Any" for queue in queues)
    lead_in = data.step.lead_in_milliseconds
    if not is_final and any(not 0 < shape.duration_milliseconds <= lead_in for shape in data.step.shapes.values()):
        return "Jobs that got quota only by arriving first may still have been running"
    return None


def _favours_strict(data: StepData, held: dict[str, float], due: dict[str, float]) -> bool:
    """Whether the class that got most beyond its due is in a StrictFIFO queue, and the one that lost most is not."""
    queues = data.queues
    strategies = {
        batch.job_class: queues.cluster_queue_of(batch.queue).strategy for batch in data.step.batches if batch.queue
    }
    by_gain = sorted(held, key=lambda name: held[name] - due[name])
    return strategies[by_gain[-1]] == "StrictFIFO" and strategies[by_gain[0]] != "StrictFIFO"


def _judge(data: StepData, shares: Shares) -> Answer:
    step = data.step
    window = (step.window_milliseconds or 0) * 1000
    held = {name: data.quota_use.by_class[name, shares.resource] / window for name in step.shapes}
    total = sum(held.values())
    if data.unsound or data.cut_short or data.others or not total:
        return not_checkable(data.unsound or "the step was cut short, or shared its quota with other people")
    due = {name: share / 10_000 * total for name, share in shares.due_basis_points.items()}
    name = max(held, key=lambda name: abs(held[name] - due[name]))
    largest = max(shape.charge.get(shares.resource, 0) for shape in step.shapes.values())
    beyond = abs(held[name] - due[name]) - (len(held) - 1) * largest - ROUNDING * total
    if beyond <= 0:
        return passed("every class held its share, to within one Job for each of the others")
    seen = f"class {name} held {held[name] / total:.0%} of the {shares.resource}, and is due {due[name] / total:.0%}"
    idle = _capacity(data, shares.resource) - total
    excuse = _excuse(data, 2 * beyond / largest, idle / largest, (data.attempt.ended_at or 0) - window)
    if excuse:
        return not_checkable(f"{seen}, but {excuse}")
    return failed(seen + _STRICT_FIRST if _favours_strict(data, held, due) else seen)


@scenario_check("SharesFair", "Correctness")
def check(scenario: ScenarioData) -> Iterator[Answer | None]:
    answers = []
    for data in scenario.steps:
        shares = data.step.shares
        is_fair = "fairSharing" in (data.surroundings.specs.configuration or {})
        if shares and shares.due_basis_points and is_fair and len(data.own_queues) == len(data.step.shapes):
            answers.append(replace(_judge(data, shares), needs_validity=True))
    yield worst(answers)
