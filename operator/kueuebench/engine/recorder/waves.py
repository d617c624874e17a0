"""When a later wave of a step is due: once the wave before it holds the quota, and runs."""

from collections.abc import Callable

from kueuebench.api.plan import Step
from kueuebench.engine.tasks import Changes
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker

# How long a wave that holds the quota may go without any pod running, before the next is sent all the same.
FIRST_START_SECONDS = 60


def _all_in_turn(jobs: list[JobState], is_ready: Callable[[JobState], object]) -> Callable[[], bool]:
    """Whether every job has been ready. It is asked at each change, so it goes on from the last that was not."""
    waiting = list(reversed(jobs))

    def are_ready() -> bool:
        while waiting and is_ready(waiting[-1]):
            waiting.pop()
        return not waiting

    return are_ready


async def until_at_work(holders: list[JobState], step: Step, changes: Changes, give_up: Callable[[], bool]) -> None:
    """Until the jobs are admitted, and their pods run."""

    async def until(condition: Callable[[], bool], timeout: float | None = None) -> None:
        await changes.until(lambda: condition() or give_up(), timeout)

    def is_over(job: JobState) -> bool:
        return job.ended or bool(job.workload and job.workload.evicted)

    def runs(job: JobState) -> bool:
        return is_over(job) or job.running_pods >= (job.request.shape.pods if job.request else 1)

    await until(_all_in_turn(holders, lambda job: is_over(job) or (job.workload and job.workload.admitted)))
    if holders and step.has_pods:
        # A preemption should stop work that runs, so the first to start may wait for the rest for half its time.
        await until(lambda: any(job.running_pods or job.ended for job in holders), FIRST_START_SECONDS)
        await until(_all_in_turn(holders, runs), min(holders[0].duration_milliseconds / 2000, FIRST_START_SECONDS))


async def until_due(wave: int, step: Step, tracker: Tracker, changes: Changes) -> None:
    if step.refill:
        later = [job for job in tracker.unsettled.values() if job.wave]
        await changes.until(_all_in_turn(later, lambda job: job.ended))
    holding_wave = 0 if step.refill else wave - 1
    holders = [job for job in tracker.unsettled.values() if job.wave == holding_wave and not job.ended]
    ended_before = tracker.ended_by_wave[holding_wave]

    # If a holder ends first, the quota will never be fuller. The scenario's proof says whether that was enough.
    await until_at_work(holders, step, changes, lambda: tracker.ended_by_wave[holding_wave] > ended_before)
