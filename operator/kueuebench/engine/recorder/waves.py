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


async def until_due(wave: int, step: Step, tracker: Tracker, changes: Changes) -> None:
    if step.refill:
        later = [job for job in tracker.unsettled.values() if job.wave]
        await changes.until(_all_in_turn(later, lambda job: job.ended))
    holding_wave = 0 if step.refill else wave - 1
    holders = [job for job in tracker.unsettled.values() if job.wave == holding_wave and not job.ended]
    ended_before = tracker.ended_by_wave[holding_wave]

    async def until(condition: Callable[[], bool], timeout: float | None = None) -> None:
        """If a holder ends first, the quota will never be fuller. The scenario's proof says whether that was enough."""
        await changes.until(lambda: condition() or tracker.ended_by_wave[holding_wave] > ended_before, timeout)

    await until(_all_in_turn(holders, lambda job: job.workload and job.workload.admitted))
    if holders and step.has_pods:
        # A preemption should stop work that runs, so the first to start may wait for the rest for half its time.
        shape = step.shapes[holders[0].job_class]
        await until(lambda: any(job.running_pods for job in holders), FIRST_START_SECONDS)
        all_running = _all_in_turn(holders, lambda job: job.running_pods >= shape.pods)
        await until(all_running, shape.duration_milliseconds / 2000)
